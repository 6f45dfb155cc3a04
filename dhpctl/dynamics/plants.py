"""The built-in plants. Each is an ordinary model function, with default parameters."""

from typing import Any, NamedTuple

import numpy as np

from dhpctl.dynamics.tracing import ModelFunction


def cartpole(x: Any, u: Any, p: Any) -> Any:
    """A pole hinged on a cart, with friction (Barto, Sutton and Anderson, 1983).

    State: position (m), velocity (m/s), angle from upright (rad), angle rate (rad/s).
    Action: force on the cart (N). `length` is half the pole's; `mass` is the pole's.
    """
    _, velocity, angle, rate = x
    sin, cos = np.sin(angle), np.cos(angle)
    total = p["cart_mass"] + p["mass"]
    moment = p["mass"] * p["length"]
    push = (u[0] + moment * rate**2 * sin - p["cart_friction"] * np.sign(velocity)) / total
    inertia = p["length"] * (4 / 3 - p["mass"] * cos**2 / total)
    spin = (p["gravity"] * sin - cos * push - p["pole_friction"] * rate / moment) / inertia
    return [velocity, push - moment * spin * cos / total, rate, spin]


def pendulum(x: Any, u: Any, p: Any) -> Any:
    """A uniform rod on a motor.

    State: angle from upright (rad), rate (rad/s). Action: torque (N m).
    """
    angle, rate = x
    inertia = p["mass"] * p["length"] ** 2 / 3
    weight = p["mass"] * p["gravity"] * p["length"] / 2
    return [rate, (weight * np.sin(angle) - p["damping"] * rate + u[0]) / inertia]


def tanks(x: Any, u: Any, p: Any) -> Any:
    """A pump fills one tank, which drains through a second.

    State: upper and lower level (m). Action: pump flow (m³/s).
    """
    outflow = p["outlet"] * np.sqrt(2 * p["gravity"] * np.maximum(x, 0))
    return [(u[0] - outflow[0]) / p["area"], (outflow[0] - outflow[1]) / p["area"]]


def maglev(x: Any, u: Any, p: Any) -> Any:
    """A steel ball hanging under an electromagnet.

    State: gap (m), its rate (m/s), coil current (A). Action: coil voltage (V).
    """
    gap, speed, current = x
    pull = p["magnet"] * (current / gap) ** 2
    return [
        speed,
        p["gravity"] - pull / p["mass"],
        (u[0] - p["resistance"] * current) / p["inductance"],
    ]


def drone(x: Any, u: Any, p: Any) -> Any:
    """A two-rotor aircraft in a vertical plane.

    State: across and height (m), tilt (rad), and their rates. Actions: left and right thrust (N).
    """
    tilt, speeds = x[2], x[3:]
    lift = (u[0] + u[1]) / p["mass"]
    drag = p["drag"] / p["mass"] * np.linalg.norm(speeds[:2]) * speeds[:2]
    return [
        *speeds,
        -lift * np.sin(tilt) - drag[0],
        lift * np.cos(tilt) - p["gravity"] - drag[1],
        (u[1] - u[0]) * p["arm"] / p["inertia"],
    ]


class BuiltIn(NamedTuple):
    """A model function and the values of its parameters."""

    function: ModelFunction
    parameters: dict[str, float]


BUILT_IN = {
    "cartpole": BuiltIn(
        cartpole,
        {
            "length": 0.5,
            "mass": 0.1,
            "cart_mass": 1.0,
            "gravity": 9.8,
            "cart_friction": 5e-4,
            "pole_friction": 2e-6,
        },
    ),
    "pendulum": BuiltIn(pendulum, {"length": 1.0, "mass": 1.0, "gravity": 10.0, "damping": 0.0}),
    "tanks": BuiltIn(tanks, {"area": 0.5, "outlet": 0.002, "gravity": 9.81}),
    "maglev": BuiltIn(
        maglev,
        {"mass": 0.05, "magnet": 5e-5, "resistance": 10.0, "inductance": 0.1, "gravity": 9.81},
    ),
    "drone": BuiltIn(
        drone, {"mass": 0.5, "arm": 0.15, "inertia": 0.004, "drag": 0.05, "gravity": 9.81}
    ),
}
