"""What a recording holds, and where.

A run's folder has `recording/`, with a description, the controller as it began, and numbered
pairs of Arrow IPC streams: steps, and events.
"""

import struct
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dhpctl.config.schema import Scenario

FORMAT = 1
SCENARIO, CHECKPOINT = "scenario.yaml", "controller.npz"
SUMMARY, REPORT = "summary.json", "report.html"
FOLDER, ABOUT, START = "recording", "about.json", "start.npz"
MODES, ENDS = ("actor", "exploring", "fallback"), ("", "failed", "timeout")

#: A step's own columns, as `struct` packs them. The signals' columns follow, all float64.
OWN = {
    "step": "q",  # counts the rows of all plants
    "plant": "i",
    "episode": "q",
    "seq": "q",
    "time": "d",  # the plant's; NaN if it sent none
    "clock": "d",  # seconds from the recording's start to the state's arrival
    "latency": "d",  # seconds from then until the reply had left
    "mode": "b",
    "end": "b",
    "landed": "b",  # a bit for each kind of background work that was put to use
}
#: Columns that are kept as numbers and read as words.
WORDED = ("plant", "mode", "end")


class Event(NamedTuple):
    """What happened to a plant's controller just before `step`, or while that was worked out."""

    step: int
    plant: str
    clock: float
    kind: str
    text: str
    detail: str  # JSON


EVENTS = pa.schema(
    zip(Event._fields, [pa.int64(), pa.string(), pa.float64(), *[pa.string()] * 3], strict=True)
)


def columns_of(scenario: Scenario) -> dict[str, list[str]]:
    """Return the signals' columns, by their group."""
    groups: dict[str, Iterable[str]] = {
        "observation": scenario.measured,
        "action": scenario.actions,
        "applied": scenario.actions,
        "target": scenario.observations,
        "estimate": scenario.estimated,
    }
    return {group: [f"{group}.{name}" for name in names] for group, names in groups.items()}


def signal_columns(scenario: Scenario) -> list[str]:
    """Return the signals' columns. `model_error` is the last prediction's, in half-ranges."""
    return [*chain(*columns_of(scenario).values()), "model_error"]


def row_type(scenario: Scenario) -> np.dtype[np.void]:
    """Return the type of one packed step."""
    return np.dtype([*OWN.items(), *((name, "d") for name in signal_columns(scenario))])


def row_struct(scenario: Scenario) -> struct.Struct:
    """Return what packs a step. It takes the targets as bytes, and all that follows them too."""
    listed, targets = len(scenario.measured) + 2 * len(scenario.actions), len(scenario.observations)
    rest = len(signal_columns(scenario)) - listed - targets
    return struct.Struct(f"={''.join(OWN.values())}{listed}d{8 * targets}s{8 * rest}s")


def step_of(row: bytes) -> int:
    """Return a packed step's number."""
    return int(struct.unpack_from(f"={OWN['step']}", row)[0])


def stream(folder: Path, kind: str, number: int) -> Path:
    """Return the path of a recording's numbered file of "steps" or "events"."""
    return folder / f"{kind}-{number:06}.arrows"


def streams(folder: Path, kind: str) -> list[Path]:
    """Return a recording's files of one kind, oldest first."""
    return sorted(folder.glob(f"{kind}-*.arrows"))
