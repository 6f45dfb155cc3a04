"""Following one kind of a recording's files as they grow, reading each byte only when it is new."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from dhpctl.records import layout


class Follower:
    """Follows "steps" or "events". Of the files not yet begun, it reads the newest `backlog`.

    A file stays open, so the compacted copy that replaces it is never confused with it.
    """

    def __init__(self, folder: Path, kind: str, backlog: int) -> None:
        self._folder, self._kind, self._backlog = folder, kind, backlog
        self._path, self._whole = Path(), 0
        self._file: BinaryIO | None = None
        self._reader: pa.RecordBatchStreamReader | None = None

    def news(self) -> Iterator[pa.Table]:
        """Yield the rows written since the last call, at most a file at a time."""
        paths = layout.streams(self._folder, self._kind)  # first, since a later file ends this one
        later = [each for each in paths if each.name > self._path.name]
        yield from self._rest()
        for path in later[-self._backlog :]:
            self.close()
            self._path, self._file = path, path.open("rb")
            yield from self._rest()

    def close(self) -> None:
        """Let go of the open file."""
        if self._file:
            self._file.close()
        self._file, self._reader, self._whole = None, None, 0

    def _rest(self) -> Iterator[pa.Table]:
        if self._file and (count := self._new_batches(self._file.fileno())):
            self._reader = reader = self._reader or pa.ipc.open_stream(self._file)
            batches = [reader.read_next_batch() for _ in range(count)]
            yield pa.Table.from_batches(batches).combine_chunks()

    def _new_batches(self, descriptor: int) -> int:
        """Count the whole batches not yet read. The reader could not go on after half of one."""
        start, count = self._whole, 0
        size = max(os.fstat(descriptor).st_size - start, 0)
        source = pa.BufferReader(os.pread(descriptor, size, start))
        with suppress(pa.ArrowInvalid, OSError):
            for message in pa.ipc.MessageReader.open_stream(source):
                self._whole = start + source.tell()
                count += message.type == "record batch"
        return count
