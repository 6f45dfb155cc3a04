"""What the page plots: a growing recording, kept as each plant's history and latest events."""

import math
import time
from base64 import b64encode
from collections import defaultdict, deque
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dhpctl.arrays import Array
from dhpctl.config.schema import Scenario
from dhpctl.live.history import STRETCHES, WIDTHS, History
from dhpctl.records import layout
from dhpctl.records.follower import Follower
from dhpctl.records.layout import Event
from dhpctl.records.reader import Recording
from dhpctl.records.tables import units

#: Histories are kept for this many plants. Another's begins when it is chosen.
PLANTS = 32
#: The events kept for each plant, and the most that are taken from one reading.
EVENTS, FLOOD = 100, 5000


class Feed:
    """Follows the recording in a run's folder. `grown` is when steps last came."""

    def __init__(self, run: str) -> None:
        recording = Recording(run)
        self.run, self.name, self.grown = run, str(recording.about["name"]), time.monotonic()
        self._scenario, self._panels = recording.scenario, _panels(recording.scenario)
        self._started = datetime.fromisoformat(recording.about["started"]).timestamp()
        self._step_files = Follower(recording.folder, "steps", backlog=2)
        self._event_files = Follower(recording.folder, "events", backlog=100)
        self._histories: dict[str, History] = {}
        self._events = defaultdict[str, deque[Event]](lambda: deque(maxlen=EVENTS))

    def advance(self) -> None:
        """Take in what has been written since the last call."""
        for table in self._step_files.news():
            self.grown = time.monotonic()
            for plant in pc.unique(table["plant"]).to_pylist():
                if plant in self._histories or len(self._histories) < PLANTS:
                    self._history(plant).add(table.filter(pc.equal(table["plant"], plant)))
        for table in self._event_files.news():
            for row in table[-FLOOD:].to_pylist():
                self._events[row["plant"]].append(Event(**row))

    def close(self) -> None:
        """Let go of the files."""
        self._step_files.close()
        self._event_files.close()

    def view(self, plant: str, width: int | None) -> dict[str, Any] | None:
        """Return a plant's plots and events, or None if it has no steps yet.

        A series holds each stretch's least and greatest value in turn.
        """
        history = self._history(plant)
        self._histories[plant] = self._histories.pop(plant)  # the last to be given up
        if not history.latest:
            return None
        window, period = history.window(width), self._scenario.period
        pairs = np.stack([window.low, window.high], axis=1).reshape(-1, len(history.columns))
        series = dict(zip(history.columns, pairs.T, strict=True))
        seconds, steps = series.pop("periods") * period, series.pop("step")
        events = [
            {
                "kind": each.kind,
                "text": each.text,
                "date": self._started + each.clock,
                "at": float(np.interp(each.step, steps, seconds))
                if each.step >= steps[0]
                else None,
            }
            for each in self._events[plant]
        ]
        return {
            "period": period,
            "windows": {each: each * STRETCHES * period for each in WIDTHS},
            "panels": self._panels,
            "modes": layout.MODES,
            "seconds": _packed(seconds),
            "series": {name: _packed(values) for name, values in series.items()},
            "latest": {
                k: each if math.isfinite(each) else None for k, each in history.latest.items()
            },
            "latency": np.percentile(history.latencies, [50, 99]).tolist(),
            "events": events,
        }

    def _history(self, plant: str) -> History:
        if plant not in self._histories:
            if len(self._histories) >= PLANTS:
                del self._histories[next(iter(self._histories))]
            self._histories[plant] = History(layout.signal_columns(self._scenario))
        return self._histories[plant]


def _packed(values: Array) -> str:
    """JSON has no NaN, and is slow with many numbers."""
    return b64encode(values.astype("<f8").tobytes()).decode()


def _panels(scenario: Scenario) -> list[dict[str, Any]]:
    """Return a plot for each signal: its `column`, with a `target` or what was `applied`."""
    unit = units(scenario)

    def panel(title: str, column: str, **more: object) -> dict[str, Any]:
        return {"title": title, "column": column, "unit": unit[column], "limits": []} | more

    def finite(limits: tuple[float, float]) -> list[float]:
        return list(filter(math.isfinite, limits))

    return [
        *(
            panel(name, f"observation.{name}", limits=finite(each.bounds))
            | ({"target": f"target.{name}"} if each.weight else {})
            for name, each in scenario.observations.items()
        ),
        *(panel(f"Input: {name}", f"observation.{name}") for name in scenario.inputs),
        *(
            panel(
                f"Action: {name}", f"action.{name}", limits=each.limits, applied=f"applied.{name}"
            )
            for name, each in scenario.actions.items()
        ),
        *(panel(f"Estimate: {name}", f"estimate.{name}") for name in scenario.model.estimate),
        panel("Model error", "model_error"),
        panel("Latency", "latency", unit="µs", scale=1e6, log=True),
    ]
