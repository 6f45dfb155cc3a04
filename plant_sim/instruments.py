"""What stands between the controller and the process: sensors and actuators."""

import math
from collections import deque
from collections.abc import Iterable, Mapping

import numpy as np

from dhpctl.arrays import Array
from dhpctl.dynamics.problem import Problem

#: With no reply, the last action is held for this many periods, and then the safe one applies.
PATIENCE = 10


def by_name(values: Mapping[str, float], names: Iterable[str]) -> Array:
    """Return a value for each name, 0 where there is none."""
    return np.array([values.get(name, 0.0) for name in names])


class Sensors:
    """Adds a bias and Gaussian noise to the true values, rounds them, and wraps angles."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        scenario, self._rng = problem.scenario, rng
        self._noise = by_name(scenario.plant.noise, scenario.observations)
        self.bias = np.zeros(len(self._noise))
        self._noisy = bool(self._noise.any())
        steps = by_name(scenario.plant.quantisation, scenario.observations).tolist()
        self._steps = [(index, step) for index, step in enumerate(steps) if step]
        middles = problem.observed.range.mean(axis=0).tolist()
        self._angles = [
            (index, middles[index]) for index in np.flatnonzero(problem.observed.wraps).tolist()
        ]

    def read(self, values: Array) -> list[float]:
        """Return the readings of finite values."""
        values = values + self.bias
        if self._noisy:
            values = values + self._noise * self._rng.standard_normal(len(values))
        observation: list[float] = values.tolist()
        for index, middle in self._angles:
            observation[index] = middle + math.remainder(observation[index] - middle, math.tau)
        for index, step in self._steps:
            observation[index] = round(observation[index] / step) * step
        return observation


class Actuators:
    """Delays replies, holds them when one is missing, and keeps to the limits and rate limits."""

    def __init__(self, problem: Problem) -> None:
        scenario = problem.scenario
        self._delay, self._safe = scenario.delay, problem.safe_action()
        self._idle = problem.idle_action().tolist()
        self._reach = list(
            zip(
                *problem.limits.tolist(),
                (problem.rate_limit * scenario.period).tolist(),
                strict=True,
            )
        )
        self.reset()

    def reset(self) -> None:
        """Begin an episode at the safe action, with nothing on its way."""
        self.action: list[float] = self._idle
        self.as_told, self._silence = True, 0
        self._pending: deque[list[float] | None] = deque([self._idle] * self._delay)

    def apply(self, reply: list[float] | None) -> None:
        """Take this period's reply, if there was one, and set `action` for the period."""
        self._pending.append(reply)
        wanted = due = self._pending.popleft()
        self._silence = 0 if due else self._silence + 1
        if wanted is None:
            wanted = [
                last if isinstance(safe, str) or self._silence <= PATIENCE else safe
                for last, safe in zip(self.action, self._safe, strict=True)
            ]
        self.action = [
            min(max(value, low, last - change), high, last + change)
            for value, last, (low, high, change) in zip(
                wanted, self.action, self._reach, strict=True
            )
        ]
        self.as_told = self.action == due
