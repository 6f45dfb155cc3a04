"""Keeping a service's checkpoint saved without holding up its replies."""

import glob
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

from dhpctl.adaptation.jobs import SAVES, Job
from dhpctl.arrays import Learned
from dhpctl.control import checkpoint
from dhpctl.control.checkpoint import Checkpoint
from dhpctl.control.controller import Controller
from dhpctl.errors import RunError
from dhpctl.service.locks import claimed

#: Copying plants for a periodic save takes about this many seconds out of each tick.
SLICE = 200e-6

_log = logging.getLogger("dhpctl")


class Keeper:
    """Saves a controller, and its plants', to each of `paths` every `interval` seconds."""

    def __init__(
        self,
        controller: Controller,
        plants: dict[str, Controller],
        paths: list[Path],
        interval: float = 30.0,
    ) -> None:
        self.controller, self.plants, self.paths = controller, plants, paths
        self._interval, self._due = interval, time.monotonic() + interval
        self._copies: dict[str, Learned] | None = None
        self._writer: Job[None] | None = None
        self._writing, self._fault = Lock(), ""
        self._taken = self._saved = 0.0
        self._base = controller.snapshot({})  # the controller itself never acts

    def snapshot(self) -> tuple[float, Checkpoint]:
        """Return the time, and a copy of everything."""
        self._copies = None
        plants = {name: each.remembered() for name, each in list(self.plants.items())}
        return time.monotonic(), self._base._replace(plants=plants)

    def write(self, snapshot: tuple[float, Checkpoint]) -> None:
        """Write a snapshot, unless a later one has been. Raises `RunError` if a file fails."""
        with self._writing:
            if snapshot[0] < self._saved:
                return
            faults = []
            for path in self.paths:
                try:
                    checkpoint.write(path, snapshot[1])
                except RunError as error:
                    faults.append(str(error))
            self._fault = " ".join(faults)
            if faults:
                raise RunError(self._fault)
            self._saved = snapshot[0]

    def try_write(self, snapshot: tuple[float, Checkpoint]) -> None:
        """Write a snapshot, and only say so if that fails, or works again."""
        before = self._fault
        try:
            self.write(snapshot)
        except RunError as error:
            if str(error) != before:
                _log.warning("%s Control goes on, and saving will be tried again.", error)
        else:
            if before:
                _log.warning("The checkpoint is being saved again.")

    def tick(self) -> None:
        """Copy a few plants if a save is due, and once all are copied write in the background."""
        now = time.monotonic()
        if self._copies is None:
            if not self.paths or now < self._due or (self._writer and not self._writer.done):
                return
            self._copies, self._taken, self._due = {}, now, now + self._interval
        for name in list(self.plants)[len(self._copies) :]:
            self._copies[name] = self.plants[name].remembered()
            if time.monotonic() > now + SLICE and len(self._copies) < len(self.plants):
                return
        snapshot, self._copies = (self._taken, self._base._replace(plants=self._copies)), None
        self._writer = Job(partial(self.try_write, snapshot), background=True, queue=SAVES)

    def status(self) -> dict[str, Any]:
        """Return the age in seconds of what is saved, and why saving fails, if it does."""
        age = time.monotonic() - self._saved if self._saved and self.paths else None
        return {"age": age, "fault": self._fault or None}


@contextmanager
def sole_keeper(path: Path | None) -> Iterator[None]:
    """Keep other services from a checkpoint, and clear away what a killed one half wrote."""
    with ExitStack() as stack:
        if path:
            stack.enter_context(claimed(path, path.with_name(f".{path.name}.lock")))
            for left in path.parent.glob(f".{glob.escape(path.name)}.*{checkpoint.UNFINISHED}"):
                left.unlink()
        yield
