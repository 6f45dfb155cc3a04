"""A plant's samples, in a fixed amount of memory."""

import numpy as np

from dhpctl.arrays import Array
from dhpctl.identification.samples import Frame, Samples

CAPACITY = 4096
#: When the journal is full, this many of the newest rows stay, and the liveliest of the rest.
NEWEST = 512


class Journal:
    """`run` is the next row's: 0 unless it follows the last."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self.count, self.run = frame, 0, 0
        measured, acted = (np.zeros((CAPACITY, n)) for n in (len(frame.scale), frame.actions))
        self._rows = Samples(measured, acted, np.zeros(CAPACITY, dtype=np.int64))

    def add(self, measured: Array, acted: Array) -> None:
        """Note one period."""
        if self.count == CAPACITY:
            self.replace(self._rows)
        at, rows = self.count, self._rows
        rows.measured[at], rows.acted[at], rows.run[at] = measured, acted, self.run
        self.count, self.run = at + 1, self.run + 1

    def samples(self, most: int = CAPACITY) -> Samples:
        """Return a copy of the newest rows."""
        return self._rows.rows(slice(max(self.count - most, 0), self.count))

    def latest(self, count: int) -> Array:
        """Return the last `count` measurements, newest first. A run's oldest fills the rest."""
        ages = np.minimum(np.arange(count), self.run - 1)
        return self._rows.measured.take(self.count - 1 - ages, axis=0)

    def replace(self, samples: Samples) -> None:
        """Hold `samples`, or as many as leave room for more."""
        if len(samples.run) >= CAPACITY:
            kept = self._frame.lively(samples, CAPACITY // 2)
            kept[np.flatnonzero(kept)[: -CAPACITY // 2]], kept[-NEWEST:] = False, True
            samples = samples.rows(kept)
        self.count = len(samples.run)
        self.run = min(self.run, int(samples.run[-1]) + 1) if self.count else 0
        for mine, given in zip(self._rows, samples, strict=True):
            mine[: self.count] = given
