"""What a plant applies each period, whether or not a reply came."""

import math
from collections.abc import Sequence

#: With no reply, the last action is held for this many periods, and then the safe one applies.
PATIENCE = 10


class Watchdog:
    """`idle` is the action before an episode's first. `reach` is the most change in a period."""

    def __init__(
        self,
        safe: Sequence[float | str],
        idle: Sequence[float],
        reach: Sequence[float] | None = None,
        patience: int = PATIENCE,
    ) -> None:
        self._safe, self._idle, self._patience = safe, list(idle), patience
        self._reach = reach or [math.inf] * len(idle)
        self.reset()

    def reset(self) -> None:
        """Begin an episode."""
        self.action, self.silence = self._idle, 0

    @property
    def mode(self) -> str:
        """What the latest action is, if there was no reply: "held" or "safe"."""
        return "held" if self.silence <= self._patience else "safe"

    def advance(self, reply: Sequence[float] | None) -> list[float]:
        """Take this period's reply, if there was one in time, and return the action."""
        self.silence = 0 if reply else self.silence + 1
        holding = self.silence <= self._patience
        wanted = reply or [
            last if holding or isinstance(safe, str) else safe
            for last, safe in zip(self.action, self._safe, strict=True)
        ]
        self.action = [
            min(max(value, last - reach), last + reach)
            for value, last, reach in zip(wanted, self.action, self._reach, strict=True)
        ]
        return self.action
