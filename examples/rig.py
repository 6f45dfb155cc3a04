"""Your own loop around `dhpctl serve ball.yaml --set clock=lockstep`."""

import sys

import numpy as np
from ball import dynamics

from dhpctl.clients import Client

observations, actions = ["place", "speed", "tilt", "tilt_rate"], ["torque"]
endpoint = sys.argv[1] if sys.argv[1:] else "tcp://127.0.0.1:5555"
state = np.array([0.3, 0, 0, 0])

with Client("rig", 0.02, observations, actions, endpoint=endpoint) as client:
    for _ in range(250):
        action = client.step(state).action
        # Here a real rig would write `action` to its motor and read its sensors.
        state += 0.02 * np.array(dynamics(state, action, {"mass": 0.1, "inertia": 0.05}))

print(f"The ball ended {1000 * abs(state[0]):.1f} mm from the middle.")
