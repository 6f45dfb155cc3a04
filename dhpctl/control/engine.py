"""What all controllers of one problem share: its graph, and that graph's machine code."""

from functools import cached_property

import numpy as np

from dhpctl.adaptation.estimation import Estimation
from dhpctl.arrays import Array, Learned
from dhpctl.dynamics.problem import Problem
from dhpctl.learning.classic import Classic
from dhpctl.learning.graph import Graph
from dhpctl.learning.heads import Weights
from dhpctl.learning.plan import local_design
from dhpctl.learning.policy import Conversions, Policy
from dhpctl.learning.rollouts import Routines, rollout
from dhpctl.learning.rules import Rules
from dhpctl.learning.training import Trainer
from dhpctl.native.compiler import compile_routines
from dhpctl.native.threads import one_blas_thread


class Engine:
    """Compiles a problem for one lane, and builds policies on it."""

    @one_blas_thread()
    def __init__(self, problem: Problem) -> None:
        self.problem, self.graph = problem, Graph(problem)
        self.method = problem.learner.method
        self.local = local_design(self.graph, problem.steady)
        problem.safe_action()  # refuses a scenario that lacks one, before anything is compiled
        self.paused: Learned = {}  # a checkpoint's trainer, until it is wanted
        self._rules = Rules(self.graph) if problem.learner.classic else None
        routines = [*self.graph.conversions(), *self.graph.routines(1)]  # acting only senses
        self._code = compile_routines(routines, width=1)
        self._rules_code = (
            compile_routines(self._rules.routines(), 1, True) if self._rules else None
        )
        self.estimation = (
            Estimation(self.graph) if problem.indirect or self.method == "vgl" else None
        )

    @cached_property
    def trainer(self) -> Trainer:
        """The default learner, compiled when it is first wanted."""
        trainer = Trainer(self.graph, self.local)
        if self.paused:
            trainer.recall(self.paused)
        return trainer

    def trainer_state(self) -> Learned:
        """Return what training would go on from."""
        return self.trainer.remembered() if "trainer" in vars(self) else self.paused

    def policy(self, actor: Weights, issued: Array) -> Policy:
        """Return a policy that acts with `actor`."""
        problem, graph, addresses = self.problem, self.graph, self._code.addresses
        routines = Routines(addresses[len(Conversions._fields)])
        acting = rollout(graph, routines, self.local.settings, actor, (1, 1))
        conversions = Conversions(*addresses[: len(Conversions._fields)])
        return Policy(acting, conversions, np.zeros(len(problem.states)), issued, np.array([0]))

    def classic(self, policy: Policy) -> Classic | None:
        """Return one of the papers' learners, if that is the method, to act in `policy`'s place."""
        if self._rules and self._rules_code:
            return Classic(self.problem, policy, self._rules.sizes, self._rules_code)
        return None
