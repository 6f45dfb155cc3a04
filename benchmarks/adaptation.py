"""How well the controller follows a changed plant, through the wire: `make adaptation`."""

import json
import subprocess
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import cache, partial
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import dhpctl
from benchmarks.harness import DHPCTL, PLANTS, Service, memory, serving, tell
from benchmarks.optimum import Task
from benchmarks.quality import main
from dhpctl.clients import Client
from dhpctl.dynamics.problem import Problem
from dhpctl.dynamics.program import function_of
from dhpctl.plant_sim.instruments import by_name
from dhpctl.plant_sim.simulation import Episode, Simulation

KNOCK = 0.1745
NOISE = {"plant.noise": {"position": 0.005, "velocity": 0.05, "angle": 0.005, "angle_rate": 0.05}}
UNNAMED = {"model.estimate": []}
VARIANTS = {
    "estimate": {},
    "no estimate": UNNAMED,
    "estimate, noise": NOISE,
    "no estimate, noise": UNNAMED | NOISE,
}
FACTORS = {"adaptive": (4, 6, 10), "frozen": (1.5, 2, 2.5)}
HIDDEN = {
    "model.states": {
        name: {"range": [-size, size]}
        for name, size in (("position", 1.5), ("velocity", 2), ("angle", 0.5), ("angle_rate", 2))
    },
    "observations": {
        "position": {"range": [-1.5, 1.5], "weight": 1},
        "angle": {"range": [-0.5, 0.5], "weight": 10, "limits": [-1.2, 1.2]},
    },
    "plant.noise": {"position": 0.005, "angle": 0.005},
}


def longer_pole(factor: float) -> dict[str, object]:
    """The pole changes and is knocked at 4 s; at 9 s a new episode begins with a fresh knock."""
    change = {"length": 0.5 * factor, "mass": 0.1 * factor}
    return {
        "duration": 18,
        "plant.episode": 9,
        "plant.start": [{"position": [-0.5, 0.5], "angle": [-0.1, 0.1]}, {"angle": KNOCK}],
        "plant.events": [{"time": 4, "parameters": change, "state": {"angle": KNOCK}}],
    }


def _flags(settings: dict[str, object]) -> list[str]:
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


class Bench:
    """A lockstep service, and simulated plants to run against it under any name."""

    def __init__(self, source: object, settings: dict, service: Service, saved: Path) -> None:
        self._source, self._settings, self.service, self._saved = source, settings, service, saved
        self._names = (f"plant {number}" for number in count())

    @classmethod
    @contextmanager
    def of(cls, source: object, settings: dict[str, object]) -> Iterator["Bench"]:
        with TemporaryDirectory() as folder:
            saved, flags = Path(folder) / "saved", _flags(settings | {"clock": "lockstep"})
            with serving(source, *flags, "--checkpoint", saved) as service:
                yield cls(source, settings, service, saved)

    def client(self, name: str | None = None) -> Client:
        """Connect a plant. One whose name begins with "frozen" does not learn."""
        scenario, name = (
            dhpctl.load_scenario(self._source, self._settings),
            name or next(self._names),
        )
        signals = scenario.period, scenario.measured, list(scenario.actions)
        client = Client(name, *signals, endpoint=self.service.endpoint).__enter__()
        if name.startswith("frozen"):
            tell(self.service.endpoint, "freeze", plant=name)
        return client

    def run(self, changes: dict[str, object], name: str | None = None) -> list[Episode]:
        problem = Problem.of(dhpctl.load_scenario(self._source, self._settings | changes))
        with self.client(name) as client:
            return Simulation(problem).run(
                lambda seen, aim, done, end: client.step(seen, target=aim, applied=done, end=end)[0]
            )

    def controller(self, name: str) -> dhpctl.Controller:
        tell(self.service.endpoint, "save")
        return dhpctl.Controller.load(self._saved, name)


def _failures(episodes: list[Episode]) -> int:
    return sum(each.failed for each in episodes)


def _cost(episodes: list[Episode]) -> float:
    return sum(each.cost for each in episodes)


def _show(title: str, labels: tuple[str, ...], rows: Iterator[tuple]) -> None:
    print(title)
    for label, values in zip(labels, zip(*rows, strict=True), strict=True):
        seeds = ", ".join(f"{each:.3g}" for each in values)
        print(f"  {label}: median {np.median(values):.3g}, by seed {seeds}", flush=True)


@cache
def _informed() -> tuple[Task, dhpctl.Controller, float]:
    """Return the task of the longer pole, LQR designed for it, and the optimum of a knock."""
    truth = {"model.parameters": {"length": 1.25, "mass": 0.25}, "learner.method": "lqr"}
    problem = Problem.of(dhpctl.load_scenario("cartpole-pole", truth | {"duration": 9}))
    task, lqr, start = Task(problem), dhpctl.Controller(problem), np.array([0, 0, KNOCK, 0])
    return task, lqr, task.optimum(start, [task.follow(lqr.act, start)])


def _widest_angle(controller: dhpctl.Controller) -> float:
    def holds(degrees: int) -> bool:
        start = np.array([0, 0, np.radians(degrees), 0])
        return _informed()[0].follow(controller.act, start).cost < np.inf

    return max(takewhile(holds, range(10, 60)), default=0)


def _pole(variant: dict[str, object], seed: int) -> tuple[float, ...]:
    (_, lqr, best), settings = _informed(), variant | {"seed": seed}
    if "plant.noise" in variant:
        noisy = Problem.of(dhpctl.load_scenario("cartpole-pole", settings | longer_pole(2.5)))
        best = Simulation(noisy).run(lqr.reply)[1].cost
    with Bench.of("cartpole-pole", settings) as bench:
        episodes = bench.run(longer_pole(2.5), "pole")

        def survives(kind: str, factor: float) -> bool:
            return not _failures(
                bench.run(longer_pole(factor) | {"duration": 9}, f"{kind} {factor}")
            )

        survived = [
            max(takewhile(partial(survives, kind), factors), default=0)
            for kind, factors in FACTORS.items()
        ]
        angle = _widest_angle(bench.controller("pole"))
    return _failures(episodes), 100 * (episodes[1].cost / best - 1), angle, *survived


def pole(pool: Executor, seeds: range) -> None:
    """The pole grows 2.5 times. Cost is against IPOPT, or with noise against its own LQR."""
    print("LQR designed for the new pole recovers, in degrees:", _widest_angle(_informed()[1]))
    labels = "drops", "% more cost 5 s later", "degrees recovered 14 s later"
    labels += tuple(f"largest factor survived, {kind}" for kind in FACTORS)
    for name, variant in VARIANTS.items():
        _show(name, labels, pool.map(partial(_pole, variant), seeds))


def _in_real_time(variant: dict[str, object], seed: int) -> tuple[int, int]:
    settings = variant | longer_pole(2.5) | {"seed": seed, "clock": "realtime", "duration": 9}
    command = [*DHPCTL, "run", "cartpole-pole", "--json", "--no-record", *_flags(settings)]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return result["failures"], result["deadline_misses"]


def realtime(pool: Executor, seeds: range) -> None:
    """The same change in real time."""
    for name, variant in VARIANTS.items():
        rows = pool.map(partial(_in_real_time, variant), seeds)
        _show(f"real time, {name}", ("drops", "deadlines missed of 450"), rows)


def _heavier(seed: int) -> tuple[float, ...]:
    change = {"duration": 50, "plant.episode": 25, "plant.start": {"angle": 3.1}}
    change["plant.events"] = [{"time": 10, "parameters": {"mass": 2}}]
    with Bench.of("pendulum", {"seed": seed}) as bench:
        adaptive, frozen = (bench.run(change, name)[1] for name in ("adaptive", "frozen"))
    return np.degrees(2 * np.arcsin(abs(np.sin(adaptive.last[0] / 2)))), adaptive.cost / frozen.cost


def pendulum(pool: Executor, seeds: range) -> None:
    """A pendulum's mass doubles, and 15 s later it is put back at the bottom."""
    labels = "degrees from upright at the end", "cost as a share of the frozen"
    _show("heavier pendulum", labels, pool.map(_heavier, seeds))


CALM = {"duration": 50, "plant.episode": 10, "plant.events": []}
CALM["plant.start"] = {"position": [-1, 1], "angle": [-0.2, 0.2]}
IMPERFECTIONS = {
    "exact sensors": {},
    "sensor noise": NOISE,
    "process noise": {"plant.action_noise.force": 1.5},
}


def _unchanged(seed: int) -> list[float]:
    figures = []
    with Bench.of("cartpole-pole", CALM | {"seed": seed}) as bench:
        for name, variant in IMPERFECTIONS.items():
            on, off = (bench.run(variant, f"{kind} {name}") for kind in ("adaptive", "frozen"))
            figures.append(100 * (_cost(on) / _cost(off) - 1))
        bench.run({"plant.episode": 0.08}, "interrupted")
        with bench.client("interrupted") as client:

            def gappy(seen: list, aim: None, done: list | None, end: str | None) -> list | None:
                if next(steps) % 7 == 3 and not end:
                    return client.skip()
                return client.step(seen, applied=done, end=end).action

            steps = count()
            Simulation(Problem.of(dhpctl.load_scenario("cartpole-pole", CALM))).run(gappy)
        figures.append(100 * (_cost(bench.run({}, "interrupted")) / _cost(bench.run({})) - 1))
    with Bench.of("cartpole-pole", CALM | HIDDEN | {"seed": seed}) as bench:
        episodes = bench.run({})
    return [*figures, _failures(episodes), max(abs(each.last[0]) for each in episodes)]


def unchanged(pool: Executor, seeds: range) -> None:
    """What adaptation costs when nothing changes, and the cart-pole from two noisy sensors."""
    labels = tuple(f"% more than frozen, {name}" for name in IMPERFECTIONS)
    labels += ("% more after resets every 4 steps, and gaps",)
    labels += "drops from position and angle alone", "and metres from the target at the end"
    _show("unchanged", labels, pool.map(_unchanged, seeds))


LONGER = {"plant.parameters": {"length": 1.25, "mass": 0.25}, "plant.start": {}, "plant.events": []}


def _rested(seed: int) -> tuple[float]:
    there, back = (
        LONGER | {"duration": 10, "plant.events": [{"time": 0, "target": {"position": place}}]}
        for place in (1, 0)
    )
    with Bench.of("cartpole-pole", NOISE | {"seed": seed}) as bench:
        runs = longer_pole(2.5), there, back, there, back, LONGER | {"duration": 2000}, there
        costs = [_cost(bench.run(each, "plant")) for each in runs]
    return (100 * (costs[6] / costs[3] - 1),)


def rest(pool: Executor, seeds: range) -> None:
    """A target step on the adapted pole, before and after 100,000 noisy steps at rest."""
    _show("rest", ("% more cost after it",), pool.map(_rested, seeds))


@cache
def _changed(file: Path) -> tuple[Task, np.ndarray, np.ndarray, float]:
    """Return the task after a plant's one event, the sensors' bias, starts and their optimum."""
    scenario = dhpctl.load_scenario(file, {"learner.method": "lqr"})
    [event], model = scenario.plant.events, Problem.of(scenario).model
    x, u, p = model.function.sx_in()
    gain = np.array([event.actuator.get(name, 1) for name in scenario.actions])
    moved = model.function(x, gain * u + by_name(event.disturbance, scenario.actions), p)
    model = model._replace(
        function=function_of([x, u, p], moved), parameters=model.parameters | event.parameters
    )
    task = Task(Problem(scenario, model, None))
    starts, lqr = task.starts(3, 2027), dhpctl.Controller(task.problem)
    best = sum(task.optimum(s, [task.follow(lqr.act, s), task.straight(s, 0.3)]) for s in starts)
    return task, by_name(event.bias, scenario.observations), starts, best


def _faulty(file: Path, seed: int) -> list[float]:
    task, bias, starts, best = _changed(file)
    length, figures = task.problem.scenario.duration, []
    with Bench.of(file, {"seed": seed}) as bench:
        bench.run({"plant.episode": length, "duration": 2 * length}, "adaptive")
        for name in ("adaptive", "frozen"):
            cost = 0
            for start in starts:
                with bench.client(name) as client:
                    cost += task.follow(lambda state: client.step(state + bias).action, start).cost
            figures.append(100 * (cost / best - 1))
    return figures


def faults(pool: Executor, seeds: range) -> None:
    """Live with a fault for an episode and a half, then set three beside the new optimum."""
    for file in sorted((PLANTS / "changing").glob("*.yaml")):
        labels = "% above the optimum, adaptive", "frozen"
        _show(file.stem, labels, pool.map(partial(_faulty, file), seeds))


def _sizes(settings: dict[str, object]) -> list[float]:
    sizes = []
    with Bench.of("cartpole-pole", NOISE | settings) as bench:
        for tenth in range(10):
            length = {"plant.parameters": {"length": (0.5, 0.8, 0.6)[tenth % 3]}}
            bench.run(
                CALM | length | {"duration": 2000, "plant.start": {"angle": [-0.1, 0.1]}}, "a"
            )
            sizes.append(memory(bench.service.process.pid))
    return sizes


def million(pool: Executor, seeds: range) -> None:
    """The service's memory over a million steps, with the pole changed every 100,000."""
    learned = {"model": "learned", "plant.source": "cartpole", "actions.force.safe": 0}
    for name, sizes in zip(("given", "learned"), pool.map(_sizes, [{}, learned]), strict=True):
        print(f"MB after each 100,000 steps, {name}:", ", ".join(f"{each:.1f}" for each in sizes))


if __name__ == "__main__":
    parts = (pole, pendulum, unchanged, rest, faults, million, realtime)
    main({part.__name__: part for part in parts}, first=300)
