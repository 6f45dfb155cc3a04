"""The controller: an observation in, an action out. The service only adds sockets and time."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from dhpctl.arrays import Array, Learned, Numbers, section, within
from dhpctl.config.origin import suggest
from dhpctl.config.rules import check_explorable
from dhpctl.config.schema import Scenario
from dhpctl.control import checkpoint
from dhpctl.control.apprentice import Apprentice
from dhpctl.control.checkpoint import Checkpoint
from dhpctl.control.engine import Engine
from dhpctl.control.guard import Guard
from dhpctl.control.loop import Loop, Progress
from dhpctl.control.study import Course
from dhpctl.dynamics.problem import Problem
from dhpctl.errors import InputError, RunError
from dhpctl.learning.report import Training

Action = TypeVar("Action")


def _new_loop(problem: Problem) -> Loop | Apprentice:
    return Apprentice(Course(problem)) if problem.learned else Loop(Engine(problem))


class Controller:
    """One plant's controller. Observations and actions are in the scenario's order and units.

    A new controller is compiled but untrained: it acts as saturated LQR, or as a paper's learner
    from small random weights. With a learned model, it begins by exploring.
    """

    def __init__(self, scenario: Scenario | Problem) -> None:
        problem = scenario if isinstance(scenario, Problem) else Problem.of(scenario)
        check_explorable(problem.scenario)
        self._build(_new_loop(problem))
        # With no model yet, this is only for the kernels, which all models share.
        engine = (self.loop if isinstance(self.loop, Loop) else Loop(Engine(problem))).engine
        if problem.learner.method == "vgl":
            _ = engine.trainer

    def _build(self, loop: Loop | Apprentice) -> None:
        problem, self.loop, self._issued = loop.problem, loop, loop.issued
        self.scenario = scenario = problem.scenario
        #: Whether `step` learns, and whether the method trains on the model.
        self.adapt, self.trainable = scenario.adapt, loop.trainable
        #: What the plant should apply with no controller: a number or "hold" for each action.
        self.safe = problem.safe_action()
        self.guard = scenario.baseline and Guard(problem, scenario.baseline, loop.issued.rows[-2])
        self._listed: Callable[[], list[float]] = cast(Any, loop.issued.latest.data).tolist
        self._aimed, self._guarding = loop.nominal, False
        if type(self).act is Controller.act and isinstance(loop, Loop) and not self.guard:
            self.act = loop.actor() or self.act  # type: ignore[method-assign, assignment]

    def act(self, observation: Numbers) -> Array:
        """Return the action for this period, and learn nothing."""
        self.loop.step(observation, None, None, False)
        if self.guard:
            self._watch(self.guard, observation)
        return self._issued.latest.copy()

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
        return self._stepped(self._issued.latest.copy, observation, target, applied, end)

    def reply(
        self,
        observation: Numbers,
        target: Mapping[str, float] | None = None,
        applied: Numbers | None = None,
        end: str | None = None,
    ) -> list[float]:
        """Return `step`'s action as a list, which is what a plant is sent."""
        return self._stepped(self._listed, observation, target, applied, end)

    def _stepped(
        self,
        read: Callable[[], Action],
        observation: Numbers,
        target: Mapping[str, float] | None,
        applied: Numbers | None,
        end: str | None,
    ) -> Action:
        done = None if applied is None else self._issued.checked(applied)
        self.loop.step(observation, target, done, self.adapt)
        if self.guard:
            self._watch(self.guard, observation)
        action = read()
        if end:
            if end == "failed" and self.adapt:
                self.loop.failed()
            self.reset()
        return action

    @property
    def mode(self) -> str:
        """Who chose the latest action: "actor", "exploring" or "fallback"."""
        return "fallback" if self._guarding else self.loop.mode

    def reset(self) -> None:
        """Begin a new episode, from the safe action."""
        self._issued.reset()
        self.loop.interrupt(new_episode=True)
        if self.guard:
            self.guard.reset()

    def skip(self, periods: int) -> None:
        """Allow for periods with no observation, in which the plant held the last action."""
        self._issued.skip(periods)
        self.loop.interrupt(new_episode=False)
        if self.guard:
            self.guard.skip()

    def retarget(self, target: Mapping[str, float]) -> None:
        """Change targets by name. Raises `InputError`, changing nothing, if they cannot be held."""
        self.loop.retarget(target, soon=self.adapt and self.scenario.learner.method == "vgl")

    @property
    def target(self) -> dict[str, float]:
        """The weighted observations' targets."""
        return self.loop.problem.named_targets(self.loop.nominal.target)

    def roll_back(self) -> bool:
        """Return to the actor or the learned model before the live one, if there is one."""
        return self.loop.roll_back()

    def train(
        self, iterations: int | None = None, progress: Progress | None = None
    ) -> Training | None:
        """Train on the model to convergence, or for `iterations` more updates, and keep the best.

        `progress` is told the updates done and the updates now planned. Training to convergence
        raises `RunError` if no actor works on a given model. Returns None if the method does not
        train on the model, or there is no model yet.
        """
        if self.trainable:
            self.loop.train(iterations, progress)
        training, given = self.training, not self.scenario.model.learned
        if training and given and iterations is None and not training.works:
            raise RunError(str(training))
        return training

    @property
    def training(self) -> Training | None:
        """How the latest training went."""
        return self.loop.training

    @property
    def exploring(self) -> bool:
        """Whether a model is yet to be learned."""
        return isinstance(self.loop, Apprentice) and not self.loop.live

    @property
    def adaptation(self) -> dict[str, Any]:
        """Whether the model has been corrected, the named parameters' estimates, and counts."""
        return self.loop.adaptation()

    def fork(self) -> "Controller":
        """Return a controller for another plant, which starts from what this one has learned."""
        return self._from(self.loop.fresh(), self.training, self.remembered())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint."""
        checkpoint.write(Path(path), self.snapshot({}))

    def snapshot(self, plants: Mapping[str, "Controller"]) -> Checkpoint:
        """Return a copy of what this controller, and each of `plants`, has learned."""
        others = {name: each.remembered() for name, each in plants.items()}
        trainer = self.loop.engine.trainer_state() if isinstance(self.loop, Loop) else {}
        learned = self.remembered() | section("trainer", trainer)
        return Checkpoint(self.loop.problem, self.training, learned, others)

    @classmethod
    def load(cls, path: str | os.PathLike[str], plant: str | None = None) -> "Controller":
        """Open a checkpoint. A service's may hold several plants; a lone one needs no name."""
        saved = checkpoint.read(Path(path))
        if plant is None and len(saved.plants) == 1:
            [plant] = saved.plants
        if plant is not None and plant not in saved.plants:
            raise InputError(f"{path} has no plant '{plant}'. {suggest(plant, saved.plants)}")
        learned = saved.learned if plant is None else saved.plants[plant]
        learned = learned | section("trainer", within("trainer", saved.learned))
        with checkpoint.blaming(Path(path)):
            return cls._from(_new_loop(saved.problem), saved.training, learned)

    @classmethod
    def load_all(cls, path: Path) -> tuple["Controller", dict[str, "Controller"]]:
        """Return a checkpoint's controller and its plants'."""
        saved = checkpoint.read(path)
        return cls._resumed(saved.problem, saved, path)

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
        return cls._resumed(problem, saved, path)

    @classmethod
    def _resumed(
        cls, problem: Problem, saved: Checkpoint, path: Path
    ) -> tuple["Controller", dict[str, "Controller"]]:
        loop, training = _new_loop(problem), saved.training
        groups = [saved.learned, *saved.plants.values()]
        if not problem.learner.classic and not checkpoint.same_limits(saved.problem, problem):
            training, groups = None, [loop.whatever_the_limits(each) for each in groups]
        with checkpoint.blaming(path):
            try:
                first, *others = (cls._from(loop.fresh(), training, each) for each in groups)
            except InputError as error:
                raise InputError(f"{path} does not fit the scenario: {error}") from None
        return first, dict(zip(saved.plants, others, strict=True))

    def learn_from(self, other: "Controller") -> None:
        """Take over what another controller of this problem has learned, but not its targets."""
        learned = other.remembered() | {"target": self.loop.nominal.target}
        learned.pop("schedule", None)  # it belongs with the other's targets
        self._recall(other.training, learned)

    def _watch(self, guard: Guard, observation: Numbers) -> None:
        """Let the baseline drive if it should. Exploring adds its steps to the baseline."""
        loop, was_guarding = self.loop, self._guarding
        if loop.nominal is not self._aimed:
            guard.aim(loop.nominal)
            self._aimed = loop.nominal
        self._guarding = guard.drives(observation)
        if isinstance(loop, Apprentice) and not loop.live:
            exploring = loop.mode == "exploring" and not self._guarding
            self._issued.replace(guard.wish + exploring * loop.exploration.step)
            if self._guarding and not was_guarding and loop.exploration.nerve.periods > 1:
                loop.exploration.startle()
        elif self._guarding:
            self._issued.replace(guard.wish)

    def remembered(self) -> Learned:
        """Return a copy of all that this plant's controller has learned."""
        guard = {"guard": self.guard.memory[-1:].copy()} if self.guard else {}
        frozen = {"frozen": np.ones(1)} if self.scenario.adapt and not self.adapt else {}
        return self.loop.remembered() | guard | frozen

    def _recall(self, training: Training | None, learned: Learned) -> None:
        self.loop.recall(learned)
        if isinstance(self.loop, Loop):
            self.loop.training = training
            self.loop.engine.paused = within("trainer", learned) or self.loop.engine.paused
        self.adapt &= "frozen" not in learned
        if self.guard and "guard" in learned:
            self.guard.memory[-1:] = learned["guard"]

    @classmethod
    def _from(
        cls, loop: Loop | Apprentice, training: Training | None, learned: Learned
    ) -> "Controller":
        controller = cls.__new__(cls)
        controller._build(loop)
        controller._recall(training, learned)
        return controller
