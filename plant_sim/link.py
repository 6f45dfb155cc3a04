"""Running the simulated plant against a service, in lockstep or in real time."""

import gc
import time
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from dhpctl.clients import Client, Refusal
from dhpctl.clients.metronome import Metronome
from dhpctl.errors import InputError, RunError
from dhpctl.plant_sim.simulation import Simulation, outcome

#: In real time, only a period this long leaves room to draw a progress bar.
SLOW = 0.01


class _Simulator(Client):
    """Says in its hello that it is no real plant, so that the scenario's events do happen."""

    def __enter__(self) -> Self:
        self._hello["simulated"] = True
        return super().__enter__()


class Link:
    """Exchanges one state each period, and keeps the time.

    In real time, period K begins K periods after the first, whatever happened before. A reply
    counts only if it comes before the next period begins. If a whole period has already gone
    by, its state is not sent. Both are deadline misses, and the plant moves on without a reply.
    """

    def __init__(
        self, client: Client, period: float | None, progress: Callable[[int], None]
    ) -> None:
        self._client, self._period, self._progress = client, period, progress
        self._metronome, self._drawn, self._count = Metronome(period or 0), 0.0, 0
        self.round_trips, self.misses = array("f"), 0

    def control(
        self,
        observation: list[float],
        target: dict[str, float] | None,
        applied: list[float] | None,
        end: str | None,
    ) -> list[float] | None:
        """Return the service's action for this period, or None if it is not in time."""
        if (now := time.perf_counter()) > self._drawn + 0.2 and (self._period or 1) >= SLOW:
            self._drawn = now
            self._progress(self._count)
        timeout = None
        if self._period:
            self._metronome.wait()
            timeout = self._metronome.left()
        self._count += 1
        if timeout is not None and timeout <= 0 and not (target or end):
            self._client.skip()
            self.misses += 1
            return None
        began = time.perf_counter()
        try:
            reply = self._client.step(
                observation, target=target, applied=applied, end=end, timeout=timeout
            )
        except TimeoutError:
            if timeout is None:
                raise
            self.misses += 1
            return None
        self.round_trips.append(taken := time.perf_counter() - began)
        if timeout is not None and taken > timeout:
            self.misses += 1
            return None
        return reply.action


def run_against(
    simulation: Simulation,
    endpoint: str,
    keys: Path | None,
    name: str,
    progress: Callable[[int, int], None],
) -> dict[str, Any]:
    """Run `simulation` under the service at `endpoint`, and return its outcome and timing."""
    scenario = simulation.problem.scenario
    clock = scenario.clock or "realtime"
    names = scenario.measured, list(scenario.actions)
    try:
        with _Simulator(
            name,
            scenario.period,
            *names,
            endpoint=endpoint,
            units=scenario.units,
            clock=clock,
            keys=keys,
        ) as client:
            link = Link(
                client,
                scenario.period if clock == "realtime" else None,
                lambda done: progress(done, simulation.steps),
            )
            gc.freeze()
            episodes = simulation.run(link.control)
    except Refusal as refusal:
        raise InputError(f"the service at {endpoint} refused: {refusal}") from None
    except TimeoutError as error:
        raise RunError(str(error)) from None
    if not link.round_trips:
        raise RunError(f"{endpoint} never replied within a period. Lengthen it, or use lockstep.")
    p50, p99 = 1e6 * np.percentile(link.round_trips, [50, 99]).astype(float)
    timing = {
        "clock": clock,
        "deadline_misses": link.misses,
        "round_trip_us": {"p50": p50, "p99": p99},
    }
    return timing | outcome(episodes)
