"""The live policy, and what it is flying with: an actor, and the design at the steady state."""

import numpy as np

from dhpctl.dynamics import riccati
from dhpctl.learning.graph import Graph
from dhpctl.learning.plan import Local
from dhpctl.learning.policy import Policy
from dhpctl.learning.training import Actor

#: A gate so wide that the linear law rules everywhere.
LINEAR = 1e60
#: A network is set aside once the gain that it was trained beside costs this many times the best.
STALE = 1.25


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
        self.aim(local)

    def aim(self, local: Local) -> None:
        """Act about another steady state or model. A network for quite another plant does harm."""
        self.local, self.stale = local, False
        if not np.array_equal(local.settings.steady.parameters, self.actor.parameters):
            costs = riccati.cost_of(local.linear, np.array([self.actor.gain, local.gain]), 1 - 1e-6)
            old, new = np.trace(costs, axis1=1, axis2=2)
            self.stale = bool(not old <= STALE * new and np.isfinite(new) and local.gain.any())
        gate = LINEAR if self.stale and self.actor.gate else self.actor.gate.item()
        self.policy.rollout.constants[:] = self._graph.constants(local.settings._replace(gate=gate))
        if gate:
            self.policy.rollout.actor.law[:] = local.gain

    def install(self, actor: Actor) -> None:
        """Swap in another actor, whole."""
        for live, new in zip(self.actor, actor, strict=True):
            np.copyto(live, new)  # type: ignore[arg-type]
        self.aim(self.local)

    def copy(self) -> Actor:
        """Return the live actor, safe from later changes."""
        return Actor(*(each.copy() for each in self.actor))  # type: ignore[arg-type]
