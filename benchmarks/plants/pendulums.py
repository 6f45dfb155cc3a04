"""A chain of pendulums, as long as its state says."""

import numpy as np


def chain(x, u, p):
    """Damped hanging pendulums, joined by torsion springs, with motors spread from the first on.

    State: every angle (rad), then every rate (rad/s). Action: each motor's torque (rad/s²).
    Motors share pendulums if they outnumber them.
    """
    links = len(x) // 2
    angle, rate = x[:links], x[links:]
    spin = -p["gravity"] * np.sin(angle) - p["damping"] * rate
    twist = p["spring"] * (angle[1:] - angle[:-1])
    spin[:-1] += twist
    spin[1:] -= twist
    for motor, torque in enumerate(u):
        spin[motor * links // len(u)] += torque
    return np.concatenate([rate, spin])
