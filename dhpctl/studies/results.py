"""A sweep's folder: the journal that lets it resume, its tables, and their summary."""

import csv
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from scipy.special import stdtrit

from dhpctl.errors import InputError
from dhpctl.records.tables import inert
from dhpctl.studies.trial import FIGURES, Row

JOURNAL = "trials.jsonl"
#: The figures that the summary has a mean and a confidence interval for.
SUMMED = ("cost", "failures")


class Journal:
    """A line for each finished trial, after one that says which scenario they are of."""

    def __init__(self, file: TextIO, rows: dict[str, Row]) -> None:
        self._file, self.rows = file, rows

    def add(self, key: str, row: Row) -> None:
        """Keep a trial's row."""
        self.rows[key] = row
        print(json.dumps([key, row]), file=self._file, flush=True)


@contextmanager
def journal(folder: Path, digest: str) -> Iterator[Journal]:
    """Open a folder's journal. Raises `InputError` if the folder holds anything else."""
    path, rows = folder / JOURNAL, {}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        text = path.read_text(encoding="utf-8") if path.exists() else ""
        if text.partition("\n")[0] != digest and (text or any(set(folder.iterdir()) - {path})):
            raise InputError(
                f"{folder} holds other files, or a sweep of another scenario. Choose another --out."
            )
        for line in text.splitlines()[1:]:
            with suppress(ValueError):  # a line that was cut short
                key, row = json.loads(line)
                rows[key] = row
        with path.open("a", encoding="utf-8") as file:
            print("" if text else digest, file=file, flush=True)
            yield Journal(file, rows)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Finished trials are kept.") from None


def plain(values: list[Any]) -> list[Any]:
    """Return a setting's values as numbers if they all are, and otherwise as text."""
    for kind in (int, float):
        with suppress(ValueError):
            return [kind(str(each)) for each in values]
    return [each if isinstance(each, str) else json.dumps(each) for each in values]


def summary(rows: list[Row], keys: list[str]) -> list[Row]:
    """Return a row for each setting: means over its seeds, and half of each 95% interval."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    lines = []
    for values, group in groups.items():
        sound = [row for row in group if row["error"] is None]
        line = dict(zip(keys, values, strict=True))
        line |= {"trials": len(group), "errors": len(group) - len(sound)}
        for name in SUMMED:
            line[name], line[f"{name}_margin"] = mean_and_margin([row[name] for row in sound])
        lines.append(line)
    return lines


def mean_and_margin(values: list[float]) -> tuple[float | None, float | None]:
    """Return the mean and, by Student's t, half of its 95% confidence interval."""
    if len(values) < 2:
        return float(values[0]) if values else None, None
    error = np.std(values, ddof=1) / math.sqrt(len(values))
    return float(np.mean(values)), float(stdtrit(len(values) - 1, 0.975) * error)


def write_tables(stem: Path, rows: list[Row]) -> None:
    """Write rows as CSV and as Parquet."""
    table = pa.Table.from_pylist(rows)
    fields = (
        field.with_type(pa.float64() if field.name in FIGURES else pa.string())
        if pa.types.is_null(field.type)
        else field
        for field in table.schema
    )
    pyarrow.parquet.write_table(table.cast(pa.schema(fields)), stem.with_suffix(".parquet"))
    with stem.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
        lines = [list(rows[0]), *(row.values() for row in rows)]
        csv.writer(file).writerows(map(inert, line) for line in lines)
