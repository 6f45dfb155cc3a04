"""The user's baseline, and the rule that says when it drives.

It takes over when an observation, carried on at its present speed for `lookahead`, would be
within a tenth of its room from a limit. It hands back once that has not happened for `calm`,
with every observation in the nearer half of its room throughout. Room is measured from the target.
"""

import casadi as ca
import numpy as np

from dhpctl.arrays import Array, Numbers
from dhpctl.config.schema import Baseline, Gains
from dhpctl.dynamics.problem import Problem
from dhpctl.dynamics.program import Buffered, function_of
from dhpctl.dynamics.steady import Steady

#: The shares of its room that an observation may head for, and that count as calm.
ALARM, SETTLED = 0.9, 0.5
#: With no model and no target, it is not known where an observation rests, so more counts as calm.
UNSURE = 0.8


def guard_function(problem: Problem, baseline: Baseline) -> ca.Function:
    """Return the next memory, from (observations, [their references; bias], last action, memory).

    Memory is the baseline's wish and integral, the last observations and their smoothed change,
    whether those are known, and how many more calm periods must pass before the actor drives.
    """
    scenario, observed, period = problem.scenario, problem.observed, problem.scenario.period
    n, m = len(observed), len(scenario.actions)
    y, aims, last, memory = map(ca.SX.sym, "yalm", (n, n + m, m, 2 * m + 2 * n + 2))
    parts = ca.vertsplit(memory, np.cumsum([0, m, m, n, n, 1, 1]).tolist())
    (wished, integral, before, speed, known, owed), reference = parts, aims[:n]
    rows = [baseline.gains.get(action, {}) for action in scenario.actions]
    gains = [[row.get(name, Gains()) for name in observed.names] for row in rows]
    P, I, D = (np.array([[getattr(g, key) for g in row] for row in gains]) for key in "pid")  # noqa: E741
    error, change = observed.error(reference, y), known * observed.error(y, before)
    # The integral follows what was really applied, so it neither winds up nor bumps.
    follows = np.minimum(period * np.abs(I / np.where(P, P, 1e-30)).max(axis=1), 1)
    integral += period * I @ error + known * follows * (last - wished)
    wish = aims[n:] + P @ error + integral - D @ change / period
    speed = known * (speed + change) / 2
    ahead = scenario.guard_times[0] / period
    now, soon = [ca.SX(0)], [ca.SX(0)]
    for side, index in np.argwhere(np.isfinite(problem.bounds)).tolist():
        sign = 2 * side - 1
        room = ca.fmax(sign * (problem.bounds[side, index] - reference[index]), 1e-30)
        gone, unknown = -sign * error[index] / room, problem.learned and not problem.weight[index]
        now.append(gone / (UNSURE if unknown else SETTLED))
        soon.append(gone + ahead * ca.fmax(sign * speed[index], 0) / room)
    alarmed, settled = ca.mmax(ca.vertcat(*soon)) > ALARM, ca.mmax(ca.vertcat(*now)) < 1
    upset = ca.fmax(alarmed, (owed > 0) * (1 - settled))
    owed = ca.if_else(upset, _calm_periods(problem), ca.fmax(owed - 1, 0))
    return function_of([y, aims, last, memory], wish, integral, y, speed, 1, owed)


def _calm_periods(problem: Problem) -> int:
    """Return for how many periods all must be calm before the actor drives."""
    return max(round(problem.scenario.guard_times[1] / problem.scenario.period), 1)


class Guard:
    """One plant's baseline. `wish` is what it would do this period."""

    def __init__(self, problem: Problem, baseline: Baseline, last: Array) -> None:
        self._problem, self._baseline = problem, baseline
        function, self._actions = guard_function(problem, baseline), len(last)
        self._observed, self._aims = np.zeros(function.size1_in(0)), np.zeros(function.size1_in(1))
        self.memory, self._next = np.zeros((2, function.size1_in(3)))
        self._advance = Buffered(
            function, (self._observed, self._aims, last, self.memory), self._next
        )
        self.wish, self.memory[-1] = self.memory[: len(last)], _calm_periods(problem) + 1
        self.aim(problem.steady)

    def aim(self, steady: Steady) -> None:
        """Steer for a steady state's targets. With no model, the bias is the safe action."""
        problem, count = self._problem, len(self._observed)
        held = problem.output(steady.state, steady.action, problem.values).full().ravel()
        self._aims[:count] = np.where(problem.weight > 0, steady.target, held)
        usual = problem.idle_action() if problem.learned else steady.action
        pairs = zip(problem.scenario.actions, usual, strict=True)
        self._aims[count:] = [self._baseline.bias.get(*pair) for pair in pairs]

    def drives(self, observation: Numbers) -> bool:
        """Take in this period's observation, and return whether the baseline is to drive."""
        self._observed[:] = observation[: len(self._observed)]
        self._advance.run()
        np.clip(self._next, -1e100, 1e100, out=self.memory)
        return bool(self.memory[-1])

    def skip(self) -> None:
        """Allow for a gap."""
        self.memory[-2] = 0

    def reset(self) -> None:
        """Begin an episode. Whichever was driving goes on."""
        self.memory[:-1] = 0
