"""Periods counted from a fixed origin, so that lateness never adds up."""

import time

#: A period under this many seconds leaves no room to wake late, or for a reply to wait its turn.
BRISK = 0.005
#: Sleeping wakes late, so this much of the end of a brisk wait is spun.
SPIN = 200e-6


class Metronome:
    """Period K begins K periods after the first use. `count` is the present one."""

    def __init__(self, period: float) -> None:
        self._period, self._origin, self.count = period, 0.0, -1

    def left(self) -> float:
        """Return the seconds until the present period ends, which may be negative."""
        now = time.perf_counter()
        self._origin = self._origin or now
        return self._origin + (self.count + 1) * self._period - now

    def wait(self) -> None:
        """Wait for the next period to begin, unless it already has."""
        if (left := self.left() - SPIN * (self._period < BRISK)) > 0:
            time.sleep(left)
        while self.left() > 0:
            pass
        self.count += 1

    def catch_up(self) -> int:
        """Move on to the period that is running now, and return how many were passed over."""
        passed = max(-int(self.left() // self._period), 0)
        self.count += passed
        return passed
