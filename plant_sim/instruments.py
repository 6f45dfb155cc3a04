"""What stands between the controller and the process: sensors and actuators."""

import math
from collections import deque
from collections.abc import Iterable, Mapping

import numpy as np

from dhpctl.arrays import Array
from dhpctl.clients.watchdog import Watchdog
from dhpctl.dynamics.problem import Problem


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
        self._delay, self._limits = scenario.delay, problem.limits.T.tolist()
        reach = (problem.rate_limit * scenario.period).tolist()
        self._watchdog = Watchdog(problem.safe_action(), problem.idle_action().tolist(), reach)
        self.reset()

    def reset(self) -> None:
        """Begin an episode at the safe action, with nothing on its way."""
        self._watchdog.reset()
        self.action, self.as_told = self._watchdog.action, True
        self._pending: deque[list[float] | None] = deque([self.action] * self._delay)

    def apply(self, reply: list[float] | None) -> None:
        """Take this period's reply, if there was one, and set `action` for the period."""
        self._pending.append(reply)
        due = self._pending.popleft()
        pairs = zip(due or (), self._limits, strict=False)
        self.action = self._watchdog.advance([min(max(each, a), b) for each, (a, b) in pairs])
        self.as_told = self.action == due
