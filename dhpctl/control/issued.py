"""An episode's latest actions: those that have acted, and those still on their way."""

import math

import numpy as np

from dhpctl.arrays import Array, Numbers
from dhpctl.dynamics.problem import Problem
from dhpctl.errors import InputError
from dhpctl.learning.policy import MAX_DELAY


class Issued:
    """`rows` is laid out as `Policy.issued`. `fresh` holds until an episode's first action."""

    def __init__(self, problem: Problem) -> None:
        scenario = problem.scenario
        self._names, self._limits = list(scenario.actions), problem.limits
        self._reach, self.idle = problem.rate_limit * scenario.period, problem.idle_action()
        self.rows = np.zeros((MAX_DELAY + scenario.delay + 1, len(self.idle)))
        #: Views of the newest action, and of what the actuator did over the last period.
        self.latest: Array = self.rows[-1]
        self.acted: Array = self.rows[MAX_DELAY]
        self.reset()

    def reset(self) -> None:
        """Begin an episode, from the safe action."""
        self.rows[:], self.fresh = self.idle, True

    def skip(self, periods: int) -> None:
        """Hold the newest action for some periods."""
        count = len(self.rows)
        self.rows[:] = self.rows[np.minimum(np.arange(count) + min(periods, count), count - 1)]

    def checked(self, applied: Numbers) -> Array:
        """Return what a plant says that its actuator did. Raises `InputError` if it is unusable."""
        try:
            values = np.asarray(applied, dtype=float)
            if values.shape == self.idle.shape and math.isfinite(sum(values.tolist())):
                return values
        except (TypeError, ValueError):
            pass
        raise InputError(f"`applied` is a finite number for each of: {', '.join(self._names)}.")

    def note(self, applied: Array) -> None:
        """Rate limits go on from what was applied, unless later actions are on their way."""
        (self.rows if self.fresh else self.acted)[:] = applied

    def add(self, wish: Array) -> None:
        """Issue an action, as near to `wish` as the limits allow."""
        self.skip(1)
        self.replace(wish)
        self.fresh = False

    def replace(self, wish: Array) -> None:
        """Put `wish` in the place of the newest action, as far as the limits allow."""
        before, (low, high) = self.rows[-2], self._limits
        wish = np.where(np.isfinite(wish), wish, self.idle)
        wish = np.minimum(np.maximum(wish, before - self._reach), before + self._reach)
        self.latest[:] = np.minimum(np.maximum(wish, low), high)
