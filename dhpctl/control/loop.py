"""One plant's control loop: what happens each period, and everything that it has learned."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dhpctl.adaptation.adapter import Adapter
from dhpctl.adaptation.observer import AFTER_GAP, NEW_EPISODE, REFUSED, observe
from dhpctl.adaptation.pilot import LINEAR, Pilot
from dhpctl.arrays import Array, Numbers
from dhpctl.control.checkpoint import Learned
from dhpctl.control.engine import Engine
from dhpctl.errors import InputError
from dhpctl.learning import dhp, policy, vgl
from dhpctl.learning.graph import GATE
from dhpctl.learning.heads import Weights
from dhpctl.learning.network import layout
from dhpctl.learning.plan import local_design
from dhpctl.native.kernels import bind
from dhpctl.native.pinning import pin

#: The paper's actor is a network everywhere, and LQR is the linear law everywhere.
GATES = {"vgl": GATE, "dhp": 0.0, "lqr": LINEAR}


class Loop:
    """Observations and actions are in the scenario's order and units."""

    def __init__(self, engine: Engine) -> None:
        problem, graph = engine.problem, engine.graph
        self._engine, self._nominal = engine, problem.steady
        self._indirect = problem.indirect
        self.scenario = scenario = problem.scenario
        #: Whether `step` learns.
        self.adapt = scenario.adapt
        #: Whether the actor is trained on the model, which `step` then also corrects.
        self.trainable = engine.method == "vgl"
        if engine.method == "dhp":
            actor, critic = dhp.random_weights(graph, problem.learner, scenario.seed)
        elif engine.method == "vgl":
            actor = vgl.linear_actor(graph, engine.local.gain)
        else:
            actor = Weights.zeros(layout([graph.features, graph.actions], True), graph.states)
        acting = engine.policy(actor)
        self._pilot = Pilot(graph, acting, engine.local, GATES[engine.method])
        self._issued, self._measured = acting.issued, acting.observation
        self._action: Array = self._issued[-1]
        names = ("actor", "actor_scale", "gate", "actor_parameters", "actor_gain")
        self._learned: Learned = dict(zip(names, self._pilot.actor, strict=True))
        self._acting = self._stepping = pin(acting)
        self._act = self._step = bind(policy.act, self._acting)
        if engine.method == "dhp":
            learning = dhp.learning(acting, critic, problem.learner)
            self._learned |= {"critic": critic.weights, "periods": learning.periods}
            self._learned["next_critic"] = learning.next_critic.net.weights
            self._stepping = pin(learning)  # type: ignore[assignment]
            self._step = bind(dhp.act_and_learn, self._stepping)
        self._adapter: Adapter | None = None
        self._follows = np.zeros(1, dtype=np.int64)
        if engine.estimation:
            observer = engine.estimation.observer(acting)
            self._observing, self._measured = pin(observer), observer.measured
            self._observe = bind(observe, self._observing, True)
            self._follows = observer.follows
            self._adapter = Adapter(
                engine.estimation, observer, self._pilot, scenario.clock == "realtime"
            )
            self._learned |= {"parameters": observer.parameters, "awake": observer.awake}
            self._learned |= {
                "theta": observer.filter.theta,
                "covariance": observer.filter.covariance,
            }
            self._learned |= {
                "noise": observer.filter.monitor.channels,
                "watched": observer.filter.monitor.periods,
            }
            if problem.indirect:
                self._aim()
        self.reset()

    def act(self, observation: Numbers) -> Array:
        """Return the action for this period, and learn nothing."""
        self._receive(observation)
        if self._indirect:
            self._estimate(observation, learn=False)
        else:
            self._follows[0] = AFTER_GAP
        if not self._act(self._acting):
            raise self._not_finite(observation)
        self._fresh = False
        return self._action.copy()

    def step(
        self,
        observation: Numbers,
        target: Mapping[str, float] | None = None,
        applied: Numbers | None = None,
        end: str | None = None,
    ) -> Array:
        """Return the action for this period, and learn from what the plant did.

        `target` changes targets by name, from now on. `applied` is what the actuator did over
        the last period, if that was not the scheduled action. An `end`, "failed" or "timeout",
        makes the next observation begin a new episode.
        """
        self._receive(observation)
        if target is not None:
            self.retarget(target)
        if applied is not None:
            self._note(applied)
        if self._indirect or (self.adapt and self.trainable):
            self._estimate(observation, learn=self.adapt and self.trainable)
        if not (self._step(self._stepping) if self.adapt else self._act(self._acting)):
            raise self._not_finite(observation)
        self._fresh = False
        action = self._action.copy()
        if end:
            if end == "failed" and self._adapter and self.adapt:
                self._adapter.failed()
            self.reset()
        return action

    def reply(self, *state: Any) -> list[float]:
        """Return `step`'s action as a list, which is what a plant is sent."""
        return self.step(*state).tolist()  # type: ignore[no-any-return]

    def reset(self) -> None:
        """Begin a new episode, from the safe action."""
        self._issued[:] = self._engine.idle
        self._follows[0], self._fresh = NEW_EPISODE, True

    def skip(self, periods: int) -> None:
        """Allow for periods with no observation, in which the plant held the last action."""
        count = len(self._issued)
        self._issued[:] = self._issued[
            np.minimum(np.arange(count) + min(periods, count), count - 1)
        ]
        self._follows[0] = max(self._follows[0], AFTER_GAP)

    def retarget(self, target: Mapping[str, float]) -> None:
        """Change targets by name. Raises `InputError`, changing nothing, if they cannot be held."""
        if not isinstance(target, Mapping):
            raise InputError("`target` maps observations' names to values.")
        nominal = self._engine.problem.retarget(self._nominal, target)
        if nominal is not self._nominal:
            self._nominal = nominal
            self._aim()

    def _aim(self) -> None:
        if self._adapter:
            self._adapter.aim(self._nominal)
        else:
            self._pilot.aim(local_design(self._engine.graph, self._nominal))

    def _estimate(self, observation: Numbers, learn: bool) -> None:
        news, adapter = self._observe(self._observing, learn), self._adapter
        if news == REFUSED:
            raise self._not_finite(observation)
        if adapter and (news or adapter.busy):
            adapter.attend(news, learn)

    def _receive(self, observation: Numbers) -> None:
        try:
            if len(observation) == len(self._measured):
                self._measured[:] = observation
                return
        except (TypeError, ValueError):
            pass
        raise InputError(
            f"an observation is a number for each of: {', '.join(self.scenario.measured)}."
        )

    def _not_finite(self, observation: Numbers) -> InputError:
        return InputError(f"the observation {observation} is not finite.")

    def _note(self, applied: Numbers) -> None:
        """Rate limits go on from what was applied, unless later actions are on their way."""
        values = np.asarray(applied, dtype=float)
        if values.shape != self._action.shape or not np.isfinite(values).all():
            names = ", ".join(self.scenario.actions)
            raise InputError(f"`applied` is a finite number for each of: {names}.")
        self._issued[: None if self._fresh else 1] = values

    def _remembered(self) -> Learned:
        return {name: each.copy() for name, each in self._learned.items()} | {
            "target": self._nominal.target
        }

    def _recall(self, learned: Learned) -> None:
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
        observations = self.scenario.observations
        pairs = zip(observations, learned.get("target", ()), strict=False)
        targets = {name: value for name, value in pairs if observations[name].weight}
        self._nominal = self._engine.problem.retarget(self._nominal, targets)
        self._aim()
