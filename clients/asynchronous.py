"""The asyncio Python client."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from typing import Self

from dhpctl.clients.connection import Connection, Reply


class AsyncClient(Connection):
    """`Client` for asyncio: enter it with `async with`, and await one `step` at a time."""

    async def step(
        self,
        observation: Iterable[float],
        *,
        target: Mapping[str, float] | None = None,
        applied: Iterable[float] | None = None,
        end: str | None = None,
        timeout: float | None = None,
    ) -> Reply:
        """Send this period's state and return the reply to it, as `Client.step` does."""
        await self._wait(self._exchange(self._state(observation, target, applied, end), timeout))
        return self._reply

    async def periods(self) -> AsyncIterator[int]:
        """Yield each period's number as it begins, as `Client.periods` does."""
        while True:
            while (left := self._metronome.left()) > 0:
                await asyncio.sleep(left)
            self._metronome.wait()
            yield self._new_period()

    async def control(
        self,
        observation: Iterable[float],
        *,
        target: Mapping[str, float] | None = None,
        end: str | None = None,
    ) -> Reply:
        """Return what to apply, before the period ends, as `Client.control` does."""
        await self._wait(self._controlling(observation, target, end))
        return self._reply

    async def __aenter__(self) -> Self:
        try:
            await self._wait(self._exchange(None, None))
        except BaseException:
            self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def _wait(self, exchange: Iterator[float]) -> None:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._descriptor, woken.set)
        try:
            for seconds in exchange:
                timer = loop.call_later(seconds, woken.set)
                await woken.wait()
                woken.clear()
                timer.cancel()
        finally:
            loop.remove_reader(self._descriptor)
