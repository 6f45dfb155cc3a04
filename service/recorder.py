"""Recording a service's steps and events without holding up its replies."""

import json
import logging
import threading
from collections import deque
from contextlib import suppress
from functools import partial
from itertools import repeat, starmap
from math import nan
from pathlib import Path
from time import perf_counter
from typing import Any

from dhpctl.adaptation.jobs import TRAININGS, Job
from dhpctl.adaptation.priority import polite
from dhpctl.adaptation.worker import WORKER
from dhpctl.control import checkpoint
from dhpctl.control.checkpoint import Checkpoint
from dhpctl.errors import RunError
from dhpctl.records import layout
from dhpctl.records.layout import Event
from dhpctl.records.writer import Writer, compact
from dhpctl.service.session import Session

#: Seconds between writes.
FLUSH = 0.25
#: While the disk hangs, the newest steps are kept up to this many bytes, and this many events.
BACKLOG, EVENTS = 64 << 20, 100_000

_MODES = {word: index for index, word in enumerate(layout.MODES)}
_ENDS = {word or None: index for index, word in enumerate(layout.ENDS)}
_log = logging.getLogger("dhpctl")


class Recorder:
    """Records into a run's folder, from the controllers in `start` on, until it is closed."""

    def __init__(self, run: Path, start: Checkpoint) -> None:
        scenario = start.problem.scenario
        self._run, self._writer = run.resolve(), Writer(run / layout.FOLDER, scenario)
        self._start: Checkpoint | None = start
        packer = layout.row_struct(scenario)
        self._pack, self._unsent = packer.pack, [nan] * len(scenario.actions)
        self._rows: deque[bytes] = deque(maxlen=BACKLOG // packer.size)
        self._events: deque[Event] = deque(maxlen=EVENTS)
        self._unwritten: list[Event] = []
        self._plants: dict[str, int] = {}
        self._steps = self._written = 0
        self._began, self._fault, self._closing = perf_counter(), "", threading.Event()
        self._flush()
        self._thread = threading.Thread(target=self._keep_flushing, daemon=True)
        self._thread.start()

    def hello(self, session: Session) -> None:
        """Note that a plant has connected, and follow its controller's events."""
        name, controller = session.name, session.controller
        self._plants.setdefault(name, len(self._plants))
        controller.loop.agenda.listener = partial(self.event, name)
        detail = {"learning": controller.adapt, "simulated": session.simulated}
        self.event(name, "hello", "The plant connected.", **detail)

    def event(self, plant: str, kind: str, text: str, **detail: Any) -> None:
        """Note what has just happened to a plant's controller."""
        clock = perf_counter() - self._began
        self._events.append(Event(self._steps, plant, clock, kind, text, json.dumps(detail)))

    def step(self, session: Session, arrived: float) -> None:
        """Note the state that a session has just been answered for."""
        episode, seq, time, observation, action, applied, mode, end = session.latest
        loop = session.controller.loop
        agenda, readings = loop.agenda, loop.readings
        row = self._pack(
            self._steps,
            self._plants[session.name],
            episode,
            seq,
            time if type(time) in (float, int) else nan,
            arrived - self._began,
            perf_counter() - arrived,
            _MODES[mode],
            _ENDS[end],
            agenda.landed,
            *observation,
            *action,
            *(applied or self._unsent),
            loop.nominal.target.tobytes(),
            readings.tobytes(),
        )
        self._rows.append(row)
        self._steps += 1
        agenda.landed, readings[-1] = 0, nan

    def status(self) -> dict[str, Any]:
        """Return the run's folder, and why recording fails, if it does."""
        return {"folder": str(self._run), "fault": self._fault or None}

    def close(self) -> None:
        """Write what is left."""
        for plant in self._plants:
            self.event(plant, "end", "The service stopped.")
        self._closing.set()
        self._thread.join(timeout=4 * FLUSH + 2)

    def _keep_flushing(self) -> None:
        while not self._closing.wait(FLUSH):
            if self._rows or self._events:
                with polite():
                    self._flush()
        self._flush()
        if last := self._writer.close():
            with suppress(OSError):  # it is whole as it stands
                compact(last)

    def _flush(self) -> None:
        """Write the steps so far, after their events. Steps that cannot be written are lost."""
        rows, before = _drained(self._rows), self._fault
        events = self._unwritten = (self._unwritten + _drained(self._events))[-EVENTS:]
        first = layout.step_of(rows[0]) if rows else self._written
        if first > self._written:
            text = f"{first - self._written:,} steps were not recorded."
            clock = perf_counter() - self._began
            events = [*events, *(Event(first, p, clock, "lost", text, "{}") for p in self._names())]
        try:
            if self._start:
                checkpoint.write(self._writer.folder / layout.START, self._start)
                self._start = None
            full = self._writer.write(b"".join(rows), events, self._names())
        except (OSError, RunError) as error:
            self._fault = f"{self._run}: steps are not being recorded: {_cause(error)}."
            if not before:
                _log.warning("%s Control goes on, and recording will be tried again.", self._fault)
            return
        self._fault, self._unwritten, self._written = "", [], first + len(rows)
        if before:
            _log.warning("Steps are being recorded again.")
        if full:
            Job(partial(WORKER.call, compact, full), background=True, queue=TRAININGS)

    def _names(self) -> list[str]:
        return list(self._plants)


def _drained(queue: deque[Any]) -> list[Any]:
    """Take what a queue holds now, while another thread adds to it."""
    return list(starmap(queue.popleft, repeat((), len(queue))))


def _cause(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).rstrip(".")
