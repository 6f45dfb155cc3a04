"""An adapter in the simulator's terms: the scenario's signals, starts and parameters."""

import math
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

import numpy as np

from dhpctl.config.origin import Key, suggest
from dhpctl.config.rules import check_names
from dhpctl.dynamics import sources
from dhpctl.dynamics.problem import Problem
from dhpctl.errors import InputError
from dhpctl.plant_sim.adapters.loading import open_backend

Value = TypeVar("Value")


class Foreign:
    """Stands where a `Process` does. Its `state` is the model's, as far as that is measured."""

    integrator = "discrete"

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._scenario = scenario = problem.scenario
        plant, self.source, self.step = scenario.plant, scenario.plant.source or "", scenario.period
        key, system = ("plant", "source"), None
        if plant.adapter == "control":
            system = sources.find_object(scenario, key, self.source.partition(":")[2])
        self._backend = backend = self._at(key, open_backend, self.source, scenario.folder, system)
        self._at(key, backend.fit, scenario.period, plant.step)
        self._sensors = self._matched(scenario.measured, backend.outputs, backend.readable())
        self._actuators = [
            each[0] for each in self._matched(scenario.actions, backend.inputs, backend.inputs)
        ]
        self._read = [name for each in self._sensors for name in each]
        for index, start in enumerate(plant.start):
            check_names(scenario, ("plant", "start", index), start, backend.startable())
        values = {
            name: self._at(
                ("plant", "events", index, "parameters", name), backend.parameter, name, True
            )
            for index, event in enumerate(plant.events)
            for name in event.parameters
        }
        for name in plant.parameters:
            self._at(("plant", "parameters", name), backend.parameter, name, False)
        self._given = values | plant.parameters
        self.names, self.parameters = list(self._given), np.array(list(self._given.values()))
        self._measured = np.zeros(len(scenario.measured))
        self.output, self.inputs = np.split(self._measured, [len(scenario.observations)])
        self.state, self.input = problem.steady.state.copy(), problem.steady.action.copy()
        self.ended: str | None = None

    @property
    def reward(self) -> float | None:
        """The episode's rewards so far, if the tool gives any."""
        return self._backend.reward

    def reset(self, episode: int, rng: np.random.Generator) -> None:
        """Begin an episode, from the next of the scenario's starts or else the tool's own."""
        starts = self._scenario.plant.start or [{}]
        start = {name: rng.uniform(*span) for name, span in starts[episode % len(starts)].items()}
        self._changes()
        self._at(("plant",), self._backend.reset, int(rng.integers(2**31)), start, self._given)
        self.ended = None
        self._measure()

    def advance(self, seconds: float) -> None:
        """Hold the input for whole periods."""
        inputs = dict(zip(self._actuators, self.input.tolist(), strict=True))
        for _ in range(round(seconds / self.step)):
            self.ended = self.ended or self._backend.advance(inputs, self._changes())
        self._measure()

    def observe(self) -> None:
        """Do nothing: `output` is always up to date."""

    def _changes(self) -> dict[str, float]:
        before, self._given = (
            self._given,
            dict(zip(self.names, self.parameters.tolist(), strict=True)),
        )
        return {name: value for name, value in self._given.items() if value != before[name]}

    def _measure(self) -> None:
        read = dict(zip(self._read, self._backend.read(self._read), strict=True))
        values = [
            math.atan2(read[names[1]], read[names[0]]) if names[1:] else read[names[0]]
            for names in self._sensors
        ]
        if not math.isfinite(sum(values)):
            self.ended = "failed"
            return
        self._measured[:] = values
        for observation, state in self._problem.direct.items():
            self.state[state] = values[observation]

    def _matched(
        self, names: Iterable[str], own: Collection[str], known: Collection[str]
    ) -> list[list[str]]:
        """Return the tool's names for each signal: as told, or the same, or else by position."""
        scenario, names = self._scenario, list(names)
        told = scenario.plant.signals
        by_position = self._backend.ordered and len(names) == len(own)
        if by_position and not any(name in told or name in known for name in names):
            return [[each] for each in own]
        for name in names:
            for each in told.get(name, [name]):
                if each not in known:
                    key = ("plant", "signals", name)
                    raise scenario.error(key, f"the plant has no '{each}'. {suggest(each, known)}")
        return [told.get(name, [name]) for name in names]

    def _at(self, key: Key, call: Callable[..., Value], *arguments: object) -> Value:
        try:
            return call(*arguments)
        except InputError as error:
            raise self._scenario.error(key, str(error)) from None
