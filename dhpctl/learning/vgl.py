"""The default learner: mini-batch VGL(λ) on rollouts of the model, one update at a time."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dhpctl.arrays import Array, Learned, Singles
from dhpctl.learning import batch
from dhpctl.learning.batch import Share
from dhpctl.learning.graph import LANES, Graph
from dhpctl.learning.heads import Weights
from dhpctl.learning.network import layout, matrices
from dhpctl.learning.optimiser import Optimiser
from dhpctl.learning.plan import Plan
from dhpctl.learning.potential import potential
from dhpctl.learning.rollouts import Rollout, Routines, rollout
from dhpctl.learning.trials import Starts
from dhpctl.native import packs
from dhpctl.native.kernels import bind
from dhpctl.native.packs import tape
from dhpctl.native.pinning import pin
from dhpctl.native.threads import together

#: The critic is consulted at about this many steps of each window; its neighbours would add little.
SAMPLES = 16
#: Starts are drawn for this many updates at a time.
POOL = 32
#: The spread of a hidden unit's input at the start. Sharp units suit switching control laws.
SHARPNESS = 2.5


def linear_actor(graph: Graph, gain: Array, scale: Array | Singles | None = None) -> Weights:
    """Return the default actor, set to the linear law `gain`, with its hidden units unused."""
    actor = Weights.zeros(
        _layers(graph, graph.problem.learner.actor_hidden, graph.actions), graph.states
    )
    actor.scale[:] = 1 if scale is None else scale
    _set_shortcut(graph, matrices(actor.layers, actor.weights)[-1], gain / actor.scale[:, None])
    return actor


def _layers(graph: Graph, hidden: list[int] | None, outputs: int) -> NDArray[np.int64]:
    return layout([graph.features, *(hidden or []), outputs], shortcuts=True)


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
        typical = np.linalg.norm(plan.gentle_gain, axis=1) / math.sqrt(3)
        self.actor = linear_actor(graph, plan.gentle_gain, np.sqrt(np.maximum(typical, 1)))
        self.actor.law[:] = plan.gain
        window = max(min(max(plan.settling, 32), 64), min(plan.settling // 4, 256))
        self._window = window - window % (2 * SAMPLES if window > 64 else SAMPLES)
        self._apart = max(self._window // SAMPLES, 4)
        self._shares = shares = [self._share(None)]
        self.critic = shares[0].critic
        shares += [self._share(self.critic.net.weights) for _ in range(1, LANES // graph.width)]
        nets = [
            [each.lanes.actor.net for each in shares],
            [each.critic.net for each in shares],
        ]
        for net, *_ in nets:
            for hidden in matrices(net.layers, net.weights)[:-1]:
                hidden[:] = rng.normal(0, SHARPNESS / math.sqrt(hidden.shape[1]), hidden.shape)
        gains = self._settings.actor_gain, self._settings.critic_gain
        self._optimisers = [
            Optimiser(each, gain or 0) for each, gain in zip(nets, gains, strict=True)
        ]
        self._steps = [each.step for each in self._optimisers[::-1]]  # the longer starts first
        self.starts, self._pool = (
            Starts(graph, plan.settings.steady),
            tape(POOL, graph.states, LANES),
        )
        pinned = list(map(pin, shares))
        gradients = bind(batch.gradients, pinned[0], 0, *self._tuning())
        self._batches = [partial(gradients, each) for each in pinned]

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
        kept = {"actor": self.actor.weights, "critic": self.critic.net.weights}
        kept |= {name: np.concatenate(self._lanes(name), axis=2) for name in self._shares[0].kept()}
        for role, optimiser in zip(("actor", "critic"), self._optimisers, strict=True):
            kept |= {f"{role}_{name}": each for name, each in optimiser.lasting.items()}
        return dict(kept)

    def go_on_from(self, updates: int, settling: int, kept: Learned) -> None:
        """Count as if this many updates had been done, and take the lanes from `kept`."""
        for name in self._shares[0].kept():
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
        shared = len(self._shares) > 1
        together(self._batches, (index, *tuning), shared)
        together(self._steps, (pace,), shared)
        self.updates += 1

    def _lanes(self, name: str) -> list[Singles]:
        return [packs.lanes(each.kept()[name]) for each in self._shares]

    def _deal(self, name: str, whole: Singles) -> None:
        for own, part in zip(
            self._lanes(name), np.split(whole, len(self._shares), axis=2), strict=True
        ):
            own[:] = part

    def _share(self, weights: Singles | None) -> Share:
        """Return lanes for the critic that has these `weights`, or for a new one."""
        graph, plan, lanes = self._graph, self._plan, self.rollout(self.actor, self._window)
        sizes, axes = np.linalg.eigh(plan.gentle_value)
        metric = axes / (2 * np.sqrt(np.maximum(sizes, 0) + 0.1)) @ axes.T
        layers = _layers(graph, self._settings.critic_hidden, graph.states)
        critic = potential(
            layers, weights, 2 * plan.value, metric, lanes, self._window // self._apart
        )
        root = (axes * np.sqrt(np.maximum(sizes, 1e-3))).T
        _set_shortcut(graph, matrices(layers, critic.net.weights)[-1], root)
        return Share(lanes, critic, tape(POOL, graph.states, graph.width), tape(1, 1, graph.width))

    def _tuning(self) -> batch.Tuning:
        """Return this update's settings. The discount looks ever further ahead."""
        given, periods = self._settings, self._plan.settings.periods
        sight = self.settling * min(0.5 + self.updates / 200, 10)
        discount = 1 - 1 / sight if given.discount is None else given.discount**periods
        memory = min(self.settling, 3 * self._window) / 2
        trace = math.exp(-1 / memory) if given.trace is None else given.trace**periods
        return batch.Tuning(
            discount, trace**self._apart, 1.5 * self.settling, max(0.03 * self.settling, 1.0)
        )
