"""One plant's control loop on a model: what happens each period, and all that it has learned."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import casadi as ca
import numpy as np

from dhpctl.adaptation.adapter import Adapter
from dhpctl.adaptation.agenda import Agenda
from dhpctl.adaptation.observer import AFTER_GAP, NEW_EPISODE, REFUSED, observe
from dhpctl.adaptation.pilot import LINEAR, Pilot
from dhpctl.adaptation.reflex import Reflex, react
from dhpctl.arrays import Array, Learned, Numbers
from dhpctl.config.schema import Scenario
from dhpctl.control.engine import Engine
from dhpctl.control.issued import Issued
from dhpctl.errors import InputError
from dhpctl.learning import policy, vgl
from dhpctl.learning.graph import GATE
from dhpctl.learning.heads import Weights
from dhpctl.learning.network import layout
from dhpctl.learning.plan import local_design
from dhpctl.learning.report import Training
from dhpctl.learning.training import Actor
from dhpctl.native.inbox import Anything, Inbox, take
from dhpctl.native.kernels import bind
from dhpctl.native.pinning import pin

Progress = Callable[[int, int], None]


def receiver(scenario: Scenario, measured: Array) -> Callable[[Numbers], None]:
    """Return what copies an observation into `measured`, or raises `InputError`."""
    inbox = pin(Inbox(measured))
    taken = bind(take, inbox, Anything())

    def receive(observation: Numbers) -> None:
        if taken(inbox, observation):
            return
        with suppress(TypeError, ValueError, OverflowError):
            if len(observation) == len(measured):
                measured[:] = observation
                return
        raise InputError(f"an observation is a number for each of: {', '.join(scenario.measured)}.")

    return receive


def not_finite(observation: Numbers) -> InputError:
    """Return the error for an observation that holds NaN or an infinity."""
    return InputError(f"the observation {observation} is not finite.")


class Loop:
    """Each period leaves an action in `issued`. `nominal` is steady on the written model.

    `readings` are the named parameters' estimates, and then the latest prediction's error.
    """

    mode = "actor"

    def __init__(self, engine: Engine, issued: Issued | None = None) -> None:
        problem, graph = engine.problem, engine.graph
        self.engine, self.problem, self.nominal = engine, problem, problem.steady
        self.issued, self._indirect = issued or Issued(problem), problem.indirect
        #: Whether the method trains on the model, and whether learning then corrects the model.
        self.trainable, self.corrects = problem.learner.trains, engine.method == "vgl"
        self.training: Training | None = None
        self.agenda = Agenda(background=problem.scenario.clock == "realtime")
        if self.corrects:
            actor = vgl.linear_actor(graph, engine.local.gain)
        else:
            actor = Weights.zeros(layout([graph.features, graph.actions], True), graph.states)
        acting = engine.policy(actor, self.issued.rows)
        self.pilot = Pilot(graph, acting, engine.local, GATE if self.corrects else LINEAR)
        self._measured, self._follows = acting.observation, np.full(1, NEW_EPISODE).data
        names = ("actor", "actor_scale", "gate", "actor_parameters", "actor_gain")
        self._learned: Learned = dict(zip(names, self.pilot.actor, strict=True))
        self._learned["lateness"] = acting.lateness
        self.classic = engine.classic(acting)
        if self.classic:
            self._learned = {"lateness": acting.lateness} | self.classic.lasting()
        self._acting = self.classic.machine if self.classic else pin(acting)
        self._act = self.classic.step if self.classic else bind(policy.act, self._acting, True)
        self.adapter: Adapter | None = None
        if engine.estimation:
            self.observer = observer = engine.estimation.observer(acting)
            self._observing, self._measured = pin(observer), observer.measured
            self._observe, self._follows = (
                bind(observe, self._observing, True),
                observer.follows.data,
            )
            self.adapter = Adapter(engine.estimation, observer, self.pilot, self.agenda)
            self._learned |= observer.lasting()
            if problem.indirect:
                self._aim()
        self.readings = self.observer.readings if self.adapter else problem.readings()
        self.readings[:-1] = self._estimates(problem.values)
        self._receive = receiver(problem.scenario, self._measured)

    @property
    def parameters(self) -> Array:
        """The model's parameters, as corrected."""
        return self._learned.get("parameters", self.problem.values)

    def actor(self) -> Callable[[Numbers], Array] | None:
        """Return `step` with no learning, and then the action, as one call if it is that simple."""
        if self._indirect or self.classic:
            return None
        reflex = pin(Reflex(Inbox(self._measured), self.pilot.policy, np.asarray(self._follows)))
        reacted, issued, action = (
            bind(react, reflex, Anything()),
            self.issued,
            self.issued.latest.copy,
        )

        def acted(observation: Numbers) -> Array:
            if not reacted(reflex, observation):
                self.step(observation, None, None, False)
            issued.fresh = False
            return action()

        return acted

    def step(
        self,
        observation: Numbers,
        target: Mapping[str, float] | None,
        applied: Array | None,
        learn: bool,
    ) -> None:
        """Issue this period's action."""
        self._receive(observation)
        correcting = learn and self.corrects
        if target is not None or applied is not None:
            if not np.isfinite(self._measured).all():
                raise not_finite(observation)
            if target is not None:
                self.retarget(target, soon=self._indirect or correcting)
            if applied is not None:
                self.issued.note(applied)
        if self._indirect or correcting:
            news, adapter = self._observe(self._observing, correcting), self.adapter
            if news == REFUSED:
                raise not_finite(observation)
            if adapter and (news or adapter.busy):
                adapter.attend(news, correcting)
        else:
            self._follows[0] = AFTER_GAP
        if not self._act(self._acting, learn):
            raise not_finite(observation)
        self.issued.fresh = False

    def join(self, agenda: Agenda) -> None:
        """Do slow work on another's agenda from now on."""
        self.agenda = agenda
        if self.adapter:
            self.adapter.agenda = agenda

    def failed(self) -> None:
        """Note that the episode ends in a failure."""
        if self.adapter:
            self.adapter.failed()

    def roll_back(self) -> bool:
        """Return to the actor before the live one, and say whether there was one."""
        return bool(self.adapter and self.adapter.roll_back())

    def interrupt(self, new_episode: bool) -> None:
        """Note that the next observation does not follow from the last."""
        self._follows[0] = max(self._follows[0], NEW_EPISODE if new_episode else AFTER_GAP)
        if self.classic and new_episode:
            self.classic.new_episode()

    def retarget(self, target: Mapping[str, float], soon: bool = False) -> None:
        """Change targets by name. With `soon`, the next periods will see to the design."""
        nominal = self.problem.retarget(self.nominal, target)
        if nominal is not self.nominal:
            self.nominal = nominal
            self.adapter.retarget(nominal) if self.adapter and soon else self._aim()

    def train(self, iterations: int | None, progress: Progress | None) -> None:
        """Train on the model as written, and use the best actor."""
        if self.classic:
            self.training = self.classic.train(iterations)
            return
        trainer, live = self.engine.trainer, self.pilot.actor
        if live.weights[0] and not trainer.learner.updates:  # a linear law has no bias
            trainer.resume(live.weights, live.scale)
        self.install(trainer.train(iterations, progress), trainer.actor())

    def install(self, training: Training, actor: Actor) -> None:
        """Use an actor that was trained on the model as written."""
        self.training = training
        self.pilot.install(actor)
        if self._indirect or self._learned["awake"][0]:
            self._aim()

    def adaptation(self) -> dict[str, object]:
        """Return what `Controller.adaptation` holds."""
        problem = self.problem
        if not (self.adapter and problem.correction):
            return {}
        counts = ("changes", "retrainings", "rollbacks")
        return {
            "corrected": bool(self._learned["awake"][0]),
            "estimates": dict(
                zip(problem.scenario.estimated, self.readings[:-1].tolist(), strict=True)
            ),
            "delay": problem.scenario.delay + int(self._learned["lateness"][0]),
            **{name: int(getattr(self.adapter.schedule, name)) for name in counts},
        }

    def fresh(self) -> "Loop":
        """Return a loop of the same problem that has learned nothing."""
        return Loop(self.engine)

    @staticmethod
    def whatever_the_limits(learned: Learned) -> Learned:
        """Return the part of what was learned that holds under other limits."""
        return {"target": learned["target"]}

    def remembered(self) -> Learned:
        """Return a copy of all that has been learned."""
        own = {name: each.copy() for name, each in self._learned.items()}
        return (
            own
            | {"target": self.nominal.target}
            | (self.adapter.remembered() if self.adapter else {})
        )

    def recall(self, learned: Learned) -> None:
        """Take on what `remembered` returned, or any part of it."""
        for name in self._learned.keys() & learned.keys():
            if (
                learned[name].shape != self._learned[name].shape
                or not np.isfinite(learned[name]).all()
            ):
                raise InputError(
                    f"its {name} has another size or is damaged. Keep the hidden layers, "
                    "and which actions have rate limits, as they were."
                )
            self._learned[name][:] = learned[name]
        if not 0 <= self._learned["lateness"][0] <= policy.MAX_DELAY:
            raise InputError("its lateness is damaged.")
        if "parameters" in learned and "theta" not in learned:
            prior = self.observer.prior
            self._learned["theta"][:] = self.parameters[-len(prior) :] / np.maximum(prior, 1e-30)
        self.readings[:-1] = self._estimates(self.parameters)
        self.nominal = self.problem.aimed_at(learned.get("target", self.nominal.target))
        self.adapter.recall(learned, self.nominal) if self.adapter else self._aim()

    def _estimates(self, parameters: Array) -> list[float]:
        if not self.problem.scenario.estimated:
            return []
        return list(ca.DM(self.problem.estimates(ca.SX(parameters))).elements())

    def _aim(self) -> None:
        if self.adapter:
            self.adapter.aim(self.nominal)
        else:
            self.pilot.aim(local_design(self.engine.graph, self.nominal))
