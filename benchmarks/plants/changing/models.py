"""Plants on which adaptation is judged, and was never tuned."""

import numpy as np


def link(x, u, p):
    """A loaded arm, turned by a motor through a springy joint."""
    arm, arm_rate, motor, motor_rate = x
    twist = 25 * (motor - arm) + 0.2 * (motor_rate - arm_rate)
    inertia, weight = 0.1 + 0.25 * p["load"], 9.81 * (0.2 + 0.5 * p["load"])
    return [
        arm_rate,
        (twist - weight * np.sin(arm)) / inertia,
        motor_rate,
        (u[0] - twist - 0.3 * motor_rate) / 0.15,
    ]


def rotors(x, u, p):
    """A beam on a pivot, pitched by a main rotor and turned by a tail rotor."""
    pitch, pitch_rate, _, yaw_rate, main, tail = x
    lift, side = (speed * (0.6 + 0.4 * np.abs(speed)) for speed in (main, tail))
    return [
        pitch_rate,
        6 * lift - 3.5 * np.sin(pitch) - 0.4 * pitch_rate - yaw_rate**2 * np.sin(2 * pitch) / 2,
        yaw_rate,
        (4 * side - 0.8 * lift) * np.cos(pitch) - 0.5 * yaw_rate,
        (u[0] - main) / 0.5,
        (u[1] - tail) / 0.3,
    ]


def exchanger(x, u, p):
    """Steam, through a valve that opens as a square, heats a wall, which heats running water."""
    water, wall = x
    passed = p["transfer"] * (wall - water)
    return [0.05 * (20 - water) + passed, 0.001 * u[0] ** 2 - 2 * passed - 0.005 * (wall - 20)]


def scooter(x, u, p):
    """A body that balances on two driven wheels."""
    _, speed, lean, lean_rate = x
    mass, coupling, inertia = 14, 3.6 * np.cos(lean), 1.7
    forward = u[0] / 0.12 + 3.6 * lean_rate**2 * np.sin(lean) - 0.8 * speed
    turning = 3.6 * 9.81 * np.sin(lean) - u[0]
    determinant = mass * inertia - coupling**2
    return [
        speed,
        (inertia * forward - coupling * turning) / determinant,
        lean_rate,
        (mass * turning - coupling * forward) / determinant,
    ]
