"""The default learner: mini-batch VGL(λ) on rollouts of the model, one update at a time."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dhpctl.arrays import Array, Learned, Singles
from dhpctl.learning import batch
from dhpctl.learning.batch import Room, Share
from dhpctl.learning.graph import LANES, Graph
from dhpctl.learning.heads import Weights
from dhpctl.learning.network import layout, matrices
from dhpctl.learning.optimiser import Optimiser
from dhpctl.learning.plan import Plan
from dhpctl.learning.potential import potential
from dhpctl.learning.rollouts import Rollout, Routines, rollout
from dhpctl.learning.trials import Starts
from dhpctl.native import packs
from dhpctl.native.dense import spacious
from dhpctl.native.kernels import bind
from dhpctl.native.packs import tape
from dhpctl.native.pinning import pin
from dhpctl.native.threads import has_two_cores, together

#: The critic is consulted at about this many steps of each window; its neighbours would add little.
SAMPLES = 16
#: Lessons are added up after this many samples. More would not stay in the processor's cache.
HELD = 8
#: Starts are drawn for this many updates at a time.
POOL = 32
#: The spread of a hidden unit's input at the start. Sharp units suit switching control laws.
SHARPNESS = 2.5
#: What a `Share` leaves for the next update.
_KEPT = ("pool", "age", "state")


def linear_actor(graph: Graph, gain: Array, scale: Array | Singles | None = None) -> Weights:
    """Return the default actor, set to the linear law `gain`, with its hidden units unused."""
    actor = Weights.zeros(layers_of(graph)["actor"], graph.states)
    actor.scale[:] = 1 if scale is None else scale
    _set_shortcut(graph, matrices(actor.layers, actor.weights)[-1], gain / actor.scale[:, None])
    return actor


def layers_of(graph: Graph) -> dict[str, NDArray[np.int64]]:
    """Return the layers of the actor and of the critic."""
    given = graph.problem.learner
    return {
        "actor": layout([graph.features, *(given.actor_hidden or []), graph.actions], True),
        "critic": layout([graph.features, *(given.critic_hidden or []), graph.states], True),
    }


def _set_shortcut(graph: Graph, output_layer: Singles, matrix: Array) -> None:
    output_layer[:, 1 : 1 + graph.states] = matrix / graph.feature_slopes


class Vgl:
    """An actor and a critic that start from the plan's gentle design, and lanes to train them on.

    `settling` is the plant's time scale in steps, from which the discount, the trace and a
    lane's lifetime follow.
    """

    def __init__(self, graph: Graph, plan: Plan, rng: np.random.Generator) -> None:
        self._graph, self._plan, self._rng = graph, plan, rng
        self._settings = graph.problem.learner
        self._constants = graph.constants(plan.settings)
        self.settling, self.updates = plan.settling, 0
        self.actor = linear_actor(graph, plan.gentle_gain, plan.actor_scale)
        self.actor.law[:] = plan.gain
        window = max(min(max(plan.settling, 32), 64), min(plan.settling // 4, 256))
        self._window = window - window % (2 * SAMPLES if window > 64 else SAMPLES)
        self._apart = max(self._window // SAMPLES, 4)
        rooms = [self._room(None)]
        self.critic = rooms[0].critic
        rooms += [self._room(self.critic.net.weights) for _ in range(1, LANES // graph.width)]
        self._shares = shares = [self._share() for _ in rooms]
        nets = rooms[0].lanes.actor.net, self.critic.net
        for net in nets:
            for hidden in matrices(net.layers, net.weights)[:-1]:
                hidden[:] = rng.normal(0, SHARPNESS / math.sqrt(hidden.shape[1]), hidden.shape)
        gains = self._settings.actor_gain, self._settings.critic_gain
        self._optimisers = [
            Optimiser(nets[0], [each.actor_gradient for each in shares], gains[0] or 0),
            Optimiser(nets[1], [each.critic_gradient for each in shares], gains[1] or 0),
        ]
        self._steps = [each.step for each in self._optimisers[::-1]]  # the longer starts first
        self.starts, self._pool = (
            Starts(graph, plan.settings.steady),
            tape(POOL, graph.states, LANES),
        )
        pairs = list(zip(map(pin, rooms), map(pin, shares), strict=True))
        gradients = bind(batch.gradients, *pairs[0], 0, *self._tuning())
        self._at_once = [partial(gradients, *pair) for pair in pairs]
        # On one core the shares take turns in one room, which then stays in its cache.
        self._in_turn = [partial(gradients, pairs[0][0], share) for _, share in pairs]

    def rollout(self, actor: Weights, steps: int) -> Rollout:
        """Return lanes in which `actor` drives the model, at the training step."""
        routines = Routines(*self._graph.wide_code(self._plan.settings.steady.parameters).addresses)
        lanes = rollout(
            self._graph, routines, self._plan.settings, actor, (steps, self._graph.width)
        )
        lanes.steady_costate[:] = self._plan.steady_costate
        return lanes._replace(constants=self._constants)

    def lasting(self) -> Learned:
        """Return what one update leaves for the next: live arrays, and copies of the lanes."""
        actor = self.actor
        kept = {"actor": actor.weights, "scale": actor.scale, "critic": self.critic.net.weights}
        kept |= {name: np.concatenate(self._lanes(name), axis=2) for name in _KEPT}
        for role, optimiser in zip(("actor", "critic"), self._optimisers, strict=True):
            kept |= {f"{role}_{name}": each for name, each in optimiser.lasting.items()}
        return dict(kept)

    def go_on_from(self, updates: int, settling: int, kept: Learned) -> None:
        """Count as if this many updates had been done, and take the lanes from `kept`."""
        for name in _KEPT:
            self._deal(name, kept[name])
        self.updates, self.settling = updates, settling
        for optimiser in self._optimisers:
            optimiser.go_on_from(updates)

    def set_gate(self, radius: float) -> None:
        """Change how far from the steady state the linear laws rule."""
        self._constants[:] = self._graph.constants(self._plan.settings._replace(gate=radius))

    def update(self, pace: float) -> None:
        """Update both networks once, at `pace` times their gains."""
        index, tuning = self.updates % POOL, self._tuning()
        if index == 0:
            self.starts.fill(self._pool, self._rng)
            self._deal("pool", packs.lanes(self._pool))
        at_once = len(self._shares) > 1 and has_two_cores()
        together(self._at_once if at_once else self._in_turn, (index, *tuning), at_once)
        together(self._steps, (pace,), at_once)
        self.updates += 1

    def _lanes(self, name: str) -> list[Singles]:
        return [packs.lanes(getattr(each, name)) for each in self._shares]

    def _deal(self, name: str, whole: Singles) -> None:
        for own, part in zip(
            self._lanes(name), np.split(whole, len(self._shares), axis=2), strict=True
        ):
            own[:] = part

    def _share(self) -> Share:
        states, width = self._graph.states, self._graph.width
        return Share(
            pool=tape(POOL, states, width),
            age=tape(1, 1, width),
            state=tape(1, states, width),
            actor_gradient=spacious(len(self.actor.weights)),
            critic_gradient=spacious(len(self.critic.net.weights)),
        )

    def _room(self, weights: Singles | None) -> Room:
        """Return room for the critic that has these `weights`, or for a new one."""
        graph, plan, lanes = self._graph, self._plan, self.rollout(self.actor, self._window)
        sizes, axes = np.linalg.eigh(plan.gentle_value)
        metric = axes / (2 * np.sqrt(np.maximum(sizes, 0) + 0.1)) @ axes.T
        layers = layers_of(graph)["critic"]
        critic = potential(layers, weights, 2 * plan.value, metric, lanes, HELD)
        root = (axes * np.sqrt(np.maximum(sizes, 1e-3))).T
        _set_shortcut(graph, matrices(layers, critic.net.weights)[-1], root)
        return Room(lanes, critic, self._apart)

    def _tuning(self) -> batch.Tuning:
        """Return this update's settings. The discount looks ever further ahead.

        The steps that teach the actor take turns. Were they always the same, it could not see an
        action that swings to and fro between them, nor most of a quick start.
        """
        given, periods = self._settings, self._plan.settings.periods
        sight = self.settling * min(0.5 + self.updates / 200, 10)
        discount = 1 - 1 / sight if given.discount is None else given.discount**periods
        memory = min(self.settling, 3 * self._window) / 2
        trace = math.exp(-1 / memory) if given.trace is None else given.trace**periods
        lifetime, failure = 1.5 * self.settling, max(0.03 * self.settling, 1.0)
        phase = self.updates % (self._apart // 2)
        return batch.Tuning(discount, trace**self._apart, lifetime, failure, phase)
