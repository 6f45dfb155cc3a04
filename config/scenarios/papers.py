"""The plants, costs and critics of the two papers, written as any user's would be."""

from typing import Any

import numpy as np

from dhpctl.dynamics.plants import BUILT_IN, cartpole


def nudge(x: Any, u: Any, p: Any) -> Any:
    """Fairbank and Alonso's equation 8a: only the first action moves the state."""
    return [x[0] + u[0] * (p["time"] < 0.5)]


def final_distance(x: Any, u: Any, p: Any) -> Any:
    """Their equation 8b, as a cost."""
    return x[0] ** 2 * (p["time"] > 0.5)


def parabola(x: Any, w: Any, p: Any) -> Any:
    """Their equation 9, as a cost to go."""
    return (x[0] ** 2 - w[0] * x[0] - w[1]) * (p["time"] > 0.5)


def _rates(x: Any, u: Any, p: Any) -> Any:
    return np.array(
        cartpole(
            x, u, {**BUILT_IN["cartpole"].parameters, "length": p["length"], "mass": p["mass"]}
        )
    )


def discrete_map(x: Any, u: Any, p: Any) -> Any:
    """A cart-pole stepped once a period, whose force reaches the speeds one period late.

    The state is position, velocity, angle and angle rate, and then the two accelerations.
    """
    rates = _rates(x[:4], u, p)
    return [*(x[:4] + p["period"] * np.array([x[1], x[4], x[3], x[5]])), rates[1], rates[3]]


def continuous(x: Any, u: Any, p: Any) -> Any:
    """The same state, with no such lag: a Runge-Kutta step, and the accelerations at its end."""
    h, slopes = p["period"], [_rates(x[:4], u, p)]
    for share in (0.5, 0.5, 1):
        slopes.append(_rates(x[:4] + share * h * slopes[-1], u, p))
    later = x[:4] + h / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
    return [*later, slopes[3][1], slopes[3][3]]
