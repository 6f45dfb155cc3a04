"""The default learner: mini-batch VGL(λ) on rollouts of the model, one update at a time."""

import math

import numpy as np
from numpy.typing import NDArray

from dhpctl.arrays import Array, Learned, Singles
from dhpctl.learning import batch
from dhpctl.learning.graph import LANES, Graph
from dhpctl.learning.heads import Weights
from dhpctl.learning.network import layout, matrices
from dhpctl.learning.optimiser import Optimiser
from dhpctl.learning.plan import Plan
from dhpctl.learning.potential import Potential, potential
from dhpctl.learning.rollouts import Rollout, Routines, rollout
from dhpctl.learning.trials import Starts
from dhpctl.native import packs
from dhpctl.native.kernels import bind
from dhpctl.native.packs import tape
from dhpctl.native.pinning import pin

#: The critic is consulted at about this many steps of each window; its neighbours would add little.
SAMPLES = 16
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
        lanes = self.rollout(self.actor, self._window)
        self.critic = self._critic(lanes)
        for net in (lanes.actor.net, self.critic.net):
            for hidden in matrices(net.layers, net.weights)[:-1]:
                hidden[:] = rng.normal(0, SHARPNESS / math.sqrt(hidden.shape[1]), hidden.shape)
        self._optimisers = Optimiser(lanes.actor.net), Optimiser(self.critic.net)
        self.starts = Starts(graph, plan.settings.steady)
        self._pool = tape(32, graph.states, LANES)
        self._tapes = {"pool": self._pool, "age": tape(1, 1, LANES)}
        self._tapes |= {"state": lanes.state[-1:], "sensed": lanes.sensed[-1:]}
        self._arguments = pin(lanes), pin(self.critic), self._pool, self._tapes["age"]
        self._gradients = bind(batch.gradients, *self._arguments, 0, self._tuning())

    def rollout(self, actor: Weights, steps: int) -> Rollout:
        """Return lanes in which `actor` drives the model, at the training step."""
        routines = Routines(*self._graph.wide_code.addresses)
        lanes = rollout(self._graph, routines, self._plan.settings, actor, (steps, LANES))
        lanes.steady_costate[:] = self._plan.steady_costate
        return lanes._replace(constants=self._constants)

    def lasting(self) -> Learned:
        """Return the live arrays that one update leaves for the next."""
        kept = {"actor": self.actor.weights, "critic": self.critic.net.weights}
        kept |= {name: packs.lanes(each) for name, each in self._tapes.items()}
        for role, optimiser in zip(("actor", "critic"), self._optimisers, strict=True):
            kept |= {f"{role}_{name}": each for name, each in optimiser.lasting.items()}
        return dict(kept)

    def go_on_from(self, updates: int, settling: int) -> None:
        """Count as if this many updates had been done."""
        self.updates, self.settling = updates, settling
        for optimiser in self._optimisers:
            optimiser.go_on_from(updates)

    def set_gate(self, radius: float) -> None:
        """Change how far from the steady state the linear laws rule."""
        self._constants[:] = self._graph.constants(self._plan.settings._replace(gate=radius))

    def update(self, pace: float) -> None:
        """Update both networks once, at `pace` times their gains."""
        index = self.updates % len(self._pool)
        if index == 0:
            self.starts.fill(self._pool, self._rng, reach=min(0.5 + self.updates / 200, 1))
        self._gradients(*self._arguments, index, self._tuning())
        gains = self._settings.actor_gain, self._settings.critic_gain
        for optimiser, gain in zip(self._optimisers, gains, strict=True):
            optimiser.step(pace * (gain or 0))
        self.updates += 1

    def _critic(self, lanes: Rollout) -> Potential:
        graph, plan = self._graph, self._plan
        sizes, axes = np.linalg.eigh(plan.gentle_value)
        metric = axes / (2 * np.sqrt(np.maximum(sizes, 0) + 0.1)) @ axes.T
        layers = _layers(graph, self._settings.critic_hidden, graph.states)
        critic = potential(layers, 2 * plan.value, metric, lanes, self._window // self._apart)
        root = (axes * np.sqrt(np.maximum(sizes, 1e-3))).T
        _set_shortcut(graph, matrices(layers, critic.net.weights)[-1], root)
        return critic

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
