"""Plants that the defaults were tuned on, beside the built-in ones."""

import numpy as np


def gym_pendulum(x, u, p):
    """Gymnasium's Pendulum-v1, as a discrete map."""
    angle, rate = x
    rate = np.clip(rate + (15 * np.sin(angle) + 3 * u[0]) * 0.05, -8, 8)
    return [angle + rate * 0.05, rate]


def reactor(x, u, p):
    """An exothermic stirred tank, cooled through its jacket. Time is in minutes."""
    concentration, temperature = x
    reaction = 7.2e10 * np.exp(-8750 / temperature) * concentration
    heating = 350 - temperature + 209.2 * reaction + 2.092 * (u[0] - temperature)
    return [(1 - concentration - reaction) / 60, heating / 60]


def ball_beam(x, u, p):
    """A ball rolling on a beam whose angular acceleration is set."""
    place, speed, tilt, rate = x
    return [speed, 5 / 7 * (place * rate**2 - 9.81 * np.sin(tilt)), rate, u[0]]


def arm(x, u, p):
    """A two-link arm under gravity."""
    q, v = x[:2], x[2:]
    c, s = np.cos(q[1]), np.sin(q[1])
    mass = np.array([[1.66 + c, 0.33 + c / 2], [0.33 + c / 2, 0.33]])
    coriolis = s / 2 * np.array([-v[1] * (2 * v[0] + v[1]), v[0] ** 2])
    outer = 4.9 * np.cos(q[0] + q[1])
    gravity = np.array([14.7 * np.cos(q[0]) + outer, outer])
    return np.concatenate([v, np.linalg.solve(mass, u - coriolis - gravity - 0.1 * v)])


def integrators(x, u, p):
    """Three integrators in a row."""
    return [x[1], x[2], u[0]]


def hill(x, u, p):
    """A car in a valley, too weak to climb straight to the crest at position 0."""
    return [x[1], u[0] + 2.5 * np.sin(x[0]) - 0.05 * x[1]]


def oven(x, u, p):
    """A quick element radiating into a slow load that loses heat to the room."""
    element, load = x
    flow = 2e-9 * ((element + 273) ** 4 - (load + 273) ** 4) + 2 * (element - load)
    return [(u[0] - flow) / 150, (flow - 3 * (load - 20)) / 6000]


def quadrotor(x, u, p):
    """A quadrotor: position, Euler angles, velocity and body rates; four thrusts."""
    (roll, pitch, yaw), v, w = x[3:6], x[6:9], x[9:]
    sr, cr, sp, cp, sy, cy = (f(a) for a in (roll, pitch, yaw) for f in (np.sin, np.cos))
    up = np.array([cy * sp * cr + sy * sr, sy * sp * cr - cy * sr, cp * cr])
    turn = w[1] * sr + w[2] * cr
    angles = [w[0] + turn * sp / cp, w[1] * cr - w[2] * sr, turn / cp]
    inertia = np.array([0.008, 0.008, 0.015])
    torque = np.array(
        [0.17 * (u[1] - u[3]), 0.17 * (u[2] - u[0]), 0.02 * (u[0] - u[1] + u[2] - u[3])]
    )
    spin = (torque - np.cross(w, inertia * w)) / inertia
    return np.concatenate([v, angles, up * np.sum(u) - [0, 0, 9.81] - 0.1 * v, spin])


def unicycle(x, u, p):
    """A wheeled robot, which cannot move sideways: its linearisation is not controllable."""
    return [u[0] * np.cos(x[2]), u[0] * np.sin(x[2]), u[1]]


def acrobot(x, u, p):
    """Two links with a motor only at the elbow. Angles are from upright."""
    shoulder, elbow, first, second = x
    c, s, outer = np.cos(elbow), np.sin(elbow), 4.9 * np.sin(shoulder + elbow)
    mass = np.array([[1.67 + c, 0.33 + c / 2], [0.33 + c / 2, 0.33]])
    inner = s / 2 * second * (2 * first + second) + 14.7 * np.sin(shoulder) + outer
    return [first, second, *np.linalg.solve(mass, [inner, u[0] - s / 2 * first**2 + outer])]


def servo(x, u, p):
    """A DC motor with steep dry friction and a limit on its current."""
    _, speed, current = x
    torque = 0.05 * current - 0.02 * np.tanh(speed / 0.05) - 1e-4 * speed
    return [speed, torque / 1e-3, (u[0] - 1.2 * current - 0.05 * speed) / 2e-3]


def vdp(x, u, p):
    """A Van der Pol oscillator."""
    return [x[1], 3 * (1 - x[0] ** 2) * x[1] - x[0] + u[0]]


def crane(x, u, p):
    """A trolley whose acceleration is set, with a load on a 5 m rope."""
    return [x[1], u[0], x[3], -(9.81 * np.sin(x[2]) + u[0] * np.cos(x[2])) / 5]


def ship(x, u, p):
    """A directionally unstable ship keeping to a line, with a slow rudder."""
    _, heading, turn, rudder = x
    return [
        7 * np.sin(heading),
        turn,
        (0.12 * rudder + 0.3 * turn - 900 * turn**3) / 18,
        (u[0] - rudder) / 2.5,
    ]


def mixer(x, u, p):
    """Hot and cold water run into a tank that drains through an opening."""
    level, warmth = x
    inflow = u[0] + u[1]
    return [
        (inflow - p["opening"] * np.sqrt(level)) / 400,
        (u[0] * (70 - warmth) + u[1] * (12 - warmth)) / (400 * level),
    ]


def airship(x, u, p):
    """An airship that is a little heavy, held up by a slow fan against quadratic drag."""
    _, climb, thrust = x
    force = thrust + p["lift"] - 1000 - 25 * climb * np.abs(climb) - 8 * climb
    return [climb, force / 160, (u[0] - thrust) / 1.5]


def digester(x, u, p):
    """Microbes in a stirred tank grow on a substrate, which the diluting feed brings in."""
    cells, substrate = x
    growth = 0.5 * substrate / (1.5 + substrate + substrate**2 / 25)
    return [
        (growth - u[0]) * cells,
        u[0] * (p["feed"] + u[1] - substrate) - growth * cells / 0.4,
    ]
