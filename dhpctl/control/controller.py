"""The controller: an observation in, an action out. The service only adds sockets and time."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from dhpctl.arrays import Array, Numbers
from dhpctl.config.origin import suggest
from dhpctl.config.schema import Scenario
from dhpctl.control import checkpoint
from dhpctl.control.checkpoint import Checkpoint, Learned
from dhpctl.control.engine import GATES, Engine
from dhpctl.dynamics.problem import Problem
from dhpctl.errors import InputError, RunError
from dhpctl.learning import dhp, policy, vgl
from dhpctl.learning.heads import Weights
from dhpctl.learning.network import layout
from dhpctl.learning.plan import Local, local_design
from dhpctl.learning.report import Training
from dhpctl.native.kernels import bind
from dhpctl.native.pinning import pin


class Controller:
    """Controls one plant. Observations and actions are in the scenario's order and units.

    A new controller is compiled but untrained: it acts as saturated LQR, or under `method: dhp`
    from small random weights.
    """

    def __init__(self, scenario: Scenario | Problem) -> None:
        self._build(Engine(scenario if isinstance(scenario, Problem) else Problem.of(scenario)))
        if self.trainable:
            _ = self._engine.trainer

    def _build(self, engine: Engine) -> None:
        problem, graph = engine.problem, engine.graph
        self._engine, self._local = engine, engine.local
        self.scenario = scenario = problem.scenario
        #: What the plant should apply with no controller: a number or "hold" for each action.
        self.safe = engine.safe
        #: Whether `train` has anything to do.
        self.trainable = engine.method == "vgl"
        #: How the latest training went.
        self.training: Training | None = None
        if engine.method == "dhp":
            actor, critic = dhp.random_weights(graph, problem.learner, scenario.seed)
        elif engine.method == "vgl":
            actor = vgl.linear_actor(graph, engine.local.gain)
        else:
            actor = Weights.zeros(layout([graph.features, graph.actions], True), graph.states)
        self._policy = engine.policy(actor)
        self._gate = np.array([GATES[engine.method]])
        self._aim(engine.local)
        self._observation = self._policy.observation
        self._action: Array = self._policy.issued[-1]
        self._learned: Learned = {
            "actor": actor.weights,
            "actor_scale": actor.scale,
            "gate": self._gate,
        }
        self._acting = self._stepping = pin(self._policy)
        self._act = self._step = bind(policy.act, self._acting)
        if engine.method == "dhp":
            learning = dhp.learning(self._policy, critic, problem.learner)
            self._learned["critic"], self._learned["periods"] = critic.weights, learning.periods
            self._learned["next_critic"] = learning.next_critic.net.weights
            if scenario.adapt:
                self._stepping = pin(learning)  # type: ignore[assignment]
                self._step = bind(dhp.act_and_learn, self._stepping)
        self._fresh = False
        self.reset()

    def train(
        self, iterations: int | None = None, progress: Callable[[int, int], None] | None = None
    ) -> Training | None:
        """Train on the model to convergence, or for `iterations` more updates, and keep the best.

        `progress` is told the updates done and the updates now planned. Training to convergence
        raises `RunError` if no actor works on the model. Returns None for a method that does not
        train on the model.
        """
        if not self.trainable:
            return None
        trainer, actor = self._engine.trainer, self._policy.rollout.actor
        if self.training and not trainer.learner.updates:
            trainer.resume(actor.net.weights, actor.scale)
        self.training = trainer.train(iterations, progress)
        actor.net.weights[:], actor.scale[:] = trainer.best, trainer.learner.actor.scale
        self._gate[0] = trainer.gate
        self._aim(self._local)
        if iterations is None and not self.training.works:
            raise RunError(str(self.training))
        return self.training

    def act(self, observation: Numbers) -> Array:
        """Return the action for this period, and learn nothing."""
        self._observe(observation)
        if not self._act(self._acting):
            raise InputError(f"the observation {observation} is not finite.")
        self._fresh = False
        return self._action.copy()

    def step(
        self,
        observation: Numbers,
        target: Mapping[str, float] | None = None,
        applied: Numbers | None = None,
        end: str | None = None,
    ) -> Array:
        """Return the action for this period, and learn from it if the method does so on-line.

        `target` changes targets by name, from now on. `applied` is what the actuator did over
        the last period, if that was not the scheduled action. An `end`, "failed" or "timeout",
        makes the next observation begin a new episode.
        """
        self._observe(observation)
        if target:
            self.retarget(target)
        if applied is not None:
            self._note(applied)
        if not self._step(self._stepping):
            raise InputError(f"the observation {observation} is not finite.")
        self._fresh = False
        action = self._action.copy()
        if end:
            self.reset()
        return action

    def reset(self) -> None:
        """Begin a new episode, from the safe action."""
        self._policy.issued[:] = self._engine.idle
        self._fresh = True

    def skip(self, periods: int) -> None:
        """Allow for periods with no observation, in which the plant held the last action."""
        issued = self._policy.issued
        issued[:] = issued[
            np.minimum(np.arange(len(issued)) + min(periods, len(issued)), len(issued) - 1)
        ]

    def retarget(self, target: Mapping[str, float]) -> None:
        """Change targets by name. Raises `InputError`, changing nothing, if they cannot be held."""
        before = self._local.settings.steady
        if (steady := self._engine.problem.retarget(before, target)) is not before:
            self._aim(local_design(self._engine.graph, steady))

    def fork(self) -> "Controller":
        """Return a controller for another plant, which starts from what this one has learned."""
        return self._from(self._engine, self.training, self._remembered())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint."""
        checkpoint.write(Path(path), self.snapshot({}))

    def snapshot(self, plants: Mapping[str, "Controller"]) -> Checkpoint:
        """Return a copy of what this controller, and each of `plants`, has learned."""
        others = {name: each._remembered() for name, each in plants.items()}
        return Checkpoint(self._engine.problem, self.training, self._remembered(), others)

    @classmethod
    def load(cls, path: str | os.PathLike[str], plant: str | None = None) -> "Controller":
        """Open a checkpoint. A service's may hold several plants; a lone one needs no name."""
        saved = checkpoint.read(Path(path))
        if plant is None and len(saved.plants) == 1:
            [plant] = saved.plants
        if plant is not None and plant not in saved.plants:
            raise InputError(f"{path} has no plant '{plant}'. {suggest(plant, saved.plants)}")
        learned = saved.learned if plant is None else saved.plants[plant]
        return cls._from(Engine(saved.problem), saved.training, learned)

    @classmethod
    def resume(cls, problem: Problem, path: Path) -> tuple["Controller", dict[str, "Controller"]]:
        """Return a checkpoint's controller and its plants', under `problem`'s limits.

        An actor that was trained on the model for other limits is set aside, to be trained anew.
        """
        saved = checkpoint.read(path)
        if found := checkpoint.differences(saved.problem, problem):
            raise InputError(
                f"{path} does not fit the scenario: {'; '.join(found)}. "
                "Use its own scenario, or another checkpoint file."
            )
        engine, training, groups = (
            Engine(problem),
            saved.training,
            [saved.learned, *saved.plants.values()],
        )
        if engine.method != "dhp" and not checkpoint.same_limits(saved.problem, problem):
            training, groups = None, [{"target": each["target"]} for each in groups]
        try:
            first, *others = (cls._from(engine, training, each) for each in groups)
        except InputError as error:
            raise InputError(f"{path} does not fit the scenario: {error}") from None
        return first, dict(zip(saved.plants, others, strict=True))

    def learn_from(self, other: "Controller") -> None:
        """Take over what `other`, a controller of the same problem, has learned."""
        self.training = other.training
        self._recall(other._learned)

    @classmethod
    def _from(cls, engine: Engine, training: Training | None, learned: Learned) -> "Controller":
        controller = cls.__new__(cls)
        controller._build(engine)
        controller.training = training
        controller._recall(learned)
        return controller

    def _remembered(self) -> Learned:
        return {name: each.copy() for name, each in self._learned.items()} | {
            "target": self._local.settings.steady.target
        }

    def _recall(self, learned: Learned) -> None:
        for name in self._learned.keys() & learned.keys():
            if (
                learned[name].shape != self._learned[name].shape
                or not np.isfinite(learned[name]).all()
            ):
                raise InputError(
                    f"its {name} network has another size or is damaged. Keep the hidden layers, "
                    "and which actions have rate limits, as they were."
                )
            self._learned[name][:] = learned[name]
        self._aim(self._local)
        observations = self.scenario.observations
        pairs = zip(observations, learned.get("target", ()), strict=False)
        self.retarget({name: value for name, value in pairs if observations[name].weight})

    def _aim(self, local: Local) -> None:
        self._local = local
        self._engine.aim(self._policy, local, self._gate.item())

    def _observe(self, observation: Numbers) -> None:
        try:
            if len(observation) == len(self._observation):
                self._observation[:] = observation
                return
        except (TypeError, ValueError):
            pass
        raise InputError(
            f"an observation is a number for each of: {', '.join(self.scenario.observations)}."
        )

    def _note(self, applied: Numbers) -> None:
        """Rate limits go on from what was applied, unless later actions are on their way."""
        values = np.asarray(applied, dtype=float)
        if values.shape != self._action.shape or not np.isfinite(values).all():
            raise InputError(
                f"`applied` is a finite number for each of: {', '.join(self.scenario.actions)}."
            )
        if self._fresh or not self.scenario.delay:
            self._policy.issued[:] = values
