"""Judging actors on the model, from one fixed set of starts."""

from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array, Flags
from dhpctl.dynamics.problem import Steady
from dhpctl.learning import batch
from dhpctl.learning.graph import Graph
from dhpctl.learning.rollouts import Rollout
from dhpctl.native.kernels import bind
from dhpctl.native.packs import Tape, lanes, tape
from dhpctl.native.pinning import pin

#: What is left of the cost, as a share of a typical start's, once the targets count as reached.
REACHED = 0.01


class Starts:
    """Draws states over the ranges, with extra weight on their edges, their axes and the centre."""

    def __init__(self, graph: Graph, steady: Steady) -> None:
        problem = graph.problem
        states = (np.clip(problem.range, *problem.bounds) - steady.state) / problem.scale
        actions = (problem.limits - steady.action) / problem.action_scale
        box = np.hstack([states * problem.relevant, actions[:, graph.slewed]])
        self._low, self._high = box.astype(np.float32)[:, :, None]

    def fill(self, starts: Tape, rng: np.random.Generator, reach: float = 1.0) -> None:
        """Fill a tape with states, no further out than `reach` of the way to the edges."""
        place, resting, rest, radius = rng.random((4, *lanes(starts).shape), dtype=np.float32)
        states = self._low + np.clip(1.1 * place - 0.05, 0, 1) * (self._high - self._low)
        states *= np.where(resting < 0.3, rest**2, 1)
        lanes(starts)[:] = states * np.minimum(3 * radius[:, :1] + 0.05, 1) * reach


class Score(NamedTuple):
    """For each start: the cost, infinite if a limit was crossed, and whether it got there."""

    cost: Array
    reached: Flags

    def advantage(self, other: "Score") -> float:
        """Return about the share of cost saved over `other`; a start kept safe counts as half.

        Each start's part is bounded, so one hopeless start cannot decide the matter.
        """
        safe, other_safe = np.isfinite(self.cost), np.isfinite(other.cost)
        mine, theirs = self.cost[safe & other_safe], other.cost[safe & other_safe]
        size = np.maximum(np.abs(mine), np.abs(theirs))
        usual = np.median(np.minimum(np.abs(mine), np.abs(theirs))) if size.size else 0
        saved = np.sum(2 * (theirs - mine) / (size + usual + 1e-12))
        return float(saved + (safe.sum() - other_safe.sum()) / 2) / len(safe)


class Trials:
    """Runs a rollout's actor from every start until it arrives, fails or runs out of steps."""

    def __init__(self, rollout: Rollout, starts: Tape, value: Array, horizon: int) -> None:
        self.starts, self.horizon = starts, horizon
        self._rollout, self._value, self._steady_costate = (
            pin(rollout),
            value,
            rollout.steady_costate,
        )
        self._results = tape(len(starts), 3 + starts.shape[1], lanes(starts).shape[2])
        self._run = bind(batch.trials, self._rollout, starts, horizon, self._results)

    def score(self) -> Score:
        """Score the actor. What is left at the end is priced by the Riccati solution."""
        self._run(self._rollout, self.starts, self.horizon, self._results)
        cost, safe, steps, *last = columns(self._results)
        end = np.clip(np.nan_to_num(last), -100, 100)
        left = np.einsum("ik,ij,jk->k", end, self._value, end)
        cost += left + np.einsum("i,ik->k", self._steady_costate, end - columns(self.starts))
        sound = (safe > 0) & np.isfinite(cost)
        return Score(
            np.where(sound, cost, np.inf), sound & ((steps < self.horizon) | (left < REACHED))
        )


def columns(packs: Tape) -> Array:
    """Return a tape's rows, with a column for each lane of each step."""
    return np.hstack(list(lanes(packs))).astype(float)
