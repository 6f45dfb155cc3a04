"""The default learner: mini-batch VGL(λ) on rollouts of the model.

Training goes in rounds, each three times as long as the one before, and each cooling its rate to
nothing. A running average of the actor is tried on the model as it goes, and the best is kept.
"""

import math
import os
import time
from collections.abc import Callable

import numpy as np

from dhpctl.arrays import Array, Singles
from dhpctl.learning import batch
from dhpctl.learning.graph import Graph
from dhpctl.learning.heads import Weights
from dhpctl.learning.network import layout, matrices
from dhpctl.learning.optimiser import Optimiser
from dhpctl.learning.plan import Local, Plan, make_plan
from dhpctl.learning.potential import potential
from dhpctl.learning.report import Training
from dhpctl.learning.rollouts import Routines, rollout
from dhpctl.learning.trials import Starts, Trials, columns
from dhpctl.native.compiler import compile_routines
from dhpctl.native.kernels import bind
from dhpctl.native.packs import lanes, tape
from dhpctl.native.pinning import pin


def K(name, default):
    return type(default)(os.environ.get(name, default))


LANES = 32
FIRST_ROUND = 400
#: Another round follows only if the second saved this share of the cost, or the third, or...
WORTHWHILE = (0.0005, 0.01, 0.03)
#: The critic is consulted and taught at this many steps of each window.
SAMPLES = 16
TRIAL_STARTS = 512
MAX_HORIZON = 20_000


def linear_actor(graph: Graph, gain: Array, scale: Array | None = None) -> Weights:
    """Return the default actor, set to the linear law `gain`, with its hidden units unused."""
    actor = Weights.zeros(_layers(graph, "actor", graph.actions), graph.states)
    actor.scale[:] = 1 if scale is None else scale
    _set_shortcut(graph, matrices(actor.layers, actor.weights)[-1], gain / actor.scale[:, None])
    return actor


def _layers(graph: Graph, name: str, outputs: int) -> np.typing.NDArray[np.int64]:
    hidden = getattr(graph.problem.learner, f"{name}_hidden")
    return layout([graph.features, *hidden, outputs], shortcuts=True)


def _set_shortcut(graph: Graph, output_layer: Singles, matrix: Array) -> None:
    output_layer[:] = 0
    output_layer[:, 1 : 1 + graph.states] = matrix / graph.feature_slopes


class Trainer:
    """Trains an actor for one problem. `best` holds the weights of the best so far."""

    def __init__(self, graph: Graph, local: Local) -> None:
        self.graph, self.updates = graph, 0
        scenario = graph.problem.scenario
        self._learner, self._rng = graph.problem.learner, np.random.default_rng(scenario.seed)
        self._code = compile_routines(graph.routines(), LANES)
        self.plan = plan = make_plan(graph, local)
        self._build_networks(plan)
        self._starts = Starts(graph, plan.settings.steady)
        self._pool, self._age = tape(32, graph.states, LANES), tape(1, 1, LANES)
        trial_starts = tape(TRIAL_STARTS // LANES, graph.states, LANES)
        self._starts.fill(trial_starts, self._rng)
        self._candidate = self.actor._replace(weights=self.actor.weights.copy())
        trying = rollout(
            graph, Routines(*self._code.addresses), plan.settings, self._candidate, (1, LANES)
        )
        self._rollout.steady_costate[:] = trying.steady_costate[:] = plan.steady_costate
        self._trials = Trials(
            trying, trial_starts, plan.value, min(max(8 * plan.settling, 200), MAX_HORIZON)
        )
        self._arguments = pin(self._rollout), pin(self._critic), self._pool, self._age
        self._gradients = bind(batch.gradients, *self._arguments, 0, self._tuning())
        self._actor_steps = Optimiser(self._rollout.actor.net)
        self._critic_steps = Optimiser(self._critic.net)
        self._average, self.best = self.actor.weights.copy(), self.actor.weights.copy()
        self._best_critic = self._critic.net.weights.copy()
        self._score = self._before = None
        self._round, self._round_start, self._caution = 0, 0, 1.0
        self._seconds, self._converged = 0.0, False

    def _build_networks(self, plan: Plan) -> None:
        graph = self.graph
        typical = np.linalg.norm(plan.gentle_gain, axis=1) / math.sqrt(3)
        self.actor = linear_actor(graph, plan.gentle_gain, np.sqrt(np.maximum(typical, 1)))
        self.actor.law[:] = plan.gain
        window = max(
            min(max(plan.settling, 32), K("T", 64)), min(int(plan.settling * K("TS", 0.25)), 256)
        )
        shape = (window - window % SAMPLES, LANES)
        self._rollout = rollout(
            graph, Routines(*self._code.addresses), plan.settings, self.actor, shape
        )
        sizes, axes = np.linalg.eigh(plan.gentle_value)
        metric = axes / (2 * np.sqrt(np.maximum(sizes, 0) + K("DELTA", 0.1))) @ axes.T
        layers = _layers(graph, "critic", graph.states)
        self._critic = potential(
            layers, 2 * plan.value, metric, self._rollout, shape[0] // max(shape[0] // SAMPLES, 4)
        )
        root = (axes * np.sqrt(np.maximum(sizes, 1e-3))).T
        _set_shortcut(graph, matrices(layers, self._critic.net.weights)[-1], root)
        for net in (self._rollout.actor.net, self._critic.net):
            for hidden in matrices(net.layers, net.weights)[:-1]:
                hidden[:] = self._rng.normal(
                    0, K("W0", 2.5) / math.sqrt(hidden.shape[1]), hidden.shape
                )

    def resume(self, weights: Singles, scale: Singles) -> None:
        """Start from a saved actor, which later ones must beat."""
        self.actor.weights[:], self.actor.scale[:] = weights, scale
        self._average[:] = weights

    def train(
        self, iterations: int | None, progress: Callable[[int, int], None] | None
    ) -> Training:
        """Do `iterations` more updates, or with None go on until another round is not worthwhile."""
        began, most = time.process_time(), self._learner.max_updates or math.inf
        if self._score is None:
            self._try(self.actor.weights)
            self._try(linear_actor(self.graph, self.plan.gain, self.actor.scale).weights)
        end = most if iterations is None else self.updates + iterations
        while self.updates < end and not (iterations is None and self._converged):
            length = FIRST_ROUND * 3 ** min(self._round, len(WORTHWHILE) + 1)
            length = min(length, most - self._round_start) if self._round_start < most else length
            done = self.updates - self._round_start
            self._update(done, length)
            if done + 1 == length or (done + 1) % max(length // 8, 200) == 0 or self.updates == end:
                self._try(self._average)
            if progress and (done % 20 == 0 or done + 1 == length):
                progress(self.updates, int(min(self._round_start + length, end)))
            if done + 1 == length:
                self._end_round()
        self._seconds += time.process_time() - began
        return self._report()

    def _update(self, done: int, length: float) -> None:
        index = self.updates % len(self._pool)
        if index == 0:
            self._starts.fill(
                self._pool, self._rng, reach=min(K("R0", 0.5) + self.updates / 200, 1)
            )
        self._gradients(*self._arguments, index, self._tuning())
        cooling = min((1 - done / length) / 0.7 + 0.01, 1) / math.sqrt(1 + self.updates / 3000)
        self._actor_steps.step(cooling * self._caution * (self._learner.actor_gain or 0))
        self._critic_steps.step(cooling * self._caution * (self._learner.critic_gain or 0))
        self._average += (self.actor.weights - self._average) / np.float32(1 + 0.05 * done)
        self.updates += 1

    def _tuning(self) -> batch.Tuning:
        """Return this update's settings. The discount starts short-sighted and looks ever further."""
        settling, steps = self.plan.settling * self._stretch(), len(self._rollout.cost)
        apart, periods = steps // (len(self._critic.said) - 1), self.plan.settings.periods
        sight = settling * min(K("G0", 0.5) + self.updates / K("GN", 200.0), 10)
        discount = (
            1 - 1 / sight if self._learner.discount is None else self._learner.discount**periods
        )
        memory = K("TRACE", 0.5) * min(settling, 3 * steps)
        trace = (
            math.exp(-1 / memory) if self._learner.trace is None else self._learner.trace**periods
        )
        return batch.Tuning(
            discount,
            trace**apart,
            K("AGE", 1.5) * settling,
            max(0.03 * settling, 1.0),
            K("BETA", 6.0),
            K("TRUST", 24.0),
        )

    def _stretch(self) -> float:
        return 1.0

    def _try(self, weights: Singles) -> None:
        """Score an actor, and keep it if it is the best so far."""
        self._candidate.weights[:] = weights
        self._latest = score = self._trials.score()
        if K("V", 0):
            print(
                self.updates,
                f"{score.advantage(self._score) if self._score else 0:.4f} safe {np.isfinite(score.cost).mean():.3f} reached {score.reached.mean():.3f} median {np.median(score.cost):.4f}",
            )
        if self._score is None or score.advantage(self._score) > 0:
            self._score, self.best[:] = score, weights
            self._best_critic[:] = self._critic.net.weights

    def _end_round(self) -> None:
        score = self._score
        if self._latest.advantage(score) < -0.05:  # the round went astray: go back, more gently
            self.actor.weights[:], self._critic.net.weights[:] = self.best, self._best_critic
            self._caution /= 2
        self._lengthen_trials()
        if self._before is not None:
            needed = (*WORTHWHILE, math.inf)[min(self._round - 1, len(WORTHWHILE))]
            lost = (
                np.mean(np.isfinite(score.cost) & ~score.reached) > 0.1 or not score.reached.any()
            )
            self._converged = score.advantage(self._before) < needed and not (
                lost and self._round < 3
            )
            if K("V", 0):
                print("round", score.advantage(self._before), self._trials.horizon)
        self._before, self._round, self._round_start = self._score, self._round + 1, self.updates

    def _lengthen_trials(self) -> None:
        """Give trials more steps, if the plant proves slower than its linearisation said."""
        trials, score = self._trials, self._score
        if (
            np.mean(np.isfinite(score.cost) & ~score.reached) < 0.02
            or 4 * trials.horizon > MAX_HORIZON
        ):
            return
        trials.horizon *= 4
        self._candidate.weights[:] = self.best
        longer = trials.score()
        if longer.reached.mean() > score.reached.mean() + 0.01:
            self._score = longer
        else:
            trials.horizon //= 4

    def _report(self) -> Training:
        problem, score = self.graph.problem, self._score
        starts = columns(self._trials.starts)[: len(problem.scale)]
        distance = np.abs(starts).max(axis=0)
        near = score.reached[np.argsort(distance)[: len(distance) // 20]]
        hardest = None
        if not score.reached.all():
            start = starts[:, np.argmin(np.where(score.reached, np.inf, distance))]
            hardest = dict(
                zip(
                    problem.scenario.observations,
                    (problem.steady.state + problem.scale * start).tolist(),
                    strict=True,
                )
            )
        reached, crossed = float(score.reached.mean()), float(np.isinf(score.cost).mean())
        works = bool(near.mean() >= 0.75 and reached >= 0.25)
        return Training(works, self.updates, self._seconds, reached, crossed, hardest)
