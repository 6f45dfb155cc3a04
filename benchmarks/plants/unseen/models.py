"""Plants written after the defaults were fixed. No default may be tuned on them."""

import numpy as np


def boost(x, u, p):
    """A boost converter, averaged over its switching. The action is the duty cycle."""
    current, voltage = x
    off = 1 - u[0]
    return [(12 - 0.2 * current - off * voltage) / 0.02, (off * current - voltage / 15) / 0.004]


def four_tanks(x, u, p):
    """Two pumps and four tanks, with most flow going the long way round."""
    area = np.array([28, 32, 28, 32])
    out = np.array([0.071, 0.057, 0.071, 0.057]) * np.sqrt(2 * 981 * np.maximum(x, 0))
    left, right = 3.14 * u[0], 3.29 * u[1]
    into = np.array([0.43 * left + out[2], 0.34 * right + out[3], 0.66 * right, 0.57 * left])
    return (into - out) / area


def wheel(x, u, p):
    """A pendulum swung up by a reaction wheel at its tip."""
    angle, rate, spin = x
    torque = u[0] - 2e-5 * spin
    pendulum = (0.3 * np.sin(angle) - torque - 2e-4 * rate) / 0.008
    return [rate, pendulum, torque / 4e-4 - pendulum]


def satellite(x, u, p):
    """A tumbling rigid body. Attitude is in modified Rodrigues parameters."""
    attitude, rate = x[:3], x[3:]
    inertia = np.array([140.0, 100.0, 55.0])
    turning = (1 - attitude @ attitude) * rate + 2 * np.cross(attitude, rate)
    turning = (turning + 2 * attitude * (attitude @ rate)) / 4
    return np.concatenate([turning, (u - np.cross(rate, inertia * rate)) / inertia])


def rocket(x, u, p):
    """A hovering rocket in a plane. The actions are thrust over mass, and the gimbal's angle."""
    tilt, (thrust, gimbal) = x[2], u
    across, up = -thrust * np.sin(tilt + gimbal), thrust * np.cos(tilt + gimbal) - 9.81
    return [*x[3:], across, up, -0.6 * thrust * np.sin(gimbal)]


def chain(x, u, p):
    """Six inverted pendulums joined by torsion springs, with motors on four."""
    angle, rate = x[:6], x[6:]
    spin = 4 * np.sin(angle) - 0.3 * rate
    for link in range(5):
        twist = 6 * (angle[link + 1] - angle[link])
        spin[link] += twist
        spin[link + 1] -= twist
    for motor, link in enumerate((0, 2, 3, 5)):
        spin[link] += u[motor]
    return np.concatenate([rate, spin])
