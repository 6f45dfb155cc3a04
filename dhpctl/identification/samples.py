"""What a plant did, period by period, and the scaled tables that models are fitted to."""

import math
from typing import Any, NamedTuple

import numpy as np

from dhpctl.arrays import Array, Flags, Indices
from dhpctl.dynamics.problem import Problem
from dhpctl.dynamics.signals import depends, resting

#: Rows are kept or dropped this many at a time.
BLOCK = 32
#: A block is at rest if it moves under this share of what the liveliest few do.
QUIET = 0.05


class Samples(NamedTuple):
    """A row for each period."""

    measured: Array  # the observations, then the inputs
    acted: Array  # the action over the period that ended here
    run: Indices  # how many rows before this one lead to it with no gap or reset

    def rows(self, kept: Flags | slice) -> "Samples":
        """Return some of the rows. A run ends wherever one is left out."""
        index = np.arange(len(self.run))[kept]
        joined = (self.run[index] > 0) & (np.diff(index, prepend=-2) == 1)
        return Samples(self.measured[index], self.acted[index], runs(joined))


def runs(joined: Flags) -> Indices:
    """Return `Samples.run`, given whether each row follows the one before."""
    index = np.arange(len(joined))
    return index - np.maximum.accumulate(np.where(joined, 0, index))


class Structure(NamedTuple):
    """What a model remembers.

    Its state is the observations in `channels`, their last `lags` changes, and the last
    `action_lags` actions. Actions take effect `delay` periods later than the scenario says.
    A `window` above 1 says that the readings are noisy, and are best averaged over that many.
    """

    channels: tuple[int, ...]
    lags: int = 0
    action_lags: int = 0
    delay: int = 0
    window: int = 1

    @property
    def depth(self) -> int:
        """How many periods before the present the model looks."""
        return max(self.lags, self.action_lags + self.delay)


class Table(NamedTuple):
    """For some rows of samples: the state, action and inputs a period earlier, and the change."""

    rows: Indices
    causes: Array
    changes: Array


class Frame:
    """The units of a fit: half-ranges, from each target or else from rest."""

    def __init__(self, problem: Problem) -> None:
        scenario, observed = problem.scenario, problem.observed
        self.observations, self.actions = len(observed), len(scenario.actions)
        inputs = np.reshape([each.range for each in scenario.inputs.values()], (-1, 2)).T
        self.weighted: Flags = problem.weight > 0
        if problem.own_cost and problem.learned:
            x, u, p = problem.own_cost.sx_in()
            self.weighted |= depends(problem.own_cost(x, u, p), x)[0]
        #: The observations that a model must predict, whether or not they tell it anything.
        self.needed: Flags = self.weighted | np.isfinite(problem.bounds).any(axis=0)
        steady = problem.output(problem.steady.state, problem.steady.action, problem.values)
        centre = np.where(self.weighted, steady.full().ravel(), resting(observed.range))
        self.centre = np.hstack([centre, inputs.mean(axis=0)])
        self.scale = np.hstack([observed.scale, np.ptp(inputs, axis=0) / 2])
        self.wraps: Flags = np.hstack([observed.wraps, np.zeros(inputs.shape[1], dtype=bool)])
        self.action_centre, self.action_scale = problem.limits.mean(axis=0), problem.action_scale

    def apart(self, measured: Array, origin: Array) -> Array:
        """Return the scaled difference, with angles brought into ±π."""
        error = measured - origin
        return np.asarray((error - self.wraps * math.tau * np.round(error / math.tau)) / self.scale)

    def scaled_actions(self, actions: Array) -> Array:
        """Return actions with their limits at ±1."""
        return np.asarray((actions - self.action_centre) / self.action_scale)

    def lively(self, samples: Samples, most: int) -> Flags:
        """Mark the liveliest blocks, about `most` rows at most. Rest teaches nothing."""
        count = len(samples.run)
        if count < 8 * BLOCK:
            return np.ones(count, dtype=bool)
        signals = np.hstack(
            [self.apart(samples.measured, self.centre), self.scaled_actions(samples.acted)]
        )
        starts = np.arange(0, count, BLOCK)
        spans = np.maximum.reduceat(signals, starts) - np.minimum.reduceat(signals, starts)
        life = np.minimum(spans, 2).sum(axis=1) * 2 ** (starts / count)  # newer rows win ties
        ranked = np.sort(life)[::-1]
        least = max(QUIET * ranked[3], ranked[min(most // BLOCK, len(ranked)) - 1])
        return np.repeat(life >= least, BLOCK)[:count]

    def table(self, samples: Samples, structure: Structure) -> Table:
        """Return every row that has the history which `structure` needs."""
        rows, channels = np.flatnonzero(samples.run > structure.depth), list(structure.channels)
        measured, acted = samples.measured, self.scaled_actions(samples.acted)
        levels = self.apart(measured, self.centre)[rows - 1]
        changes = self.apart(measured, np.roll(measured, 1, axis=0))[:, channels]
        acting = rows - structure.delay
        causes = [
            levels[:, channels],
            *(changes[rows - lag] for lag in range(1, structure.lags + 1)),
            *(acted[acting - lag] for lag in range(1, structure.action_lags + 1)),
            acted[acting],
            levels[:, self.observations :],
        ]
        return Table(rows, np.hstack(causes), changes[rows])

    def state(self, structure: Structure, measured: Array, felt: Array) -> Array:
        """Return the state, from measurements newest first and scaled actions oldest first."""
        channels, ages = list(structure.channels), np.arange(structure.action_lags)
        level, changes = (
            self.apart(measured[0], self.centre),
            self.apart(measured[:-1], measured[1:]),
        )
        actions = felt[np.maximum(len(felt) - 1 - ages, 0)]
        return np.hstack([level[channels], changes[:, channels].ravel(), actions.ravel()])

    def states(self, structure: Structure) -> int:
        """Return the length of a model's state."""
        return len(structure.channels) * (1 + structure.lags) + self.actions * structure.action_lags

    def motion(self, structure: Structure, slopes: Array) -> Array:
        """Return the next state's slopes, given the channels' changes'. The action comes last."""
        n, size, picks = len(slopes), self.states(structure), np.eye(slopes.shape[1])
        actions = n * (1 + structure.lags)
        return np.vstack(
            [
                picks[:n] + slopes,
                np.vstack([slopes, picks[n:actions]])[: actions - n],
                np.vstack([picks[-self.actions :], picks[actions:size]])[: size - actions],
            ]
        )

    def features(self, structure: Structure, causes: Any, maths: Any = np) -> list[Any]:
        """Return the columns of `causes`, with each angle's sine in its place and its versine last.

        `maths` is NumPy or CasADi.
        """
        columns = [causes[:, index] for index in range(causes.shape[1])]
        for index, channel in enumerate(structure.channels):
            if self.wraps[channel]:
                size = self.scale[channel]
                angle = size * columns[index]
                columns[index] = maths.sin(angle) / size
                columns.append((1 - maths.cos(angle)) / size)
        return columns
