"""Keeping a service's checkpoint saved without holding up its replies."""

import logging
import time
from pathlib import Path
from threading import Thread

from dhpctl.control import checkpoint
from dhpctl.control.controller import Controller
from dhpctl.errors import RunError

#: Seconds between saves.
INTERVAL = 30.0


class Keeper:
    """Saves a controller and its plants' controllers to each of `paths`."""

    def __init__(
        self, paths: list[Path], controller: Controller, plants: dict[str, Controller]
    ) -> None:
        self._paths, self._controller, self._plants = paths, controller, plants
        self._due = time.monotonic() + INTERVAL
        self._writer: Thread | None = None

    def save(self) -> None:
        """Save now. Raises `RunError` if a file cannot be written."""
        if self._writer:
            self._writer.join()
        self._write(self._controller.snapshot(self._plants))

    def tick(self) -> None:
        """Start a save in the background, if one is due."""
        if (
            not self._paths
            or time.monotonic() < self._due
            or (self._writer and self._writer.is_alive())
        ):
            return
        self._due = time.monotonic() + INTERVAL
        self._writer = Thread(
            target=self._try_write, args=[self._controller.snapshot(self._plants)]
        )
        self._writer.start()

    def _write(self, snapshot: checkpoint.Checkpoint) -> None:
        for path in self._paths:
            checkpoint.write(path, snapshot)

    def _try_write(self, snapshot: checkpoint.Checkpoint) -> None:
        try:
            self._write(snapshot)
        except RunError as error:
            logging.getLogger("dhpctl").warning("%s Control goes on.", error)
