"""Reading a recording, whole or as it grows. One that a crash cut short reads up to the cut."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dhpctl.config.loader import validate
from dhpctl.config.origin import Origin, suggest
from dhpctl.errors import InputError
from dhpctl.records import layout
from dhpctl.records.layout import Event


def read_stream(path: Path) -> pa.Table | None:
    """Return a file's rows as far as they are whole, or None if it has none."""
    batches = []
    with suppress(pa.ArrowInvalid, OSError):
        for batch in pa.ipc.open_stream(pa.py_buffer(path.read_bytes())):
            batches.append(batch)
    return pa.Table.from_batches(batches).combine_chunks() if batches else None


class Recording:
    """The recording in a run's folder. `about` has its versions, machine and start time."""

    def __init__(self, run: str | os.PathLike[str]) -> None:
        self.run = Path(run)
        self.folder = self.run / layout.FOLDER
        path = self.folder / layout.ABOUT
        if not path.is_file():
            raise InputError(
                f"{run} holds no recording. Give a folder that `dhpctl run` or `serve` wrote."
            )
        try:
            self.about: dict[str, Any] = json.loads(path.read_bytes())
            later, scenario = self.about["format"] > layout.FORMAT, self.about["scenario"]
        except (OSError, ValueError, LookupError, TypeError):
            raise InputError(f"{path} is damaged, so the recording cannot be read.") from None
        if later:
            raise InputError(f"{run} has format {self.about['format']}. Upgrade dhpctl to open it.")
        self.scenario = validate(scenario, Origin(str(path)))
        #: The checkpoint of the controller as the run began.
        self.start = self.folder / layout.START

    @cached_property
    def events(self) -> list[Event]:
        """Every event, in order."""
        tables = filter(None, map(read_stream, layout.streams(self.folder, "events")))
        return [Event(**row) for table in tables for row in table.to_pylist()]

    @property
    def plants(self) -> list[str]:
        """The plants' names, in the order in which they came."""
        return list(dict.fromkeys(each.plant for each in self.events if each.kind == "hello"))

    def check_plant(self, plant: str | None) -> None:
        """Raise `InputError` if a plant is named that was not recorded."""
        if plant is not None and plant not in self.plants:
            raise InputError(f"{self.run} has no plant '{plant}'. {suggest(plant, self.plants)}")

    def tables(
        self, plant: str | None = None, columns: Sequence[str] | None = None
    ) -> Iterator[pa.Table]:
        """Yield the steps a file at a time, of one plant or of all. Memory stays small."""
        self.check_plant(plant)
        due = 0
        for table in filter(None, map(read_stream, layout.streams(self.folder, "steps"))):
            if (first := table["step"][0].as_py()) > due:
                logging.getLogger("dhpctl").warning(
                    "%s lacks steps %d to %d.", self.run, due, first - 1
                )
            due = table["step"][-1].as_py() + 1
            if plant is not None and self.plants != [plant]:
                table = table.filter(pc.field("plant") == plant)
            if len(table):
                yield table.select(columns) if columns else table
