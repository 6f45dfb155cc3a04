"""A ball on a beam that a motor tilts."""

import numpy as np


def dynamics(x, u, p):
    place, speed, tilt, tilt_rate = x
    roll = 5 / 7 * (place * tilt_rate**2 - 9.81 * np.sin(tilt))
    turn = (u[0] - p["mass"] * 9.81 * place * np.cos(tilt)) / (p["inertia"] + p["mass"] * place**2)
    return [speed, roll, tilt_rate, turn]
