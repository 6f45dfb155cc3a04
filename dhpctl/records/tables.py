"""A recording as tables: a DataFrame for a notebook, and CSV or Parquet files of any length."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from dhpctl.config.schema import Scenario
from dhpctl.records import layout
from dhpctl.records.layout import Event
from dhpctl.records.reader import Recording

if TYPE_CHECKING:
    import pandas


def units(scenario: Scenario) -> dict[str, str]:
    """Return every column's unit, which is empty where it has none."""
    found, given = dict.fromkeys(layout.OWN, ""), scenario.units
    for column in layout.signal_columns(scenario):
        group, _, name = column.partition(".")
        found[column] = "" if group == "estimate" else given.get(name, "")
    return found | dict.fromkeys(("time", "clock", "latency"), "s") | {"model_error": "half-ranges"}


def inert(cell: Any) -> Any:
    """Keep a spreadsheet from taking text for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell[:1] in tuple("=+-@\t\r\n") else cell


class Tables:
    """The steps and events of one plant, or of all. Each of `schema`'s fields has its unit."""

    def __init__(self, recording: Recording, plant: str | None) -> None:
        recording.check_plant(plant)
        self.recording, self.plant, self.units = recording, plant, units(recording.scenario)
        numbers = layout.row_type(recording.scenario)
        self.schema = pa.schema(
            pa.field(
                name,
                pa.dictionary(kind, pa.string()) if name in layout.WORDED else kind,
                metadata={"unit": unit} if unit else None,
            )
            for name, unit in self.units.items()
            for kind in [pa.from_numpy_dtype(numbers[name])]
        )

    def steps(self) -> Iterator[pa.Table]:
        """Yield the steps, a file of the recording at a time."""
        for table in self.recording.tables(self.plant):
            yield table.cast(self.schema)

    def events(self) -> list[Event]:
        """Return the plant's events, or all."""
        return [each for each in self.recording.events if self.plant in (None, each.plant)]

    def event_table(self) -> pa.Table:
        """Return `events` as a table."""
        return pa.Table.from_pylist([each._asdict() for each in self.events()], layout.EVENTS)


def load_run(folder: str | os.PathLike[str], plant: str | None = None) -> "pandas.DataFrame":
    """Return a recorded run with a row for each step, of one plant or of all.

    `attrs["units"]` maps columns to units. The `event` column has a line of "kind: text" for each
    event, at its plant's next step, and is missing elsewhere.
    """
    tables = Tables(Recording(folder), plant)
    frame = pa.concat_tables([tables.schema.empty_table(), *tables.steps()]).to_pandas()
    for name in layout.WORDED:
        frame[name] = frame[name].cat.remove_unused_categories()
    frame["event"] = _event_column(frame, tables.events()).to_pandas()
    frame.attrs["units"] = {name: unit for name, unit in tables.units.items() if unit}
    return frame


def _event_column(frame: "pandas.DataFrame", events: list[Event]) -> pa.Array:
    by_plant, lines = defaultdict(list), defaultdict(list)
    for event in events:
        by_plant[event.plant].append(event)
    for plant, own in by_plant.items():
        rows = np.flatnonzero(frame["plant"] == plant)
        if len(rows):
            after = np.searchsorted(frame["step"].to_numpy()[rows], [each.step for each in own])
            for row, event in zip(rows.take(after, mode="clip").tolist(), own, strict=True):
                lines[row].append(f"{event.kind}: {event.text}")
    codes = np.full(len(frame), -1, np.int32)
    codes[list(lines)] = np.arange(len(lines))
    texts = pa.array(map("\n".join, lines.values()), pa.string()).dictionary_encode()
    return texts.take(pa.array(codes, mask=codes < 0))


def write_parquet(tables: Tables, steps: Path, events: Path) -> int:
    """Write the two files, and return the number of steps."""
    count = 0
    options = {"compression": "zstd", "use_dictionary": list(layout.WORDED)}
    with pyarrow.parquet.ParquetWriter(steps, tables.schema, **options) as writer:
        for table in tables.steps():
            writer.write_table(table)
            count += len(table)
    pyarrow.parquet.write_table(tables.event_table(), events)
    return count


def write_csv(tables: Tables, steps: Path, events: Path, units: Path) -> int:
    """Write the three files, and return the number of steps. Numbers read back exactly."""
    count = 0
    with pyarrow.csv.CSVWriter(steps, _inert_table(tables.schema.empty_table()).schema) as writer:
        for table in tables.steps():
            writer.write_table(_inert_table(table))
            count += len(table)
    pyarrow.csv.write_csv(_inert_table(tables.event_table()), events)
    listed = pa.table({"column": list(tables.units), "unit": list(tables.units.values())})
    pyarrow.csv.write_csv(_inert_table(listed), units)
    return count


def _inert_table(table: pa.Table) -> pa.Table:
    """The header needs nothing, since a signal's name follows its group's."""
    for index, field in enumerate(table.schema):
        if pa.types.is_string(field.type) or pa.types.is_dictionary(field.type):
            coded = table[index].combine_chunks().dictionary_encode()
            words = pa.array(map(inert, coded.dictionary.to_pylist()), pa.string())
            table = table.set_column(index, field.name, words.take(coded.indices))
    return table
