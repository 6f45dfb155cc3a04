"""Balance a pole for five seconds under `dhpctl serve cartpole`: cartpole.py [ENDPOINT [KEYS]]"""

import sys
from math import cos, sin

from dhpctl.clients import Client

SIGNALS = 0.02, ["position", "velocity", "angle", "angle_rate"], ["force"]
WHERE = dict(zip(("endpoint", "keys"), sys.argv[1:], strict=False))


def move(x, force, seconds):
    """Here a real rig would write the force to its motor, and read its sensors."""
    for h in [seconds / 20] * 20:
        push = (force + 0.05 * x[3] ** 2 * sin(x[2])) / 1.1
        turn = (9.8 * sin(x[2]) - cos(x[2]) * push) / (0.5 * (4 / 3 - 0.1 * cos(x[2]) ** 2 / 1.1))
        x[1], x[3] = x[1] + h * (push - 0.05 * turn * cos(x[2]) / 1.1), x[3] + h * turn
        x[0], x[2] = x[0] + h * x[1], x[2] + h * x[3]


if __name__ == "__main__":
    state = [0, 0, 0.2, 0]
    with Client("python", *SIGNALS, **WHERE) as client:
        for period in client.periods():
            if period >= 250:
                break
            [force] = client.control(state, target=None if period else {"position": 0.25}).action
            move(state, force, 0.02)
    print(f"position {state[0]:.4f} angle {state[2]:.4f}")
