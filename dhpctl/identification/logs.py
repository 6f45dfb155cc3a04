"""A logged run as samples. A row holds what was measured, and the action chosen in reply."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dhpctl.arrays import Array, Flags
from dhpctl.config.schema import Scenario
from dhpctl.identification.columns import Sheet
from dhpctl.identification.samples import Samples, runs

TIMES = ("time", "timestamp", "datetime", "date_time", "t", "time_s", "seconds")
SECONDS = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "min": 60, "h": 3600}
DAY = 86_400
#: The mean period may be out by this share, and a single one by this.
DRIFT, JITTER = 0.02, 0.45

_CLOCK = (
    r"^(?P<date>.*?)(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))?\s*(?P<half>(?i:[ap]m)?)"
)


class Log(NamedTuple):
    """`breaks` counts gaps and resets. Without times, each row is taken to be a period."""

    samples: Samples
    breaks: int
    timed: bool


def read_log(path: Path, scenario: Scenario) -> Log:
    """Read a CSV or Parquet file. Raises `InputError`, which names the cause."""
    wanted = [*scenario.measured, *scenario.actions]
    optional = [name for name in (*TIMES, "episode") if name not in wanted]
    sheet = Sheet(path, wanted, optional)
    for name, unit in scenario.units.items():
        if sheet.columns[name].unit not in (None, unit):
            found = sheet.columns[name].unit
            raise sheet.error(f"{name} is in {found}, and the scenario has {unit}. Convert it.")
    clock = next((name for name in TIMES if name in optional and name in sheet.columns), None)
    numbers = sheet.numbers(wanted + [clock] * sheet.is_numeric(clock) if clock else wanted)
    values = np.column_stack([numbers[name] for name in wanted])
    if len(values) < 2:
        raise sheet.error("there are no rows to learn from.")
    if empty := [name for name in wanted if np.isnan(numbers[name]).all()]:
        raise sheet.error(f"the column for {empty[0]} holds no numbers.")
    joined = np.ones(len(values) - 1, dtype=bool)  # whether each row leads to the next
    if "episode" in optional and "episode" in sheet.columns:
        episodes = sheet.columns["episode"].cells.to_numpy()
        joined &= episodes[1:] == episodes[:-1]
    if clock:
        steps = _steps(sheet, clock, numbers.get(clock))
        if np.sum(steps < 0) > np.sum(steps > 0):  # newest first
            values, steps, joined = values[::-1], -steps[::-1], joined[::-1]
        joined &= _on_time(sheet, steps, scenario.period)
    whole = np.asarray(np.isfinite(values).all(axis=1))
    joined = np.append(False, joined & whole[1:] & whole[:-1])[whole]
    measured, actions = np.hsplit(values[whole], [len(scenario.measured)])
    acted = np.roll(actions, 1 + scenario.delay, axis=0)
    samples = Samples(measured, acted, runs(runs(joined) > scenario.delay))
    return Log(samples, int(np.sum(~joined[1:])), clock is not None)


def _steps(sheet: Sheet, name: str, numbers: Array | None) -> Array:
    """Return the seconds from each row to the next."""
    cells, title, unit = sheet.columns[name]
    if numbers is not None:
        if (unit or "s") not in SECONDS:
            raise sheet.error(f"the unit of {title!r} is not one of: {', '.join(SECONDS)}.")
        return np.diff(numbers) * SECONDS[unit or "s"]
    if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
        return np.asarray(np.diff(cells.to_numpy()) / np.timedelta64(1, "s"))
    for zone in (None, "UTC"):
        try:
            moments = pc.cast(cells, pa.timestamp("ns", zone)).to_numpy()
            return np.asarray(np.diff(moments) / np.timedelta64(1, "s"))
        except pa.ArrowException:
            continue
    return _steps_by_the_clock(sheet, name)


def _steps_by_the_clock(sheet: Sheet, name: str) -> Array:
    """Use the time of day alone, so that the order of day and month does not matter."""
    cells = sheet.columns[name].cells
    parts = pc.extract_regex(pc.cast(cells, pa.string()), _CLOCK)
    if (bad := pc.index(pc.and_(pc.is_valid(cells), pc.is_null(parts)), True).as_py()) >= 0:
        raise sheet.error("is not a time. Write seconds, or 2027-01-31 08:15:00.", name, bad)
    date, *digits, half = (
        np.array(pc.struct_field(parts, key).fill_null("nan").to_pylist())
        for key in ("date", "h", "m", "s", "half")
    )
    h, m, s = (np.char.replace(np.where(d == "", "0", d), ",", ".").astype(float) for d in digits)
    h = np.where(half == "", h, h % 12 + 12 * (np.char.lower(half) == "pm"))
    steps, turned = np.diff(3600 * h + 60 * m + s), date[1:] != date[:-1]
    wrapped = np.abs(steps) > DAY / 2
    return np.where(turned & ~wrapped, np.nan, steps - wrapped * np.sign(steps) * DAY)


def _on_time(sheet: Sheet, steps: Array, period: float) -> Flags:
    on_time = np.abs(steps / period - 1) < JITTER
    usual = steps[on_time].mean() if on_time.mean() > 0.5 else np.median(np.nan_to_num(steps))
    if usual == 0:
        raise sheet.error("the times are too coarse to tell rows apart. Refine or remove them.")
    if abs(usual / period - 1) > DRIFT or on_time.mean() <= 0.5:
        raise sheet.error(
            f"most rows are {usual:.4g} s apart, or uneven, and the scenario's period is "
            f"{period:g} s. Change the period, log at that one, or give the unit: `time (ms)`."
        )
    return np.asarray(on_time)
