"""Judging actors on the model, from one fixed set of starts."""

from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array, Flags, Singles
from dhpctl.dynamics.steady import Steady
from dhpctl.learning import batch
from dhpctl.learning.graph import GATE, Graph
from dhpctl.learning.plan import Plan
from dhpctl.learning.report import Training
from dhpctl.learning.rollouts import Rollout
from dhpctl.native.kernels import bind
from dhpctl.native.packs import Tape, lanes, tape
from dhpctl.native.pinning import pin

#: What is left of the cost, as a share of a typical start's, once the targets count as reached.
REACHED = 0.01
STARTS, FEW = 512, 64
MAX_HORIZON = 20_000


class Starts:
    """Draws states over the ranges, with extra weight on their edges, their axes and the centre."""

    def __init__(self, graph: Graph, steady: Steady) -> None:
        self.problem = problem = graph.problem
        states = (
            np.clip(problem.states.range, *problem.state_bounds) - steady.state
        ) / problem.states.scale
        actions = (problem.limits - steady.action) / problem.action_scale
        box = np.hstack([states * problem.relevant, actions[:, graph.slewed]])
        self._low, self._high = box.astype(np.float32)[:, :, None]
        #: One start in this many is drawn in towards the centre.
        self.one_in = 3.0

    def fill(self, starts: Tape, rng: np.random.Generator) -> None:
        """Fill a tape with states."""
        place, resting, rest, radius = rng.random((4, *lanes(starts).shape), dtype=np.float32)
        states = self._low + np.clip(1.1 * place - 0.05, 0, 1) * (self._high - self._low)
        states *= np.where(resting < 0.3, rest**2, 1)
        lanes(starts)[:] = states * np.minimum(self.one_in * radius[:, :1] + 0.05, 1)


class Score(NamedTuple):
    """For each start: the cost, infinite if a limit was crossed, and whether it got there."""

    cost: Array
    reached: Flags

    def advantage(self, other: "Score", failure: float = 2.0) -> float:
        """Return about the share of cost saved over `other`.

        Each start's part is at most 2, so one hopeless start cannot decide the matter. A start
        that only one of the two keeps safe counts as `failure`.
        """
        safe, other_safe = np.isfinite(self.cost), np.isfinite(other.cost)
        mine, theirs = self.cost[safe & other_safe], other.cost[safe & other_safe]
        size = np.maximum(np.abs(mine), np.abs(theirs))
        usual = np.median(np.minimum(np.abs(mine), np.abs(theirs))) if size.size else 0
        saved = np.sum(2 * (theirs - mine) / (size + usual + 1e-12))
        return float(saved + failure * (safe.sum() - other_safe.sum())) / len(safe)

    def stuck(self) -> float:
        """Return the share of starts that stay within limits but do not get there."""
        return float(np.mean(np.isfinite(self.cost) & ~self.reached))


class Trials:
    """Runs an actor from every start until it arrives, fails or runs out of steps.

    It begins with few starts, which are enough while each actor is far better than the last.
    """

    def __init__(
        self, rollout: Rollout, starts: Starts, plan: Plan, rng: np.random.Generator
    ) -> None:
        width, n = lanes(rollout.state).shape[2], rollout.state.shape[1]
        self._problem, self._plan, self._weights = starts.problem, plan, rollout.actor.net.weights
        self._all, self._results = (
            tape(STARTS // width, n, width),
            tape(STARTS // width, 3 + n, width),
        )
        starts.fill(self._all, rng)
        self._starts, self._rollout = self._all[: FEW // width], pin(rollout)
        self.horizon = min(max(8 * plan.settling, 200), MAX_HORIZON)
        self._arrived = 0.0
        self._run = bind(
            batch.trials, self._rollout, self._starts, self.horizon, self._arrived, self._results
        )

    def safe_radius(self, linear: Singles) -> float:
        """Return the widest gate, up to the usual, around which the linear law keeps the limits.

        The networks have no say inside the gate, so they could not mend a failure there.
        """
        starts, kept = lanes(self._starts), lanes(self._starts).copy()
        distance = np.linalg.norm(kept, axis=1, keepdims=True) + 1e-9
        for radius in (GATE, GATE / 2, GATE / 4, GATE / 8):
            starts[:] = kept * np.minimum(1.5 * radius / distance, 1)
            self._arrived = (radius / 5) ** 2
            if np.isfinite(self.score(linear).cost).all():
                break
        else:
            radius, self._arrived = GATE, (GATE / 5) ** 2
        starts[:] = kept
        return radius

    def use_all_starts(self) -> None:
        """Score on every start from now on. Earlier scores no longer compare."""
        self._starts = self._all

    def score(self, weights: Singles) -> Score:
        """Score an actor. What is left at the end is priced by the Riccati solution."""
        self._weights[:] = weights
        self._run(self._rollout, self._starts, self.horizon, self._arrived, self._results)
        cost, safe, steps, *last = _columns(self._results[: len(self._starts)])
        end = np.clip(np.nan_to_num(last), -100, 100)
        left = np.einsum("ik,ij,jk->k", end, self._plan.value, end)
        cost += left + np.einsum("i,ik->k", self._plan.steady_costate, end - _columns(self._starts))
        sound = (safe > 0) & np.isfinite(cost)
        reached = sound & ((steps < self.horizon) | (left < REACHED))
        return Score(np.where(sound, cost, np.inf), reached)

    def lengthen(self, weights: Singles, score: Score) -> Score | None:
        """If an actor only needs more steps than the plan said, allow them and rescore it."""
        if score.stuck() < 0.02 or 4 * self.horizon > MAX_HORIZON:
            return None
        self.horizon *= 4
        longer = self.score(weights)
        if longer.reached.mean() > score.reached.mean() + 0.01:
            return longer
        self.horizon //= 4
        return None

    def report(self, score: Score, updates: int, seconds: float) -> Training:
        """Sum up a score. An actor works if it recovers nearby starts, and a fair share of all."""
        problem = self._problem
        starts = _columns(self._starts)[: len(problem.states)]
        distance = np.abs(starts).max(axis=0)
        nearby = score.reached[np.argsort(distance)[: len(distance) // 20]]
        hardest = None
        if not score.reached.all():
            start = starts[:, np.argmin(np.where(score.reached, np.inf, distance))]
            state = self._plan.settings.steady.state + problem.states.scale * start
            hardest = dict(zip(problem.states.names, state.tolist(), strict=True))
        reached, crossed = float(score.reached.mean()), float(np.isinf(score.cost).mean())
        works = bool(nearby.mean() >= 0.75 and reached >= 0.25)
        return Training(works, updates, seconds, reached, crossed, hardest)


def _columns(packs: Tape) -> Array:
    """Return a tape's rows, with a column for each lane of each step."""
    return np.hstack(list(lanes(packs))).astype(float)
