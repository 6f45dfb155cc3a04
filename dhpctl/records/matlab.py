"""A recording as a version 5 MAT-file, with a variable for each column."""

import re
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path
from struct import pack
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.io import savemat

from dhpctl.arrays import Array
from dhpctl.errors import InputError
from dhpctl.records import layout
from dhpctl.records.reader import read_stream
from dhpctl.records.tables import Tables

#: A variable must stay under 2 GiB, with its header.
MOST_STEPS = (2**31 - 256) // 8
LONGEST_NAME = 63
#: The format's codes for kinds of data, and for classes of array.
INT8, INT32, UINT32, DOUBLE, MATRIX, UTF16, UTF32 = 1, 5, 6, 9, 14, 17, 18
CELL, STRUCT, CHAR, NUMBERS = 1, 2, 4, 6


def write_mat(tables: Tables, path: Path) -> int:
    """Write the file, and return the number of steps. Memory holds one column at a time."""
    if tables.plant is None or tables.recording.plants == [tables.plant]:
        _check_size(tables, _span(tables.recording.folder))
    names, numbers = variable_names(tables.units), layout.row_type(tables.recording.scenario)
    with TemporaryDirectory(dir=path.parent) as spool, path.open("wb") as file:
        parts = {column: Path(spool, str(index)) for index, column in enumerate(names)}
        steps, words = _spool(tables, parts)
        for column, part in parts.items():
            values = np.fromfile(part, numbers[column])
            savemat(file, {names[column]: values.reshape(-1, 1)})
            part.unlink()
        described = {"variable": names.values(), "name": names, "unit": tables.units.values()}
        file.write(_encoded({key: list(each) for key, each in described.items()}, "column"))
        events = tables.event_table().to_pydict()
        events |= {key: np.array(events[key], float) for key in ("step", "clock")}
        file.write(_encoded(events, "event"))
        for column, each in words.items():
            file.write(_encoded(each, f"{names[column]}_names"))
    return steps


def variable_names(columns: Iterable[str]) -> dict[str, str]:
    """Return a valid name for each column. Those that need no change but the dot choose first."""
    columns = list(columns)
    names, taken = dict.fromkeys(columns, ""), set[str]()
    for column in sorted(columns, key=lambda each: not re.fullmatch(r"\w+\.\w+", each, re.ASCII)):
        stem = "ending" if column == "end" else re.sub(r"\W", "_", column, flags=re.ASCII)
        endings = chain([""], (f"_{number}" for number in count(2)))
        tried = (stem[: LONGEST_NAME - len(each)] + each for each in endings)
        names[column] = next(each for each in tried if each not in taken)
        taken.add(names[column])
    return names


def _span(folder: Path) -> int:
    """Return the number of steps from the first to the last, reading only those two files."""
    paths = layout.streams(folder, "steps")
    first, last = (next(filter(None, map(read_stream, way)), None) for way in (paths, paths[::-1]))
    return int(last["step"][-1].as_py() - first["step"][0].as_py() + 1) if first and last else 0


def _check_size(tables: Tables, steps: int) -> None:
    if steps > MOST_STEPS:
        raise InputError(
            f"{tables.recording.run} has more than the {MOST_STEPS:,} steps that fit a .mat file. "
            "Use `--to parquet`, which MATLAB opens with parquetread."
        )


def _spool(tables: Tables, parts: dict[str, Path]) -> tuple[int, dict[str, list[str]]]:
    """Write each column's numbers to its own file. A word becomes its place in a list, from 1."""
    steps, words = 0, dict[str, list[str]]()
    for table in chain([tables.schema.empty_table()], tables.steps()):
        steps += len(table)
        _check_size(tables, steps)
        for column, part in parts.items():
            values = table[column].combine_chunks()
            if column in layout.WORDED:
                words[column] = values.dictionary.to_pylist()  # a later list only adds to it
            with part.open("ab") as file:
                file.write(values.indices.to_numpy() + 1 if column in words else values.to_numpy())
    return steps, words


def _encoded(value: dict[str, Any] | list[str] | str | Array, name: str = "") -> bytes:
    """Return a struct, a column of cells, a text or a column of doubles, as the format has them.

    scipy writes text as UTF-8, of which Octave drops the end: °C becomes °.
    """
    if isinstance(value, dict):
        fields = b"".join(key.encode().ljust(32, b"\0") for key in value)
        body = pack("=Ii", 4 << 16 | INT32, 32) + _element(INT8, fields)
        kind, shape, body = STRUCT, (1, 1), body + b"".join(map(_encoded, value.values()))
    elif isinstance(value, list):
        kind, shape, body = CELL, (len(value), 1), b"".join(map(_encoded, value))
    elif isinstance(value, str):
        points = np.array(list(map(ord, value)), np.uint32)
        narrow = points.max(initial=0) < 1 << 16
        data = points.astype(np.uint16) if narrow else points
        kind, shape = CHAR, (min(len(value), 1), len(value))
        body = _element(UTF16 if narrow else UTF32, data.tobytes())
    else:
        kind, shape, body = NUMBERS, (len(value), 1), _element(DOUBLE, value.tobytes())
    head = _element(UINT32, pack("=II", kind, 0)) + _element(INT32, pack("=ii", *shape))
    return _element(MATRIX, head + _element(INT8, name.encode()) + body)


def _element(kind: int, data: bytes) -> bytes:
    return pack("=II", kind, len(data)) + data + bytes(-len(data) % 8)
