"""One plant's recent steps in fixed memory: the least and the greatest value in each stretch."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dhpctl.arrays import Array

#: A window has this many stretches, each of one of these numbers of periods.
STRETCHES, WIDTHS = 500, (1, 10, 100, 1000, 10_000)
#: Unless one is chosen, the window is the shortest that took this many seconds to happen.
GLANCE = 20.0
#: Latency's percentiles are of this many steps.
TIMED = 2000
#: A `seq` that leaps by more than this is taken for a new numbering.
LEAP = 1_000_000


class Window:
    """`low` and `high` are (stretch, column). Column 0 counts periods."""

    def __init__(self, width: int, columns: int) -> None:
        self.width, self.full = width, False
        self.low = self.high = np.empty((0, columns))

    def add(self, rows: Array) -> None:
        """Take in later rows, and drop the stretches that they push out."""
        oldest = (rows[-1, 0] // self.width - STRETCHES + 1) * self.width
        self.full |= bool((self.low if len(self.low) else rows)[0, 0] < oldest)
        rows, kept = rows[np.searchsorted(rows[:, 0], oldest) :], self.low[:, 0] >= oldest
        low, high = (np.concatenate([each[kept], rows]) for each in (self.low, self.high))
        starts = np.flatnonzero(np.diff(low[:, 0] // self.width, prepend=-1))
        self.low, self.high = np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)


class History:
    """Keeps `signals` against the count of periods, which `seq` gives and which never runs back."""

    def __init__(self, signals: list[str]) -> None:
        self.columns = ["periods", "step", "clock", "latency", "mode", "failed", *signals]
        self.windows = [Window(width, len(self.columns)) for width in WIDTHS]
        self.latest, self.latencies = dict[str, float](), np.empty(0)
        self._seq, self._periods = np.int64(-1), -1.0

    def add(self, steps: pa.Table) -> None:
        """Take in this plant's next steps."""
        seq = steps["seq"].to_numpy()
        rises = np.diff(seq, prepend=self._seq)
        most = LEAP if self.latest else LEAP**2
        periods = self._periods + np.cumsum(np.where((rises > 0) & (rises < most), rises, 1))
        own = {
            "periods": periods,
            "mode": steps["mode"].combine_chunks().indices.to_numpy(),
            "failed": pc.equal(steps["end"], "failed").to_numpy(),
        }
        rows = np.column_stack(
            [own[name] if name in own else steps[name].to_numpy() for name in self.columns]
        )
        for window in self.windows:
            window.add(rows)
        self._seq, self._periods = seq[-1], periods[-1]
        self.latest = dict(zip(self.columns, rows[-1].tolist(), strict=True))
        self.latencies = np.append(self.latencies, steps["latency"][-TIMED:].to_numpy())[-TIMED:]

    def window(self, width: int | None) -> Window:
        """Return the window with stretches of `width`, or else one that suits the plant's pace."""
        if width in WIDTHS:
            return self.windows[WIDTHS.index(width)]
        clock = self.columns.index("clock")
        for window in self.windows:
            if not window.full or window.high[-1, clock] - window.low[0, clock] >= GLANCE:
                break
        return window
