"""Score a policy on Gymnasium's Pendulum-v1, one episode for each of the reset seeds 0 to 99.

The episodes start from Gymnasium's own reset states and advance together in NumPy, which makes
scoring cheap enough to repeat every few training steps.
"""

from collections.abc import Callable
from functools import cache

import gymnasium
import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Policy = Callable[[Vector, Vector], Vector]

EPISODES = 100
EPISODE_STEPS = 200
PERIOD = 0.05  # s
TORQUE_LIMIT = 2.0  # N m
RATE_LIMIT = 8.0  # rad/s


def mean_return(policy: Policy) -> float:
    """Return the mean, over the episodes, of the summed reward.

    `policy(angle, rate)` gives the torque, which is clipped to ±2 N m. Each array holds one entry
    per episode. The angle is zero upright and wrapped to [-π, π); the rate is in rad/s.
    """
    angle, rate = _reset_states().copy()
    cost = np.zeros(EPISODES)
    for _ in range(EPISODE_STEPS):
        angle = (angle + np.pi) % (2 * np.pi) - np.pi
        torque = np.clip(policy(angle, rate), -TORQUE_LIMIT, TORQUE_LIMIT)
        cost += angle**2 + 0.1 * rate**2 + 0.001 * torque**2
        rate = np.clip(rate + PERIOD * (15 * np.sin(angle) + 3 * torque), -RATE_LIMIT, RATE_LIMIT)
        angle = angle + PERIOD * rate
    return -float(cost.mean())


@cache
def _reset_states() -> Vector:
    """Return the state that Gymnasium draws for each seed, as (state, episode)."""
    states = np.empty((2, EPISODES))
    with gymnasium.make("Pendulum-v1") as plant:
        for seed in range(EPISODES):
            plant.reset(seed=seed)
            states[:, seed] = plant.get_wrapper_attr("state")
    return states
