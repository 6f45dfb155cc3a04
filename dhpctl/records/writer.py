"""A recording's files: starting one, adding packed steps and events, and rolling over."""

import json
import os
import platform
import shutil
from contextlib import ExitStack, suppress
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow as pa

from dhpctl.config.schema import Scenario
from dhpctl.records import layout
from dhpctl.records.layout import Event
from dhpctl.records.reader import read_stream

#: A file of steps is closed once it holds this many bytes.
ROLL = 32 << 20
#: A recording leaves this share of its disk free, or this many bytes if that is less.
SPARE, MOST_SPARE = 0.05, 1 << 30

_VERSIONED = ("dhpctl", "casadi", "llvmlite", "numba", "numpy", "pyarrow", "scipy")


def versions() -> dict[str, str]:
    """Return the versions of all that an action depends on."""
    return {name: version(name) for name in _VERSIONED} | {"python": platform.python_version()}


class Writer:
    """Starts a recording in `folder`, which must not hold one. Methods may raise `OSError`."""

    def __init__(self, folder: Path, scenario: Scenario) -> None:
        self.folder, self._type, self._number = folder, layout.row_type(scenario), 0
        self._files, self._sinks = ExitStack(), list[pa.NativeFile]()
        self._streams: list[pa.RecordBatchStreamWriter] = []
        self._words = {"mode": pa.array(layout.MODES), "end": pa.array(layout.ENDS)}
        self._words["plant"] = pa.array([], pa.string())
        self._schema = pa.schema(zip(self._type.names or (), self._types(), strict=True))
        about = {
            "format": layout.FORMAT,
            "name": scenario.name,
            "started": datetime.now().astimezone().isoformat(timespec="milliseconds"),
            "versions": versions(),
            "machine": platform.machine(),
            "scenario": scenario.model_dump(exclude_none=True),
        }
        _batch([Event(0, "", 0.0, "", "", "")])  # the first takes several milliseconds
        folder.mkdir(exist_ok=True)
        with (folder / layout.ABOUT).open("x") as file:
            json.dump(about, file, indent=1)

    def write(self, rows: bytes, events: list[Event], plants: list[str]) -> Path | None:
        """Add steps and the events up to them. Return a file that this has filled, if any."""
        disk = shutil.disk_usage(self.folder)
        if disk.free < min(SPARE * disk.total, MOST_SPARE):
            raise OSError(0, "the disk is nearly full")
        if len(plants) > len(self._words["plant"]):
            self._words["plant"] = pa.array(plants)
        try:
            if not self._streams:
                self._open()
            if events:
                self._streams[0].write_batch(_batch(events))
            if rows:
                self._streams[1].write_batch(pa.record_batch(self._columns(rows), self._schema))
            for sink in self._sinks:
                sink.flush()
        except OSError:
            self.close()  # nothing can follow half a batch
            raise
        return self.close() if self._sinks[1].tell() >= ROLL else None

    def close(self) -> Path | None:
        """Close the open files, and return the one of steps. The next write begins new ones."""
        path = layout.stream(self.folder, "steps", self._number) if self._streams else None
        with suppress(OSError):
            self._files.close()
        self._sinks, self._streams = [], []
        return path

    def _open(self) -> None:
        self._number += 1
        for kind, schema in (("events", layout.EVENTS), ("steps", self._schema)):
            path = str(layout.stream(self.folder, kind, self._number))
            sink = pa.output_stream(path, compression=None, buffer_size=1 << 20)
            self._sinks.append(self._files.enter_context(sink))
            self._streams.append(
                self._files.enter_context(pa.ipc.new_stream(self._sinks[-1], schema))
            )

    def _types(self) -> list[pa.DataType]:
        return [each.type for each in self._columns(b"")]

    def _columns(self, rows: bytes) -> list[pa.Array]:
        table, columns = np.frombuffer(rows, self._type), []
        for name in self._type.names or ():
            values = np.ascontiguousarray(table[name])
            kind, buffers = pa.from_numpy_dtype(values.dtype), [None, pa.py_buffer(values)]
            column = pa.Array.from_buffers(kind, len(values), buffers)
            if name in layout.WORDED:
                column = pa.DictionaryArray.from_arrays(column, self._words[name], safe=False)
            columns.append(column)
        return columns


def _batch(events: list[Event]) -> pa.RecordBatch:
    return pa.record_batch([list(each) for each in zip(*events, strict=True)], schema=layout.EVENTS)


def compact(path: Path) -> None:
    """Rewrite a closed file's many small batches as one compressed one, in a single move."""
    new, options = path.with_suffix(".new"), pa.ipc.IpcWriteOptions(compression="zstd")
    if table := read_stream(path):
        try:
            with pa.OSFile(str(new), "wb") as sink:
                with pa.ipc.new_stream(sink, table.schema, options=options) as stream:
                    stream.write_table(table)
                os.fsync(sink.fileno())
            new.replace(path)
        finally:
            new.unlink(missing_ok=True)
    del table
    pa.default_memory_pool().release_unused()  # Arrow would keep twice the file's size
