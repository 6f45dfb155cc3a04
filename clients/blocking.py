"""The blocking Python client."""

import os
import select
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

from dhpctl.clients.connection import Connection, Reply

#: In lockstep, a reply is polled for over this many seconds. Waking an idle core can take longer.
EAGER = 300e-6


class Client(Connection):
    """A plant's connection to a service. Entering it with `with` waits for the welcome."""

    def step(
        self,
        observation: Iterable[float],
        *,
        target: Mapping[str, float] | None = None,
        applied: Iterable[float] | None = None,
        end: str | None = None,
        timeout: float | None = None,
    ) -> Reply:
        """Send this period's state and return the reply to it.

        The state after one with an `end` begins a new episode. Raises `Refusal` if the service
        rejects the state, and `TimeoutError` if no reply comes in time; either way the client
        stays usable.
        """
        state = self._state(observation, target, applied, end)
        self._wait(self._exchange(state, timeout), EAGER if timeout is None else 0)
        return self._reply

    def periods(self) -> Iterator[int]:
        """Wait for each period to begin, and yield its number. Those overrun are passed over."""
        while True:
            self._metronome.wait()
            yield self._new_period()

    def control(
        self,
        observation: Iterable[float],
        *,
        target: Mapping[str, float] | None = None,
        end: str | None = None,
    ) -> Reply:
        """Return what to apply, before the period ends.

        With no reply in time, the mode is "held" for a few periods, and then "safe".
        """
        self._wait(self._controlling(observation, target, end))
        return self._reply

    def __enter__(self) -> Self:
        try:
            self._wait(self._exchange(None, None))
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait(self, exchange: Iterator[float], eager: float = 0.0) -> None:
        watched, until = (self._descriptor,), time.perf_counter() + eager
        for seconds in exchange:
            while time.perf_counter() < until and not select.select(watched, (), (), 0)[0]:
                os.sched_yield()
            select.select(watched, (), (), seconds)  # zmq.poll counts milliseconds
