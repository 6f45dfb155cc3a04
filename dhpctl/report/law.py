"""A controller's law on the model's state, apart from its filter, its guard and any delay."""

import numpy as np

from dhpctl.adaptation.pilot import LINEAR, Pilot
from dhpctl.arrays import Array
from dhpctl.control.engine import Engine
from dhpctl.control.loop import Loop
from dhpctl.dynamics.steady import Steady
from dhpctl.learning.classic import Classic, Machine
from dhpctl.learning.heads import Weights
from dhpctl.learning.network import layout
from dhpctl.learning.plan import local_design
from dhpctl.learning.policy import Policy, act
from dhpctl.native.kernels import bind
from dhpctl.native.pinning import pin


class Law:
    """Maps a state and the last action to the next action, by the code that acts on a plant."""

    def __init__(self, engine: Engine, actor: Weights, steady: Steady) -> None:
        self.steady = steady
        # With no earlier actions on their way, the policy has no delay to bridge.
        self.policy = engine.policy(actor, np.zeros((1, engine.graph.actions)))
        self.classic: Classic | None = None
        self._pinned: Policy | Machine = pin(self.policy)
        self._act = bind(act, self._pinned, True)

    @classmethod
    def of(cls, loop: Loop) -> "Law":
        """Return the law that a loop acts by now."""
        live = loop.pilot.policy.rollout
        head = live.actor
        actor = Weights(head.net.layers, head.net.weights, head.law, head.scale)
        law = cls(loop.engine, actor, loop.pilot.local.settings.steady)
        law.policy.rollout.constants[:] = live.constants
        if loop.classic and (own := loop.engine.classic(law.policy)):
            for name, values in loop.classic.lasting().items():
                own.lasting()[name][:] = values
            law.classic, law._pinned, law._act = own, own.machine, own.step
        return law

    @classmethod
    def lqr(cls, engine: Engine, steady: Steady) -> "Law":
        """Return saturated LQR, designed at `steady`."""
        graph = engine.graph
        actor = Weights.zeros(layout([graph.features, graph.actions], True), graph.states)
        law = cls(engine, actor, steady)
        Pilot(graph, law.policy, local_design(graph, steady), LINEAR)
        return law

    def step(self, state: Array, last: Array) -> Array:
        """Return an episode's next action."""
        self.policy.observation[:], self.policy.issued[0] = state, last
        self._act(self._pinned, False)
        return np.array(self.policy.issued[0])

    def first(self, state: Array, last: Array) -> Array:
        """Return an episode's first action."""
        if self.classic:
            self.classic.new_episode()
        return self.step(state, last)
