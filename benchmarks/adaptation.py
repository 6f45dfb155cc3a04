"""How well the controller follows a changed plant, for every seed: `make adaptation`."""

import json
import subprocess
from concurrent.futures import Executor
from functools import partial

import numpy as np

import dhpctl
from benchmarks.harness import DHPCTL, PLANTS
from benchmarks.optimum import Task
from benchmarks.quality import main
from dhpctl.dynamics.problem import Problem
from dhpctl.dynamics.program import function_of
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
FACTORS = (1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)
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
#: A fault for each of some plants that adaptation was not tuned on: (gain, offset) by action.
FAULTS = {
    "satellite": {"t1": (-1, 0)},
    "rocket": {"thrust": (0.8, 0), "gimbal": (0.7, 0)},
    "boost": {"duty": (1, -0.1)},
    "four-tanks": {"left": (0.6, 0)},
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


def _run(
    controller: dhpctl.Controller, source: object, overrides: dict[str, object]
) -> list[Episode]:
    return Simulation(Problem.of(dhpctl.load_scenario(source, overrides))).run(controller.reply)


def _trained(source: object, overrides: dict[str, object]) -> dhpctl.Controller:
    controller = dhpctl.Controller(dhpctl.load_scenario(source, overrides))
    controller.train()
    return controller


def _frozen(controller: dhpctl.Controller) -> dhpctl.Controller:
    frozen = controller.fork()
    frozen.adapt = False
    return frozen


def _shown(values: list[float]) -> str:
    return f"median {np.median(values):.3g}, by seed {', '.join(f'{each:.3g}' for each in values)}"


def _informed(overrides: dict[str, object]) -> tuple[Task, dhpctl.Controller]:
    """Return the task of the pole made 2.5 times longer, and LQR designed for it."""
    truth = {
        "model.parameters": {"length": 1.25, "mass": 0.25},
        "learner.method": "lqr",
        "duration": 9,
    }
    problem = Problem.of(dhpctl.load_scenario("cartpole-pole", overrides | truth))
    return Task(problem), dhpctl.Controller(problem)


def _widest_angle(task: Task, controller: dhpctl.Controller) -> float:
    for degrees in range(10, 60):
        if task.follow(controller.act, np.array([0, 0, np.radians(degrees), 0])).cost == np.inf:
            return degrees - 1
    return 60


def _pole(variant: dict[str, object], seed: int) -> tuple[int, float, float]:
    settings = variant | longer_pole(2.5) | {"seed": seed}
    controller, (task, lqr) = _trained("cartpole-pole", settings), _informed(settings)
    episodes = _run(controller, "cartpole-pole", settings)
    start = np.array([0, 0, KNOCK, 0])
    if "plant.noise" in variant:
        best = _run(lqr, "cartpole-pole", settings)[1].cost
    else:
        best = task.optimum(start, [task.follow(lqr.act, start)])
    failures = sum(each.failed for each in episodes)
    return failures, 100 * (episodes[1].cost / best - 1), _widest_angle(task, controller)


def pole(pool: Executor, seeds: range) -> None:
    """The pole grows 2.5 times. Cost is against IPOPT, or with noise against its own LQR."""
    print("LQR designed for the new pole recovers, in degrees:", _widest_angle(*_informed({})))
    for name, variant in VARIANTS.items():
        drops, excess, angles = zip(*pool.map(partial(_pole, variant), seeds), strict=True)
        print(f"{name}: drops {list(drops)}\n  % more cost 5 s later: {_shown(excess)}")
        print(f"  degrees recovered 14 s later: {_shown(angles)}", flush=True)


def _survived(variant: dict[str, object], seed: int) -> list[float]:
    trained, survived = _trained("cartpole-pole", variant | {"seed": seed}), []
    for copy in (trained.fork, partial(_frozen, trained)):
        survived.append(1.0)
        for factor in FACTORS:
            settings = variant | longer_pole(factor) | {"seed": seed, "duration": 9}
            if any(each.failed for each in _run(copy(), "cartpole-pole", settings)):
                break
            survived[-1] = factor
    return survived


def factors(pool: Executor, seeds: range) -> None:
    """The largest growth of the pole that is survived, along with every smaller one."""
    for name, variant in VARIANTS.items():
        adaptive, frozen = zip(*pool.map(partial(_survived, variant), seeds), strict=True)
        print(f"{name}\n  adaptive: {_shown(adaptive)}\n  frozen: {_shown(frozen)}", flush=True)


def _in_real_time(variant: dict[str, object], seed: int) -> dict:
    settings = variant | longer_pole(2.5) | {"seed": seed, "clock": "realtime", "duration": 12}
    arguments = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    command = [*DHPCTL, "run", "cartpole-pole", "--json", *arguments]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def realtime(pool: Executor, seeds: range) -> None:
    """The same change through the wire, in real time."""
    for name, variant in list(VARIANTS.items())[:3]:
        runs = list(pool.map(partial(_in_real_time, variant), seeds))
        print(f"real time, {name}: drops {[each['failures'] for each in runs]}")
        print(
            f"  deadlines missed of 600: {[each['deadline_misses'] for each in runs]}", flush=True
        )


def _unchanged(variant: dict[str, object], seed: int) -> tuple[int, float]:
    starts = {"position": [-1, 1], "angle": [-0.2, 0.2]}
    settings = variant | {"seed": seed, "duration": 100, "plant.episode": 10}
    settings |= {"plant.events": [], "plant.start": starts}
    trained = _trained("cartpole-pole", settings)
    on, off = (_run(each, "cartpole-pole", settings) for each in (trained.fork(), _frozen(trained)))
    return sum(each.failed for each in on), 100 * (
        sum(e.cost for e in on) / sum(e.cost for e in off) - 1
    )


def unchanged(pool: Executor, seeds: range) -> None:
    """What leaving adaptation on costs when nothing changes."""
    shaken = {"plant.action_noise.force": 1.5}
    for name, variant in {
        "sensor noise": NOISE,
        "process noise": shaken,
        "position and angle only": HIDDEN,
    }.items():
        drops, excess = zip(*pool.map(partial(_unchanged, variant), seeds), strict=True)
        print(
            f"unchanged, {name}: drops {sum(drops)}; % more than frozen: {_shown(excess)}",
            flush=True,
        )


def _faulty(name: str, seed: int) -> list[float]:
    """Live with a fault for two episodes, then set three more beside the faulty plant's optimum."""
    file, fault = PLANTS / "unseen" / f"{name}.yaml", FAULTS[name]
    healthy = Problem.of(dhpctl.load_scenario(file, {"learner.method": "lqr"}))
    scenario, (x, u, p) = healthy.scenario, healthy.model.function.sx_in()
    gain, offset = np.transpose([fault.get(action, (1, 0)) for action in scenario.actions])
    changed = healthy.model._replace(
        function=function_of([x, u, p], healthy.model.function(x, gain * u + offset, p))
    )
    task = Task(Problem(scenario, changed, None))
    event = {"time": scenario.duration / 2}
    event |= {
        key: {action: pair[i] for action, pair in fault.items()}
        for i, key in enumerate(("actuator", "disturbance"))
    }
    settings = {
        "seed": seed,
        "plant.events": [event],
        "plant.episode": scenario.duration,
        "duration": 2 * scenario.duration,
    }
    trained = _trained(file, settings)
    adaptive, frozen = trained.fork(), _frozen(trained)
    _run(adaptive, file, settings)
    costs = np.zeros(3)
    for start in task.starts(3, seed):
        paths = [(each.reset(), task.follow(each.step, start))[1] for each in (adaptive, frozen)]
        optimum = task.optimum(
            start, [paths[0] if paths[0].cost < np.inf else task.straight(start, 0.3)]
        )
        costs += [paths[0].cost, paths[1].cost, optimum] if optimum < np.inf else 0
    return (100 * (costs[:2] / costs[2] - 1)).tolist()


def faults(pool: Executor, seeds: range) -> None:
    """Other faults, on other plants."""
    for name in FAULTS:
        adaptive, frozen = zip(*pool.map(partial(_faulty, name), seeds), strict=True)
        print(
            f"{name}, % above the optimum\n"
            f"  adaptive: {_shown(adaptive)}\n  frozen: {_shown(frozen)}",
            flush=True,
        )


if __name__ == "__main__":
    parts = (pole, factors, unchanged, faults, realtime)
    main({part.__name__: part for part in parts}, optional="realtime")
