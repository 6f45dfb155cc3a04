"""How long the plant takes to get back to its targets after each event."""

import math

import numpy as np

from dhpctl.arrays import Array
from dhpctl.dynamics.problem import Problem


class Recovery:
    """`seconds` has an entry for each time at which events happened.

    It is the time from then until the weighted observations come within the tolerance and stay
    there, up to the next event or the episode's end. It is infinite if they never do.
    """

    def __init__(self, problem: Problem) -> None:
        scenario, observed = problem.scenario, problem.observed
        self._period, self._wraps = scenario.period, observed.wraps
        self._band = np.where(problem.weight > 0, scenario.test.tolerance * observed.scale, np.inf)
        self._since: float | None = None
        self.seconds: list[float] = []

    def begin(self, when: float) -> None:
        """Note an event, at a time in periods."""
        if when != self._since:
            self._since = when
            self.seconds.append(0.0)

    def watch(self, step: int, values: Array, target: Array, end: str | None) -> None:
        """Note the true observations at one step."""
        if self._since is None:
            return
        error = values - target
        error -= self._wraps * math.tau * np.round(error / math.tau)
        if end == "failed" or (np.abs(error) > self._band).any():
            self.seconds[-1] = math.inf
        elif self.seconds[-1] == math.inf:
            self.seconds[-1] = (step - self._since) * self._period
        if end:
            self._since = None
