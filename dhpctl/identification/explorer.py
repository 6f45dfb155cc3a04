"""Exploring: random steps on top of a linear law that keeps the plant in its ranges.

The steps begin small. Once a rough model exists, it gives the law, and the size of step that moves
the plant well but short of its limits.
"""

from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array
from dhpctl.dynamics.problem import Problem
from dhpctl.identification.fit import Fit
from dhpctl.identification.samples import Frame
from dhpctl.learning import riccati

#: The first steps are this share of an action's half-span, and may grow this much each period.
FIRST, GROWTH = 0.03, 1.15
#: Steps are sized to take the plant this share of the way to the edge of a range,
#: or of this share of the way to a limit.
SWING, RESPECT = 0.9, 0.7
#: They stop while the plant would be this near a limit in this many periods.
EDGE, LOOKAHEAD = 0.8, 3
#: The periods for which a step is held: short ones show delays, and long ones slow modes.
HOLDS = (1, 2, 3, 5, 8, 13, 21, 34)


class Law(NamedTuple):
    """In a fit's units: x' = `motion` [x; 1; u], u = `gain` [x; 1; last u], and the steps' size."""

    motion: Array
    gain: Array
    size: Array


def random_steps(seed: int, actions: int, count: int = 1024) -> Array:
    """Return a signal within ±1 for each action, which holds each level for a random time."""
    rng = np.random.default_rng([seed, 2])
    columns = []
    for _ in range(actions):
        levels = rng.uniform(0.4, 1, count) * np.where(np.arange(count) % 2, -1, 1)
        holds = rng.choice(HOLDS, count, p=(odds := 1 / np.sqrt(HOLDS)) / odds.sum())
        columns.append(np.repeat(levels * rng.choice([-1, 1]), holds)[:count])
    return np.asarray(0.7 * np.column_stack(columns) + rng.uniform(-0.3, 0.3, (count, actions)))


class Explorer:
    """Designs laws for one problem, and says when its plant is in danger."""

    def __init__(self, blank: Problem, frame: Frame) -> None:
        self._frame, count = frame, frame.observations
        self.steps = random_steps(blank.scenario.seed, frame.actions)
        self._bounds = (blank.bounds - frame.centre[:count]) / frame.scale[:count]
        self._room = np.clip(RESPECT * np.abs(self._bounds).min(axis=0), 0.05, 1)
        #: An angle that may go all the way round needs no keeping.
        self._free = frame.wraps[:count] & (frame.scale[:count] > 3) & (self._room == 1)
        self._slew = blank.rate_limit * blank.scenario.period / frame.action_scale
        self._ahead = LOOKAHEAD + blank.scenario.delay

    def alarmed(self, level: Array, change: Array) -> bool:
        """Return whether an observation is heading for a limit."""
        ahead = level + self._ahead * change
        low, high = EDGE * self._bounds
        return bool((((ahead > high) & (change >= 0)) | ((ahead < low) & (change <= 0))).any())

    def law(self, fit: Fit, usual: Array, inputs: Array) -> Law | None:
        """Return the law for a linear fit, given the usual action and the inputs, both scaled."""
        motion, m = self._motion(fit, inputs), self._frame.actions
        size = len(motion) + 1 + m  # the state, 1, and the last action
        moves = np.zeros((size, size + m))
        moves[: len(motion), : size - m], moves[: len(motion), size:] = np.hsplit(motion, [-m])
        moves[len(motion), len(motion)], moves[-m:, size:] = 1, np.eye(m)
        picks = np.eye(size + m)
        penalised = np.vstack(
            [
                picks[: len(fit.channels)] * (~self._free / self._room)[fit.channels, None],
                picks[size:] - np.outer(usual, picks[len(motion)]),
                (picks[size:] - picks[size - m : size]) / self._slew[:, None],
            ]
        )
        linear = riccati.Linear(moves[:, :size], moves[:, size:], penalised.T @ penalised)
        gain = riccati.design(linear, 0.998)[0]
        if not np.isfinite(gain).all():
            return None
        return Law(motion, gain, self._size(fit, linear, gain, usual))

    def _motion(self, fit: Fit, inputs: Array) -> Array:
        """Return the fit's slopes at the centre, as a map of the whole state."""
        frame, structure = self._frame, fit.structure
        m, size = frame.actions, frame.states(structure)
        by_state, by_action, by_input, _ = np.split(fit.linear, np.cumsum([size, m, len(inputs)]))
        change = np.vstack([by_state, fit.linear[-1] + inputs @ by_input, by_action]).T
        change[:, np.flatnonzero(self._free[fit.channels])] = 0
        return frame.motion(structure, change)

    def _size(self, fit: Fit, linear: riccati.Linear, gain: Array, usual: Array) -> Array:
        """Try each action's steps on the model, and scale them to the room that there is."""
        closed, n, m = linear.A + linear.B @ gain, len(fit.channels), len(gain)
        state, path = np.zeros((len(closed), m)), []
        for step in self.steps[:200]:
            action = gain @ state + np.diag(step)
            path.append(np.vstack([state[:n], action, action - state[-m:]]))
            state = closed @ state + linear.B * step
        peaks = np.abs(path).max(axis=0)
        rooms = np.where(self._free, np.inf, self._room)[fit.channels]
        # A plant that would fall over needs action in hand. Another can take all that there is.
        falls = np.abs(np.linalg.eigvals(linear.A)).max() > 1.005
        spare = np.maximum(1 - np.abs(usual), 0.2) if falls else np.full(m, 2.0)
        rooms = np.hstack([rooms, spare, self._slew if falls else np.full(m, np.inf)])
        strain = np.nan_to_num(peaks / rooms[:, None], nan=np.inf)
        size = 1 / np.maximum(strain.max(axis=0), 1e-9)
        return np.asarray(np.nan_to_num(SWING * size / np.linalg.norm(strain * size, axis=1).max()))
