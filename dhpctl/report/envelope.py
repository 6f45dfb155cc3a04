"""Long series in little room: a line that keeps its spikes, and stretches of time."""

import numpy as np

from dhpctl.arrays import Array, Flags

#: Stretches closer than this share of the time so far are joined.
CLOSE = 1 / 400
#: A value is cut to this size, since an axis cannot span all that a float can hold.
HUGE = 1e100


class Envelope:
    """At most `room` points of a growing series: the least and greatest of every `stride`."""

    def __init__(self, room: int) -> None:
        self._room, self.stride = room, 1
        self.x: Array = np.zeros(0)
        self.y: Array = np.zeros(0)

    def add(self, x: Array, y: Array) -> None:
        """Go on with the series. What is not finite becomes a gap."""
        while len(self.x) + len(x) / max(self.stride / 2, 1) + 2 > self._room:
            self.x, self.y = _extremes(self.x, self.y, 4)
            self.stride = max(2 * self.stride, 4)
        x, y = _extremes(x, y, self.stride)
        self.x = np.hstack([self.x, x])
        self.y = np.hstack([self.y, np.where(np.isfinite(y), np.clip(y, -HUGE, HUGE), np.nan)])

    @property
    def empty(self) -> bool:
        """Whether there is no number to draw."""
        return bool(np.isnan(self.y).all())


def _extremes(x: Array, y: Array, stride: int) -> tuple[Array, Array]:
    """Return the least and the greatest point of every `stride`, in their order."""
    if stride == 1 or len(y) <= 2:
        return x, y
    lows = highs = np.pad(y, (0, -len(y) % stride), mode="edge").reshape(-1, stride)
    if not (finite := np.isfinite(lows)).all():
        lows, highs = np.where(finite, lows, np.inf), np.where(finite, lows, -np.inf)
    places = np.sort([lows.argmin(axis=1), highs.argmax(axis=1)], axis=0)
    places[1, places[0] == places[1]] = stride - 1  # a level stretch keeps both its ends
    chosen = np.minimum((places + stride * np.arange(len(lows))).T.ravel(), len(y) - 1)
    return x[chosen], y[chosen]


class Stretches:
    """When something held. Those too close to tell apart on a screen are joined."""

    def __init__(self, period: float) -> None:
        self._period = period
        self.begins: Array = np.zeros(0)
        self.ends: Array = np.zeros(0)

    def add(self, time: Array, holds: Flags) -> None:
        """Go on, with the time of each step and whether it held then."""
        if not holds.any():
            return
        begins = np.hstack([self.begins, time[holds]])
        ends = np.hstack([self.ends, time[holds] + self._period])
        apart = begins[1:] - ends[:-1] > max(CLOSE * time[-1], self._period / 2)
        self.begins, self.ends = begins[np.hstack([True, apart])], ends[np.hstack([apart, True])]
