"""Giving a recording's states to new controllers, and comparing the actions."""

import json
from collections import deque
from collections.abc import Callable, Iterator
from math import isnan
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dhpctl.control.controller import Controller
from dhpctl.errors import InputError
from dhpctl.records.layout import Event, columns_of
from dhpctl.records.reader import Recording
from dhpctl.service.commands import carry_out
from dhpctl.service.session import Session

#: Steps are unpacked this many at a time.
CHUNK = 10_000


class Step(NamedTuple):
    """What a replay needs of a recorded step."""

    step: int
    plant: str
    episode: int
    seq: int
    mode: str
    end: str
    landed: int
    observation: list[float]
    action: list[float]
    applied: list[float]
    target: list[float]


class Difference(NamedTuple):
    """The first step at which a replay and its recording part."""

    step: int
    plant: str | None
    seq: int | None
    cause: str


class Replay:
    """Stands in for the service. `steps` counts those that have matched."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._events, self.steps = recording, deque(recording.events), 0
        self._first, self._plants = Controller.load_all(recording.start)
        scenario = self._first.scenario
        self._hello = {"observations": scenario.measured, "actions": list(scenario.actions)}
        self._sessions: dict[str, Session] = {}

    def run(self, progress: Callable[[int], None]) -> Difference | None:
        """Replay as far as the first difference, and return it."""
        for step in self._steps():
            if step.step != self.steps:
                return Difference(self.steps, None, None, "it is missing from the recording")
            try:
                while self._events and self._events[0].step <= step.step:
                    self._stage(self._events.popleft())
                cause = self._compare(step)
            except (InputError, LookupError, ValueError) as error:
                cause = f"the recording is damaged there ({error})"
            if cause:
                return Difference(step.step, step.plant, step.seq, cause)
            self.steps += 1
            if self.steps % CHUNK == 0:
                progress(self.steps)
        if max((each.step for each in self._events if each.kind == "end"), default=0) > self.steps:
            return Difference(self.steps, None, None, "it is missing from the recording")
        return None

    def _stage(self, event: Event) -> None:
        """Do what was done to a controller. What it did by itself, it must do again."""
        name, detail = event.plant, json.loads(event.detail)
        if event.kind == "hello":
            if name not in self._plants:
                self._plants[name] = self._first.fork()
            self._plants[name].adapt = detail["learning"]
            self._plants[name].loop.agenda.background = False
            self._sessions[name] = Session(name, self._hello, self._plants[name])
        elif name in self._plants:
            carry_out(event.kind, self._plants[name], detail)

    def _compare(self, step: Step) -> str | None:
        session = self._sessions[step.plant]
        loop = session.controller.loop
        if step.target != loop.nominal.target.tolist():
            session.controller.retarget(loop.problem.named_targets(np.array(step.target)))
        loop.agenda.allowed = step.landed
        applied = None if isnan(step.applied[0]) else step.applied
        state = step.observation, applied, step.end or None
        reply = session.act(step.seq, step.episode, None, *state)
        if reply["action"] != step.action:
            return f"the action is {reply['action']}, and {step.action} was recorded"
        if reply["mode"] != step.mode:
            return f"the mode is {reply['mode']}, and {step.mode} was recorded"
        return None

    def _steps(self) -> Iterator[Step]:
        groups = columns_of(self._recording.scenario)
        for table in self._recording.tables():
            for chunk in table.to_batches(CHUNK):
                try:
                    columns = [_listed(chunk, groups.get(name, name)) for name in Step._fields]
                except (KeyError, pa.ArrowException):
                    raise InputError(
                        f"{self._recording.folder}: the steps' columns do not fit the scenario."
                    ) from None
                yield from map(Step._make, zip(*columns, strict=True))


def _listed(chunk: pa.RecordBatch, names: str | list[str]) -> Any:
    if isinstance(names, str):
        return chunk[names].to_numpy(zero_copy_only=False).tolist()
    return np.column_stack([chunk[name].to_numpy(zero_copy_only=False) for name in names]).tolist()
