"""What a report keeps of one plant's steps, which it sees a file at a time."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from dhpctl.arrays import Array, Flags
from dhpctl.config.schema import Scenario
from dhpctl.records import layout
from dhpctl.records.layout import Event
from dhpctl.report.envelope import Envelope, Stretches

#: Latencies are counted in bins of this many to a decade, from 10 ns to 100 s.
BINS, LEAST, DECADES = 100, -8, 10
#: So many steps are kept whole, for the animation, and so many episodes' first observations.
OPENING, STARTS = 50_000, 10
#: A plant with more measured signals than this is not one that is animated.
FEW = 8


def _numbers(column: pa.Array) -> Any:
    return np.from_dlpack(column)  # `to_numpy` would import pandas, which is slow


def _is(column: pa.ChunkedArray, word: str) -> Flags:
    words = column.combine_chunks()
    matches = np.array([each == word for each in words.dictionary.to_pylist()])
    return np.asarray(matches[_numbers(words.indices)])


class History:
    """Time is counted in periods of `seq`, and goes on across hellos, whatever the plant says.

    With `from_seq` it begins at the first `seq`, as the simulator's does, and otherwise at 0.
    """

    def __init__(self, scenario: Scenario, events: list[Event], room: int, from_seq: bool) -> None:
        self._scenario, self._from_seq, self.events = scenario, from_seq, events
        self._event_steps = np.array([each.step for each in events], dtype=np.int64)
        self._kinds = np.array([each.kind for each in events], dtype=str)
        #: When each event happened. One that no step followed is at the end.
        self.event_times: Array = np.zeros(len(events))
        self.lines = {
            name: Envelope(room) for name in [*layout.signal_columns(scenario), "latency"]
        }
        #: Periods that had no timely reply, before or at each step.
        self.missed = Envelope(room)
        self.modes = {mode: Stretches(scenario.period) for mode in layout.MODES[1:]}
        self.steps = self.failures = self.skipped = self.late = self._placed = 0
        self.latencies, self.slowest = np.zeros(BINS * DECADES), 0.0
        #: For each episode: when it began, its steps, and its weighted squared errors' sum.
        self.began, self.lengths, self.errors = np.zeros((3, 0))
        self.failed_at: Array = np.zeros(0)
        self.starts: list[Array] = []
        #: The time and the measured signals of the first steps, as rows.
        self.opening: Array = np.zeros((1 + len(scenario.measured), 0))
        self._tick, self._seq, self._episode, self._ended = -1.0, math.inf, math.nan, True

    @property
    def duration(self) -> float:
        """Seconds of the plant's time."""
        return (self._tick + 1) * self._scenario.period

    def latency(self, share: float) -> float:
        """Return the latency that `share` of the replies kept under, to about 1%."""
        at = np.searchsorted(np.cumsum(self.latencies), share * self.latencies.sum())
        return min(float(10 ** (LEAST + (at + 0.5) / BINS)), self.slowest)

    def add(self, table: pa.Table) -> None:
        """Take in the plant's next steps."""
        numbers = {
            name: _numbers(table[name].combine_chunks())
            for name in table.column_names
            if name not in layout.WORDED
        }
        time, skipped, fresh = self._count(numbers, ~_is(table["end"], ""))
        for name, line in self.lines.items():
            line.add(time, numbers[name])
        for mode, stretches in self.modes.items():
            stretches.add(time, _is(table["mode"], mode))
        self._time(time, numbers["latency"], skipped)
        self._divide(time, numbers, fresh)
        failed = _is(table["end"], "failed")
        self.failed_at = np.hstack([self.failed_at, time[failed]])
        self.steps, self.failures = self.steps + len(time), self.failures + int(failed.sum())
        if self.steps - len(time) < OPENING and len(self._scenario.measured) <= FEW:
            rows = [time, *(numbers[f"observation.{name}"] for name in self._scenario.measured)]
            self.opening = np.hstack([self.opening, [each[:OPENING] for each in rows]])[:, :OPENING]

    def _count(self, numbers: Mapping[str, Any], ended: Flags) -> tuple[Array, Array, Flags]:
        """Return each step's time, the periods skipped before it, and if it begins an episode."""
        seq, episode = numbers["seq"].astype(float), numbers["episode"]
        due = slice(self._placed, np.searchsorted(self._event_steps, numbers["step"][-1], "right"))
        rows, kinds = np.searchsorted(numbers["step"], self._event_steps[due]), self._kinds[due]
        hello = np.zeros(len(seq), dtype=bool)
        hello[rows[kinds == "hello"]] = True
        rises = np.where(hello, 1, np.maximum(np.diff(seq, prepend=self._seq), 1))
        fresh = hello | (np.diff(episode, prepend=self._episode) != 0)
        fresh |= np.hstack([self._ended, ended[:-1]])
        skipped = (rises - 1) * ~fresh
        skipped[rows[kinds == "lost"]] = 0
        if self._from_seq and not self.steps:
            rises[0] += max(seq[0], 0)
        ticks = self._tick + np.cumsum(rises)
        time = ticks * self._scenario.period
        self.event_times[due], self.event_times[due.stop :] = time[rows], time[-1]
        self._tick, self._seq, self._episode = ticks[-1], seq[-1], episode[-1]
        self._ended, self._placed = ended[-1], due.stop
        return time, skipped, fresh

    def _time(self, time: Array, latency: Array, skipped: Array) -> None:
        late = (latency > self._scenario.period) & (self._scenario.clock != "lockstep")
        self.skipped, self.late = self.skipped + int(skipped.sum()), self.late + int(late.sum())
        missed = skipped + late
        self.missed.add(time[missed > 0], missed[missed > 0])
        known = latency[np.isfinite(latency)]
        bins = BINS * (np.log10(np.maximum(known, 10.0**LEAST)) - LEAST)
        size = len(self.latencies)
        self.latencies += np.bincount(np.clip(bins, 0, size - 1).astype(int), minlength=size)
        self.slowest = float(known.max(initial=self.slowest))

    def _divide(self, time: Array, numbers: Mapping[str, Any], fresh: Flags) -> None:
        """Add the steps to their episodes, of which the first may have begun already."""
        squares = np.zeros(len(time))
        with np.errstate(all="ignore"):
            for name, each in self._scenario.observations.items():
                if each.weight:
                    error = numbers[f"observation.{name}"] - numbers[f"target.{name}"]
                    error = (error + math.pi) % math.tau - math.pi if each.wraps else error
                    squares += each.weight * error**2
        episodes = np.cumsum(fresh)
        lengths, errors = np.bincount(episodes), np.bincount(episodes, squares)
        self.lengths[-1:] += lengths[0]
        self.errors[-1:] += errors[0]
        self.began = np.hstack([self.began, time[fresh]])
        self.lengths = np.hstack([self.lengths, lengths[1:]])
        self.errors = np.hstack([self.errors, errors[1:]])
        for row in np.flatnonzero(fresh)[: STARTS - len(self.starts)]:
            names = self._scenario.measured
            self.starts.append(np.array([numbers[f"observation.{name}"][row] for name in names]))
