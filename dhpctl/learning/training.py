"""Training to convergence, keeping the best actor.

Training goes in rounds, each three times as long as the one before, and each cooling its pace to
nothing. A running average of the actor is tried on the model as it goes. Nothing here depends on
the clock, so one seed always gives one actor.
"""

import json
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array, Learned, Singles, section, unpacked
from dhpctl.learning.graph import Graph
from dhpctl.learning.network import matrices
from dhpctl.learning.plan import Local, make_plan
from dhpctl.learning.report import Training
from dhpctl.learning.trials import Score, Trials
from dhpctl.learning.vgl import Vgl, linear_actor
from dhpctl.native.threads import one_blas_thread

ROUNDS = (400, 1200, 3600, 10_800, 32_400)
#: Another round follows the second, third and fourth only if that one saved this share of the cost.
WORTHWHILE = (0.001, 0.01, 0.03)
#: `Starts.one_in`, where the ranges are too wide for the plant.
INWARD = 1.15


class Actor(NamedTuple):
    """A trained network, and the parameters and the Riccati gain of the model that it was for."""

    weights: Singles
    scale: Singles
    gate: Array
    parameters: Array
    gain: Array


class Trainer:
    """Trains an actor for one problem. `best` holds the weights of the best so far.

    `failure` is what a start counts for when only one of two actors keeps it safe. A round's
    last actor is kept unless it costs more than the best by the share `favour`. `lost` is the
    share of starts that may cross a limit before `train_briefly` draws them nearer.
    """

    @one_blas_thread()
    def __init__(
        self,
        graph: Graph,
        local: Local,
        failure: float = 2.0,
        favour: float = 0.0,
        lost: float = 1.0,
    ) -> None:
        self._failure, self._favour, self._lost = failure, favour, lost
        self._rng = rng = np.random.default_rng(graph.problem.scenario.seed)
        self._graph, self._local, self.plan = graph, local, make_plan(graph, local)
        self.learner = learner = Vgl(graph, self.plan, rng)
        candidate = learner.actor._replace(weights=learner.actor.weights.copy())
        self._trials = Trials(learner.rollout(candidate, 1), learner.starts, self.plan, rng)
        self.best = linear_actor(graph, self.plan.gain, learner.actor.scale).weights
        self.gate = self._trials.safe_radius(self.best)
        learner.set_gate(self.gate)
        self._average = learner.actor.weights.copy()
        self._best_critic = learner.critic.net.weights.copy()
        self._score: Score | None = None  # of `best`
        self._linear: Score | None = None
        self._curve: list[list[float]] = []
        self._before: Score | None = None  # of the best when this round began
        self._round, self._round_start, self._caution = 0, 0, 1.0
        self._seconds, self._converged = 0.0, False

    def rescaled(self, weights: Singles, scale: Singles) -> Singles:
        """Return an actor's weights for this trainer's output scale, so that it acts the same."""
        actor, weights = self.learner.actor, weights.copy()
        matrices(actor.layers, weights)[-1][:] *= (scale / actor.scale)[:, None]
        return weights

    def advantage_over(self, weights: Singles, scale: Singles) -> float:
        """Return about the share of cost that the best actor saves over another, on the model."""
        return self._best_score().advantage(self._trials.score(self.rescaled(weights, scale)))

    def resume(self, weights: Singles, scale: Singles) -> None:
        """Start from a saved actor, which later ones must beat."""
        weights = self.rescaled(weights, scale)
        self.learner.actor.weights[:] = self._average[:] = self.best[:] = weights
        self._trials.use_all_starts()

    def remembered(self) -> Learned:
        """Return a copy of all that training goes on from: networks, optimisers, random state."""
        learner, kept = self.learner, {name: each.copy() for name, each in self._lasting().items()}
        counts = [learner.updates, learner.settling, self._trials.horizon]
        counts += [self._round, self._round_start, self._converged]
        kept |= {"counts": np.array(counts), "sizes": np.array([self._caution, self._seconds])}
        kept["random"] = np.array(json.dumps(self._rng.bit_generator.state))
        return kept | section("before", self._before) if learner.updates else {}

    def recall(self, kept: Learned) -> None:
        """Go on from what `remembered` returned, unless that was for other networks."""
        lasting = self._lasting()
        if any(each.shape != np.shape(kept.get(name, ())) for name, each in lasting.items()):
            return
        for name, each in lasting.items():
            each[:] = kept[name]
        updates, settling, self._trials.horizon, *rounds = kept["counts"].tolist()
        self.learner.go_on_from(updates, settling, kept)
        self._round, self._round_start, self._converged = rounds
        self._caution, self._seconds = kept["sizes"].tolist()
        self._rng.bit_generator.state = json.loads(kept["random"].item())
        self._before = unpacked(Score, "before", kept)
        if self._round:
            self._trials.use_all_starts()

    def _lasting(self) -> Learned:
        own = {"best": self.best, "average": self._average, "best_critic": self._best_critic}
        return self.learner.lasting() | own

    @one_blas_thread()
    def train(
        self, iterations: int | None, progress: Callable[[int, int], None] | None
    ) -> Training:
        """Do `iterations` more updates, or with None go on while rounds are worthwhile."""
        began, learner = time.process_time(), self.learner
        most = self._graph.problem.learner.max_updates or sum(ROUNDS)
        end = most if iterations is None else learner.updates + iterations
        while learner.updates < end and not (iterations is None and self._converged):
            length = ROUNDS[min(self._round, len(ROUNDS) - 1)]
            if self._round_start < most:
                length = min(length, most - self._round_start)
            done = learner.updates - self._round_start + 1
            learner.update(self._pace(done / length))
            self._average += (learner.actor.weights - self._average) / np.float32(
                0.95 + 0.05 * done
            )
            if progress and (done % 20 == 0 or done == length):
                progress(learner.updates, min(self._round_start + length, end))
            if done == length:
                self._end_round()
            elif done % max(length // 8, 200) == 0 or learner.updates == end:
                self._try_average()
        self._seconds += time.process_time() - began
        report = self._trials.report(self._best_score(), learner.updates, self._seconds)
        return report._replace(curve=list(self._curve))

    def train_briefly(self, progress: Callable[[int, int], None]) -> Training:
        """Train for as long as a running plant can be kept waiting.

        If too many starts cross a limit after the first round, most are drawn nearer the target
        from then on. Hopeless ones would leave the actor rough everywhere.
        """
        most = self._graph.problem.learner.max_updates or sum(ROUNDS)
        training = self.train(min(ROUNDS[0], most), progress)
        if training.crossed > self._lost:
            self.learner.starts.one_in = INWARD
        if training.reached > 0:  # otherwise the model is too wild to spend more on
            training = self.train(min(ROUNDS[1], most - training.updates), progress)
        if training.works and training.reached + training.crossed < 0.9:
            training = self.train(min(ROUNDS[2], most - training.updates), progress)
        return training

    def actor(self) -> Actor:
        """Return the best actor so far."""
        local, scale = self._local, self.learner.actor.scale
        parameters = local.settings.steady.parameters
        return Actor(self.best, scale, np.array([self.gate]), parameters, local.gain)

    def _pace(self, through: float) -> float:
        """Return the share of the gains to use: a short sprint at first, then cooling rounds."""
        updates = self.learner.updates
        sprint = 1 + 3 * math.exp(-updates / 25)
        return (
            self._caution
            * sprint
            * min((1 - through) / 0.7 + 0.01, 1)
            / math.sqrt(1 + updates / 3000)
        )

    def _best_score(self) -> Score:
        if self._score is None:
            self._score = self._trials.score(self.best)
            self._linear = self._linear or self._score
        return self._score

    def _try_average(self, favour: float = 0.0) -> float:
        """Keep the averaged actor if it is the best so far, and return its advantage."""
        score = self._trials.score(self._average)
        advantage = score.advantage(self._best_score(), self._failure)
        self._plot(score)
        if advantage > -favour:
            self._score, self.best[:] = score, self._average
            self._best_critic[:] = self.learner.critic.net.weights
        return advantage

    def _plot(self, score: Score) -> None:
        """Add an actor to the learning curve, by the starts that every actor is tried from."""
        linear = self._linear or score
        if not self._curve:
            self._curve.append([0, 0.0, float(linear.reached.mean())])
        few = Score(score.cost[: len(linear.cost)], score.reached[: len(linear.cost)])
        self._curve.append(
            [self.learner.updates, few.advantage(linear, 0), float(few.reached.mean())]
        )

    def _end_round(self) -> None:
        learner = self.learner
        if self._round == 0:
            self._trials.use_all_starts()
            self._score = None
        astray = self._try_average(self._favour) < -0.1 and self._round > 0
        if astray:  # go back, more gently
            learner.actor.weights[:], learner.critic.net.weights[:] = self.best, self._best_critic
            self._caution /= 2
        score = self._best_score()
        if self._before is not None:
            needed = (*WORTHWHILE, math.inf)[min(self._round - 1, len(WORTHWHILE))]
            unfinished = astray or score.stuck() > 0.1 or not score.reached.any()
            saved = score.advantage(self._before, failure=0.25)
            self._converged = saved < needed and not (unfinished and self._round < 3)
        if longer := self._trials.lengthen(self.best, score):
            self._score, learner.settling = longer, 2 * learner.settling
        self._before, self._round, self._round_start = self._score, self._round + 1, learner.updates
