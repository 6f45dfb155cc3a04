"""The live policy, and what it is flying with: an actor, and the design at the steady state."""

from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array
from dhpctl.learning import riccati
from dhpctl.learning.graph import Graph
from dhpctl.learning.plan import Local, safest_gain
from dhpctl.learning.policy import Policy
from dhpctl.learning.training import Actor

#: A gate so wide that the linear law rules everywhere.
LINEAR = 1e60
#: A network is set aside once the gain that it was trained beside costs this many times the best.
STALE = 1.25


class Aim(NamedTuple):
    """A design, whether the live network is unfit for it, and the policy's gain and constants."""

    local: Local
    stale: bool
    interim: bool  # whether a new actor will follow if this one is stale
    gain: Array
    constants: Array
    installs: int  # how many actors had been installed when this was worked out


class Pilot:
    """Keeps a policy's constants and weights in step with the design and the actor."""

    def __init__(self, graph: Graph, policy: Policy, local: Local, gate: float) -> None:
        self._graph, self.policy, head = graph, policy, policy.rollout.actor
        steady = local.settings.steady
        self.actor = Actor(
            head.net.weights,
            head.scale,
            np.array([gate]),
            steady.parameters.copy(),
            local.gain.copy(),
        )
        self._installs, self._interim = 0, False
        self.aim(local)

    def prepared(self, local: Local, interim: bool) -> Aim:
        """Work out all that `aim` needs. A network for quite another plant does harm."""
        actor, stale, installs = self.actor, False, self._installs
        if not np.array_equal(local.settings.steady.parameters, actor.parameters):
            costs = riccati.cost_of(local.linear, np.array([actor.gain, local.gain]), 1 - 1e-6)
            old, new = np.trace(costs, axis1=1, axis2=2)
            stale = bool(not old <= STALE * new and np.isfinite(new) and local.gain.any())
        gate = LINEAR if stale else actor.gate.item()
        gain = safest_gain(self._graph, local) if stale and interim else local.gain
        constants = self._graph.constants(local.settings._replace(gate=gate))
        return Aim(local, stale, interim, gain, constants, installs)

    def aim(self, aim: Local | Aim) -> None:
        """Act about another steady state or model."""
        if isinstance(aim, Local):
            aim = self.prepared(aim, self._interim)
        elif aim.installs != self._installs:
            aim = self.prepared(aim.local, aim.interim)
        self.local, self.stale, self._interim, self.gain = aim[:4]
        self.policy.rollout.constants[:] = aim.constants
        self.policy.rollout.actor.law[:] = aim.gain

    def install(self, actor: Actor) -> None:
        """Swap in another actor, whole."""
        for live, new in zip(self.actor, actor, strict=True):
            np.copyto(live, new)  # type: ignore[arg-type]
        self._installs += 1
        self.aim(self.local)

    def copy(self) -> Actor:
        """Return the live actor, safe from later changes."""
        return Actor(*(each.copy() for each in self.actor))  # type: ignore[arg-type]
