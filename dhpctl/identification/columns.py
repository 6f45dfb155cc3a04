"""Named columns of a CSV or Parquet file, as numbers. A blank cell is NaN."""

import csv
import io
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from dhpctl.arrays import Array
from dhpctl.errors import InputError

#: The header must be within this many lines of the top.
TITLE_LINES = 100
MAX_BYTES = 1 << 30
BLANKS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-"]

_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
_UNIT = re.compile(r"(.*?)\s*[(\[](.*)[)\]]")


class Column(NamedTuple):
    """A column's cells, its title, and the unit in that title."""

    cells: Any
    title: str
    unit: str | None


class Sheet:
    """A file's `columns`, under those of the `wanted` and `optional` names that it has."""

    def __init__(self, path: Path, wanted: Collection[str], optional: Collection[str]) -> None:
        self.path, self._wanted, self._names = path, wanted, [*wanted, *optional]
        try:
            if path.stat().st_size > MAX_BYTES:
                raise self.error("a log may hold at most 1 GiB. Cut it down.")
            parquet = path.suffix.lower() in (".parquet", ".pq")
            table = pyarrow.parquet.read_table(path) if parquet else self._csv()
        except OSError as error:
            raise self.error(f"{error.strerror or error}.") from None
        except (pa.ArrowException, csv.Error) as error:
            raise self.error(f"{str(error)[:200]}. Give a CSV or Parquet file.") from None
        found = self._matched(table.column_names)
        if missing := [name for name in wanted if name not in found]:
            raise self._lacking(missing)
        cells = {name: _trimmed(table.column(index)) for name, (index, _) in found.items()}
        filled = np.any([pc.is_valid(each).to_numpy() for each in cells.values()], axis=0)
        self._rows = np.flatnonzero(filled)
        if self._rows.size and all(_is_label(cells[name][self._rows[0]]) for name in wanted):
            units = {name: str(each[self._rows[0]].as_py() or "") for name, each in cells.items()}
            found = {
                name: (i, unit or units[name].strip("()[]")) for name, (i, unit) in found.items()
            }
            self._rows = self._rows[1:]
        self.columns = {
            name: Column(cells[name].take(self._rows), table.column_names[index], unit or None)
            for name, (index, unit) in found.items()
        }

    def error(self, message: str, column: str | None = None, index: int = 0) -> InputError:
        """Return an error in this file, or in one cell of it."""
        if column is None:
            return InputError(f"{self.path}: {message}")
        cells, title, _ = self.columns[column]
        place = f"row {self._rows[index] + 1} under the header, column {title!r}"
        return InputError(f"{self.path}, {place}: {cells[index].as_py()!r} {message}")

    def numbers(self, names: Collection[str]) -> Mapping[str, Array]:
        """Return columns as numbers. They must agree on the decimal mark."""
        text = [name for name in names if _is_text(self.columns[name].cells.type)]
        for name in text:
            if (bad := self._first(name, _NUMBER, False)) is not None:
                raise self.error("is not a plain number. Mend it, or blank it.", name, bad)
        commas, points = ({name: self._first(name, mark) for name in text} for mark in (",", r"\."))
        name, index = next(((k, at) for k, at in commas.items() if at is not None), ("", 0))
        if name and any(at is not None for at in points.values()):
            raise self.error("has a comma, and other numbers have points. Use one.", name, index)
        grouped = r"^[+-]?[1-9]\d{0,2},\d{3}$|^[^,]*$"
        if name and all(self._first(each, grouped, False) is None for each in text):
            raise self.error("may have a decimal or a thousands comma. Use points.", name, index)
        return {name: self._converted(name) for name in names}

    def is_numeric(self, name: str) -> bool:
        """Return whether a column begins with a number."""
        cells = self.columns[name].cells.drop_null()
        if _is_text(cells.type):
            return not len(cells) or bool(re.match(_NUMBER, cells[0].as_py()))
        return not pa.types.is_temporal(cells.type)

    def _converted(self, name: str) -> Array:
        cells, title, _ = self.columns[name]
        try:
            if _is_text(cells.type):
                cells = pc.replace_substring(cells, ",", ".")
            values = pc.cast(cells, pa.float64(), safe=False).to_numpy()
        except pa.ArrowException:
            raise self.error(f"column {title!r} holds {cells.type}. Give it numbers.") from None
        return np.where(np.isfinite(values), values, np.nan)

    def _first(self, name: str, pattern: str, matching: bool = True) -> int | None:
        at = pc.index(pc.match_substring_regex(self.columns[name].cells, pattern), matching).as_py()
        return None if at < 0 else int(at)

    def _csv(self) -> Any:
        """Read from the first line that names every wanted column, with that line's delimiter."""
        text = self.path.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in text[:1000]:
            raise self.error("this is not UTF-8 text. Save it as CSV UTF-8, or as .parquet.")
        lines, fewest = text.split("\n", TITLE_LINES), list(self._wanted)
        for skipped, line in enumerate(lines[:TITLE_LINES]):
            for delimiter in ",;\t|":
                titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                found = self._matched(titles)
                fewest = min(fewest, [name for name in self._wanted if name not in found], key=len)
                if not fewest and not any(map(str.strip, lines[skipped + 1 :])):
                    raise self.error("there are no rows under the header.")
                if not fewest:
                    return _table("\n".join([*lines[skipped + 1 :], ""]), titles, delimiter)
        raise self._lacking(fewest)

    def _matched(self, titles: list[str]) -> dict[str, tuple[int, str | None]]:
        """Match names to titles, exactly if possible, or else without case or a unit."""
        found: dict[str, tuple[int, str | None]] = {}
        for name in self._names:
            exact: list[tuple[int, str | None]] = [
                (i, None) for i, title in enumerate(titles) if title.strip() == name
            ]
            parts = [(i, *_parts(t)) for i, t in enumerate(titles) if t.strip() not in self._names]
            matches = exact or [(i, unit) for i, word, unit in parts if word == _parts(name)[0]]
            if len(matches) > 1:
                raise self.error(f"two columns are called '{name}'. Rename or remove one.")
            if matches:
                found[name] = matches[0]
        return found

    def _lacking(self, names: list[str]) -> InputError:
        return self.error(f"no header names {', '.join(names)}. Name columns as in the scenario.")


def _table(text: str, titles: list[str], delimiter: str) -> Any:
    first = next((line for line in text.split("\n", TITLE_LINES) if line.strip()), "")
    # A delimiter may close the header's line, or every line but that one.
    titles = titles[: len(titles) - (not titles[-1].strip())] + [""] * first.endswith(delimiter)
    titles = titles[: len(next(csv.reader([first], delimiter=delimiter), titles))]
    return pyarrow.csv.read_csv(
        io.BytesIO(text.encode()),
        pyarrow.csv.ReadOptions(column_names=titles),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            invalid_row_handler=lambda row: (
                "error" if row.text.strip(f"{delimiter} \t") else "skip"
            ),
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(titles, pa.string())),
    )


def _parts(title: str) -> tuple[str, str | None]:
    match = _UNIT.fullmatch(title := title.strip().lstrip("# "))
    word, unit = match.groups() if match else (title, None)
    return re.sub(r"[\s_-]+", "_", word).casefold(), unit


def _is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _is_label(cell: Any) -> bool:
    return _is_text(cell.type) and not re.match(r"[+-]?[.,]?\d+($|[^/\d])", cell.as_py() or "")


def _trimmed(cells: Any) -> Any:
    if not _is_text(cells.type):
        return cells
    cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), "−", "-")
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(BLANKS)), None, cells)
