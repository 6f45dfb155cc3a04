"""Third-party plants with no model, through the wire, for every seed: `make learning`."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

import dhpctl
from benchmarks.harness import PLANTS, serving
from benchmarks.quality import main
from benchmarks.third_party import Control, Gym, Heaters, Motor, Pendulum
from dhpctl.clients import Client


@contextmanager
def _controlled(name: str, seed: int, delay: int = 0) -> Iterator[Control]:
    file = PLANTS / "learned" / f"{name}.yaml"
    scenario, settings = (
        dhpctl.load_scenario(file),
        (f"seed={seed}", f"delay={delay}", "clock=lockstep"),
    )
    names = scenario.period, scenario.measured, list(scenario.actions)
    with (
        serving(file, *(f"--set={each}" for each in settings)) as service,
        Client(name, *names, endpoint=service.endpoint) as client,
    ):
        yield (
            lambda observation, target, end: client.step(observation, target=target, end=end).action
        )


def _pendulum(seed: int, episodes: int = 100) -> tuple[float]:
    with _controlled("pendulum", seed) as control:
        (plant := Pendulum()).practise(control, 400, seed)
        return (np.mean([sum(plant.episode(control, k).rewards) for k in range(episodes)]),)


def _mujoco(name: str, env: str, delay: int, seed: int, episodes: int = 20) -> tuple[float, int]:
    with _controlled(name, seed, delay) as control:
        falls = (plant := Gym(env, delay)).practise(control, 600, seed)
        return min(sum(plant.episode(control, 500 + k).rewards) for k in range(episodes)), falls


def _heaters(seed: int, episodes: int = 0) -> tuple[float, ...]:
    """Step both targets up and down, before and after a heater loses 30%."""
    figures = []
    with _controlled("heaters", seed) as control:
        (plant := Heaters(seed)).run(control, 300)
        for power in (200, 140):
            plant.lab.P1 = power
            steps = ([57, 44], 1), ([42, 36], -1), ([50, 40], 1)
            errors = [sign * (plant.run(control, 150, aim) - aim) for aim, sign in steps]
            figures += [max(np.abs(each[-50:]).mean() for each in errors), np.max(errors)]
    return tuple(figures)


def _motor(seed: int, episodes: int = 20) -> tuple[float, int]:
    with _controlled("motor", seed) as control:
        trips = (plant := Motor()).practise(control, 500, seed)
        runs = [plant.episode(control, 500 + k, 1000) for k in range(episodes)]
    return np.mean([np.mean(each.rewards) for each in runs]), trips + sum(e.failed for e in runs)


class Task(NamedTuple):
    """A run, what its figures are, and whether they are good enough."""

    run: Callable[..., tuple]
    figures: tuple[str, ...]
    holds: Callable[..., bool]


def _balancing(name: str, env: str, delay: int, least: float) -> Task:
    figures = "worst return", "falls while learning"
    return Task(partial(_mujoco, name, env, delay), figures, lambda worst, _: worst >= least)


TASKS = {
    "pendulum": Task(_pendulum, ("mean return",), lambda mean: mean > -200),
    "single": _balancing("inverted-pendulum", "InvertedPendulum-v5", 0, 1000),
    "single-delayed": _balancing("inverted-pendulum", "InvertedPendulum-v5", 1, 1000),
    "double": _balancing("double-pendulum", "InvertedDoublePendulum-v5", 0, 9350),
    "double-delayed": _balancing("double-pendulum", "InvertedDoublePendulum-v5", 1, 9350),
    "heaters": Task(
        _heaters,
        ("settled error", "overshoot", "settled error, weakened", "overshoot, weakened"),
        lambda *sizes: max(sizes[::2]) <= 0.25 and max(sizes[1::2]) <= 2,
    ),
    "motor": Task(_motor, ("mean error", "trips"), lambda error, trips: error <= 4.5 and not trips),
}


def _report(name: str, pool: Executor, seeds: range) -> None:
    task = TASKS[name]
    rows = list(pool.map(task.run, seeds))
    print(f"{name}: holds for {sum(task.holds(*row) for row in rows)} of {len(rows)} seeds")
    for label, values in zip(task.figures, zip(*rows, strict=True), strict=True):
        shown = ", ".join(f"{each:.5g}" for each in values)
        print(f"  {label}: median {np.median(values):.5g}, by seed {shown}", flush=True)


if __name__ == "__main__":
    main({name: partial(_report, name) for name in TASKS})
