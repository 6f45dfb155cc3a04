"""What all controllers of one problem share: its graph, and that graph's machine code."""

from functools import cached_property

import numpy as np

from dhpctl.dynamics.problem import Problem
from dhpctl.learning.graph import GATE, Graph
from dhpctl.learning.heads import Weights
from dhpctl.learning.plan import Local, local_design
from dhpctl.learning.policy import Conversions, Policy
from dhpctl.learning.rollouts import Routines, rollout
from dhpctl.learning.training import Trainer
from dhpctl.native.compiler import compile_routines

#: The paper's actor is a network everywhere, and LQR is the linear law everywhere.
GATES = {"vgl": GATE, "dhp": 0.0, "lqr": 1e60}


class Engine:
    """Compiles a problem for one lane, and builds policies on it."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.graph = problem, Graph(problem)
        self.method = problem.scenario.learner.method
        self.local = local_design(self.graph, problem.steady)
        self.safe, self.idle = problem.safe_action(), problem.idle_action()
        self._needed = len(Routines._fields) if self.method == "dhp" else 1  # acting only senses
        routines = [*self.graph.conversions(), *self.graph.routines(self._needed)]
        self._code = compile_routines(routines, width=1)

    @cached_property
    def trainer(self) -> Trainer:
        """The default learner, compiled when it is first wanted."""
        return Trainer(self.graph, self.local)

    def policy(self, actor: Weights) -> Policy:
        """Return a policy that acts with `actor`, once it has been aimed."""
        problem, graph, addresses = self.problem, self.graph, self._code.addresses
        routines = Routines(*[*addresses[3:], 0, 0, 0, 0][:5])
        acting = rollout(graph, routines, self.local.settings, actor, (1, 1), self.method == "dhp")
        issued = np.zeros((problem.scenario.delay + 1, graph.actions))
        return Policy(acting, Conversions(*addresses[:3]), np.zeros(len(problem.scale)), issued)

    def aim(self, policy: Policy, local: Local, gate: float) -> None:
        """Point a policy at a steady state."""
        policy.rollout.constants[:] = self.graph.constants(local.settings._replace(gate=gate))
        if self.method != "dhp":
            policy.rollout.actor.law[:] = local.gain
