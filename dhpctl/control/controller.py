"""The controller: an observation in, an action out. The service only adds sockets and time."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import casadi as ca
import numpy as np

from dhpctl.adaptation.pilot import Actor
from dhpctl.config.origin import suggest
from dhpctl.config.schema import Scenario
from dhpctl.control import checkpoint
from dhpctl.control.checkpoint import Checkpoint, Learned
from dhpctl.control.engine import Engine
from dhpctl.control.loop import Loop
from dhpctl.dynamics.problem import Problem
from dhpctl.errors import InputError, RunError
from dhpctl.learning.report import Training


class Controller(Loop):
    """A control loop that can be trained, copied, saved and loaded.

    A new controller is compiled but untrained: it acts as saturated LQR, or under `method: dhp`
    from small random weights.
    """

    def __init__(self, scenario: Scenario | Problem) -> None:
        self._build(Engine(scenario if isinstance(scenario, Problem) else Problem.of(scenario)))
        if self.trainable:
            _ = self._engine.trainer

    def _build(self, engine: Engine) -> None:
        super().__init__(engine)
        #: What the plant should apply with no controller: a number or "hold" for each action.
        self.safe = engine.safe
        #: How the latest training went.
        self.training: Training | None = None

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
        trainer, live, local = self._engine.trainer, self._pilot.actor, self._engine.local
        if self.training and not trainer.learner.updates:
            trainer.resume(live.weights, live.scale)
        self.training = trainer.train(iterations, progress)
        scale, gate = trainer.learner.actor.scale, np.array([trainer.gate])
        self._pilot.install(
            Actor(trainer.best, scale, gate, self._engine.problem.values, local.gain)
        )
        if self.adaptation["corrected"]:
            self._aim()  # this actor is for the model as written
        if iterations is None and not self.training.works:
            raise RunError(str(self.training))
        return self.training

    @property
    def adaptation(self) -> dict[str, object]:
        """Whether the model has been corrected, the named parameters' estimates, and counts."""
        problem = self._engine.problem
        if not (self._adapter and problem.correction):
            return {}
        values = ca.DM(problem.correction.parameters(ca.SX(self._learned["parameters"]))).elements()
        own = dict(zip(problem.model.parameters, values, strict=True))
        estimates = {name: own[name] for name in self.scenario.model.estimate}
        return {
            "corrected": bool(self._learned["awake"][0]),
            "estimates": estimates,
            **self._adapter.counts,
        }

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
