"""Running laws on the model from a grid of starts, over a slice through the steady state."""

import math

import numpy as np

from dhpctl.adaptation.pilot import LINEAR
from dhpctl.arrays import Array, Singles
from dhpctl.learning.graph import LANES
from dhpctl.learning.heads import Weights
from dhpctl.learning.plan import make_plan
from dhpctl.learning.rollouts import Routines, rollout
from dhpctl.learning.trials import MAX_HORIZON, STARTS, Score, Starts, Trials
from dhpctl.native.compiler import compile_routines
from dhpctl.native.packs import Tape, lanes
from dhpctl.report.bench import Bench

#: The grid has up to this many starts a side, and fewer where that takes more than this many
#: multiplications.
SIDE, LEAST, WORK = 55, 22, 2e10
#: One of the papers' learners takes at most this many steps from a start. It has got there if
#: a step then costs under this share of a typical first one.
DRILLED, SETTLED = 3000, 1e-3


class _Given(Starts):
    """Starts that are given, in the learner's terms, and not drawn."""

    def __init__(self, bench: Bench, starts: Array) -> None:
        self.problem, self._starts = bench.problem, starts

    def fill(self, starts: Tape, rng: np.random.Generator) -> None:
        blocks, states, width = lanes(starts).shape
        padded = np.resize(self._starts, (blocks * width, states))
        lanes(starts)[:] = padded.reshape(blocks, width, states).transpose(0, 2, 1)


class Survey:
    """`axes` are the one or two states that vary, and `ticks` their values on the grid."""

    def __init__(self, bench: Bench) -> None:
        self._bench, problem, graph = bench, bench.problem, bench.graph
        self.axes, self._plan = _telling_states(bench), make_plan(graph, bench.local)
        sense, _, advance, _, cost = graph.routines()
        self._code = compile_routines([sense, advance, cost], LANES)
        settings, weights = self._plan.settings, bench.law.policy.rollout.actor.net.weights
        step = len(weights) + 4 * settings.substeps * advance.function.n_instructions()
        side = math.isqrt(int(WORK / (step * max(8 * self._plan.settling, 200))))
        side = LEAST if bench.law.classic else min(max(side, LEAST), SIDE)
        spans = np.clip(problem.states.range, *problem.state_bounds)
        edges = (
            np.linspace(spans[0, i], spans[1, i], 1 + side * (5 - 2 * len(self.axes)))
            for i in self.axes
        )
        self.ticks = [(each[1:] + each[:-1]) / 2 for each in edges]
        grids = np.meshgrid(*self.ticks)
        self._shape, self._starts = grids[0].shape, np.tile(bench.steady.state, (grids[0].size, 1))
        self._starts[:, self.axes] = np.transpose([each.ravel() for each in grids])
        #: How the last controller does, and LQR that is designed on the same model.
        self.own, self.lqr = self._drilled() if bench.law.classic else self._tried(), None
        if problem.learner.method != "lqr":
            self.lqr = self._tried(linear=True)

    def actions(self) -> Array:
        """Return each action over the grid. Under a rate limit, the last was the steady one."""
        bench = self._bench
        actions = [bench.law.first(start, bench.steady.action) for start in self._starts]
        return np.transpose(actions).reshape(-1, *self._shape)

    def costates(self) -> list[Array]:
        """Return the slope of the cost to go in each of `axes`. It is NaN where that is endless."""
        cost = np.where(self.own.reached, self.own.cost, np.nan)
        return [_slope(cost, -1 - i) / (each[1] - each[0]) for i, each in enumerate(self.ticks)]

    def _tried(self, linear: bool = False) -> Score:
        """Judge the actor, or the linear law alone, as training does."""
        bench, plan, graph = self._bench, self._plan, self._bench.graph
        head, pilot, states = bench.law.policy.rollout.actor, bench.loop.pilot, bench.problem.states
        gate = LINEAR if linear or pilot.stale else pilot.actor.gate.item()
        settings = plan.settings._replace(gate=gate, barrier=0.0)
        law, weights = plan.gain.astype(np.float32), head.net.weights
        actor = Weights(head.net.layers, weights.copy(), law, head.scale)
        sense, advance, cost = self._code.addresses
        lanes = rollout(graph, Routines(sense, 0, advance, 0, cost), settings, actor, (1, LANES))
        away = self._starts - bench.steady.state
        away = np.where(states.wraps, (away + math.pi) % math.tau - math.pi, away)
        starts = np.pad(away / states.scale, ((0, 0), (0, len(graph.slewed))))
        blocks = [
            Trials(lanes, _Given(bench, each), plan, np.random.default_rng(0))
            for each in np.split(starts, range(STARTS, len(starts), STARTS))
        ]
        scores = [_patiently(trials, weights) for trials in blocks]
        total, reached = (np.hstack(each)[: len(starts)] for each in zip(*scores, strict=True))
        total = (total + starts @ plan.steady_costate) * settings.cost_unit * settings.periods
        return Score(total.reshape(self._shape), reached.reshape(self._shape))

    def _drilled(self) -> Score:
        """Judge one of the papers' learners, with learning off."""
        bench, classic = self._bench, self._bench.law.classic
        assert classic
        steps = min(max(8 * self._plan.settling * self._plan.settings.periods, 200), DRILLED)
        period = bench.problem.scenario.period
        cost, failures, last = classic.drill(self._starts, steps * period, learning=False)[0].T
        typical = np.abs(classic.drill(self._starts, period, learning=False)[0, :, 0]).mean()
        reached = (failures == 0) & (last < SETTLED * typical)
        cost = np.where(failures == 0, cost, np.inf)
        return Score(cost.reshape(self._shape), reached.reshape(self._shape))


def _slope(values: Array, axis: int) -> Array:
    """Return central differences, which the gentler side limits so that a jump does not count."""
    before = np.diff(values, axis=axis, prepend=np.nan)
    after = np.diff(values, axis=axis, append=np.nan)
    bends = np.abs(after - before)
    usual = np.nanmedian(bends) if np.isfinite(bends).any() else 0
    limit = np.fmin(np.abs(before), np.abs(after)) * 2 + usual
    central = (np.fmin(before, after) + np.fmax(before, after)) / 2
    return np.asarray(np.clip(central, -limit, limit))


def _patiently(trials: Trials, weights: Singles) -> Score:
    """Score an actor, with more steps if any start is still on its way."""
    trials.safe_radius(weights)  # lets a lane stop once it has arrived
    trials.use_all_starts()
    score = trials.score(weights)
    trials.horizon = min(4 * trials.horizon, MAX_HORIZON)
    return trials.score(weights) if score.stuck() else score


def _telling_states(bench: Bench) -> list[int]:
    """Return the state that matters most, by cost and limits, and the one that moves it most."""
    (A, _, H), relevant = bench.local.linear, np.flatnonzero(bench.problem.relevant).tolist()
    limited = np.isfinite(bench.problem.state_bounds).sum(axis=0) > 0
    first = max(relevant or [0], key=lambda i: float(np.float32(H[i, i])) * (1 + 3 * limited[i]))
    others = [i for i in relevant if i != first]
    ranked = sorted(others, key=lambda i: (round(abs(A[first, i]), 9), bench.local.value[i, i]))
    return [first, *ranked[-1:]]
