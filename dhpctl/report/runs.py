"""The runs that a report overlays: one for each plant of each folder."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from dhpctl.config.schema import Scenario
from dhpctl.errors import InputError
from dhpctl.records import layout
from dhpctl.records.layout import Event
from dhpctl.records.reader import Recording
from dhpctl.report.history import History

#: One for each run, told apart by the colour-blind too (Okabe and Ito, 2008, a little darker).
COLOURS = "#0072b2", "#d98300", "#009e73", "#c25b96", "#56b4e9", "#7a5195", "#8c6d31", "#444444"
#: Points in all the lines of a report, and at most in one.
POINTS, LINE = 280_000, 24_000


@dataclass(eq=False)
class Run:
    """One plant's part of a recording. `plant` is None if none ever came."""

    label: str
    colour: str
    recording: Recording
    plant: str | None
    history: History
    #: What `dhpctl run` found on the plant's side.
    summary: dict[str, Any] | None
    #: Whether the plant was the simulator, so that the scenario's events happened.
    simulated: bool

    @property
    def scenario(self) -> Scenario:
        """The scenario as it was resolved."""
        return self.recording.scenario

    def said(self, sentence: str, runs: int) -> str:
        """Return a sentence about this run, which names it if there are several `runs`."""
        return f"{self.label}: {sentence}" if runs > 1 else sentence


def read_runs(
    folders: Sequence[str | os.PathLike[str]], plant: str | None
) -> tuple[list[Run], list[str]]:
    """Return the runs of `plant`, or of every plant, and the plants that found no colour left."""
    if not 1 <= len(folders) <= len(COLOURS):
        raise InputError(f"{len(folders)} folders were given. Give from 1 to {len(COLOURS)}.")
    recordings = [Recording(each) for each in folders]
    for recording in recordings:
        recording.check_plant(plant)
    wanted: list[list[str | None]] = [
        [plant] if plant is not None else [*each.plants] or [None] for each in recordings
    ]
    spare, others = len(COLOURS) - len(recordings), list[str]()
    for names in wanted:
        others += map(str, names[1 + spare :])
        del names[1 + spare :]
        spare -= len(names) - 1
    lines = sum(
        len(names) * (len(layout.signal_columns(each.scenario)) + 3)
        for each, names in zip(recordings, wanted, strict=True)
    )
    runs, room = list[Run](), min(max(POINTS // lines, 16), LINE)
    for recording, folder, names in zip(recordings, _labels(recordings), wanted, strict=True):
        summary, scenario, first = _summary(recording.run), recording.scenario, len(runs)
        for name in names:
            label = f"{folder}, {name}" if len(recordings) > 1 else str(name)
            label = label if len(recording.plants) > 1 else folder
            events = [each for each in recording.events if each.plant == name]
            namesake = name == recording.about.get("name")
            simulated = summary is not None or (namesake and not _is_real(events))
            history = History(scenario, events, room, simulated)
            runs.append(
                Run(label, COLOURS[len(runs)], recording, name, history, summary, simulated)
            )
        _read_steps(recording, runs[first:])
    return runs, others


def _is_real(events: list[Event]) -> bool:
    """Return whether any hello was not the simulator's. Some recordings do not say."""
    hellos = (json.loads(each.detail) for each in events if each.kind == "hello")
    return any(each.get("simulated") is False for each in hellos)


def _read_steps(recording: Recording, runs: list[Run]) -> None:
    shared = len(recording.plants) > 1
    for table in recording.tables():
        for run in runs:
            if len(own := table.filter(pc.field("plant") == run.plant) if shared else table):
                run.history.add(own)


def _labels(recordings: list[Recording]) -> list[str]:
    """Return the shortest endings of the folders' paths that tell them apart."""
    paths = [each.run.resolve().parts for each in recordings]
    size = 1
    while len({each[-size:] for each in paths}) < len(set(paths)):
        size += 1
    labels, seen = [], Counter[str]()
    for parts in paths:
        seen[label := str(Path(*parts[-size:]))] += 1
        labels.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return labels


def _summary(folder: Path) -> dict[str, Any] | None:
    """Return the run's summary, unless it has none or a crash cut that short."""
    try:
        summary = json.loads((folder / layout.SUMMARY).read_bytes())
    except (OSError, ValueError):
        return None
    return summary if isinstance(summary, dict) and "episodes" in summary else None
