"""One step of a model in time, with the action held."""

import casadi as ca
import numpy as np

from dhpctl.arrays import Array
from dhpctl.config.fields import Integrator
from dhpctl.dynamics.program import function_of

SUBSTEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)


def stepper(dynamics: ca.Function, integrator: Integrator) -> ca.Function:
    """Return the function (x, u, p, h) -> x a time h later. A discrete map ignores h."""
    x, u, p = dynamics.sx_in()
    h = ca.SX.sym("h")
    k1 = dynamics(x, u, p)
    if integrator == "discrete":
        later = k1
    elif integrator == "euler":
        later = x + h * k1
    else:
        k2 = dynamics(x + h / 2 * k1, u, p)
        k3 = dynamics(x + h / 2 * k2, u, p)
        k4 = dynamics(x + h * k3, u, p)
        later = x + h / 6 * (k1 + 2 * (k2 + k3) + k4)
    return function_of([x, u, p, h], later)


def repeated(step: ca.Function, count: int) -> ca.Function:
    """Return the function (x, u, p, span) -> x after `count` equal steps that cover `span`."""
    x, u, p, span = (ca.MX.sym(name, step.size1_in(i)) for i, name in enumerate("xups"))
    return ca.Function("repeated", [x, u, p, span], [step.fold(count)(x, u, p, span / count)])


def enough_substeps(
    step: ca.Function, points: tuple[Array, Array], p: Array, span: float, scale: Array
) -> int | None:
    """Return the fewest steps that cover `span` accurately from `points`, or None if none do.

    Against twice as many, nine points in ten must err by under 0.1% of their movement, and
    49 in 50 by under 2% of the range. The slack is for kinks, where no step is small enough.
    """
    states, actions = points
    together = step.map(states.shape[1])

    def after(count: int) -> Array:
        now = ca.DM(states)
        for _ in range(count):
            now = together(now, actions, p, span / count)
        return np.asarray((now.full() - states) / scale[:, None])

    with np.errstate(all="ignore"):
        for count in SUBSTEPS:
            coarse, fine = after(count), after(2 * count)
            error, movement = np.abs(coarse - fine).max(axis=0), np.abs(fine).max(axis=0)
            sound = error < 0.02 * np.maximum(movement, 1)
            if (
                np.mean(error < 1e-3 * np.minimum(movement, 10) + 1e-7) >= 0.9
                and sound.mean() >= 0.98
            ):
                return count
    return None
