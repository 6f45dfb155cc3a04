"""How well the learners control, for every seed: `make quality`."""

import argparse
import os
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from multiprocessing import get_context

import numpy as np

import dhpctl
from benchmarks.harness import GYM_PENDULUM, PLANTS, pendulum_returns, serving
from benchmarks.optimum import Path, Task
from dhpctl.arrays import Array
from dhpctl.dynamics.problem import Problem
from dhpctl.plant_sim.simulation import Simulation

#: Neither these seeds nor these starts were used in tuning.
FIRST_SEED = 200
STARTS_SEED = 2027


@cache
def _task(file: str) -> Task:
    return Task(Problem.of(dhpctl.load_scenario(file)))


def _paths(file: str, starts: Array, overrides: dict[str, object]) -> tuple[list[Path], float]:
    """Train a controller, and return its path from each start and its CPU seconds of training."""
    controller = dhpctl.Controller(dhpctl.load_scenario(file, overrides))
    training, paths = controller.train(), []
    for start in starts:
        controller.reset()
        paths.append(_task(file).follow(controller.act, start))
    return paths, training.cpu_seconds if training else 0.0


def _optimum(file: str, start: Array, lqr: Path, actors: list[Path]) -> float:
    """Run IPOPT from the best and the first actor's paths, from LQR's, and from a straight line."""
    task = _task(file)
    paths = [min(actors, key=lambda path: path.cost), actors[0], lqr]
    known = [path for path in paths if path.cost < 2 * paths[0].cost]
    return task.optimum(start, [*known, task.straight(start, 0.3)])


def against_ipopt(pool: Executor, file: str, starts: Array, seeds: range) -> Array:
    """Print each seed's cost above the optimum, and return the states that its paths ended in."""
    settings = [{"learner.method": "lqr"}, *({"seed": seed} for seed in seeds)]
    (lqr, _), *runs = pool.map(partial(_paths, file, starts), settings)
    by_start = zip(*(paths for paths, _ in runs), strict=True)
    optimum = np.array(list(pool.map(partial(_optimum, file), starts, lqr, map(list, by_start))))
    feasible = np.isfinite(optimum)

    def excess(paths: list[Path]) -> str:
        costs = np.array([path.cost for path in paths])
        held = feasible & np.isfinite(costs)
        lost = (feasible & ~held).sum()
        return f"{100 * (costs[held].sum() / optimum[held].sum() - 1):.2f}" + (
            f" ({lost} failed)" if lost else ""
        )

    name = _task(file).problem.scenario.name
    print(f"{name}: {feasible.sum()} of {len(starts)} starts solved by IPOPT")
    print("  % above the optimum, saturated LQR:", excess(lqr))
    print("  % above the optimum, by seed:", ", ".join(excess(paths) for paths, _ in runs))
    print(
        "  CPU seconds of training:", ", ".join(f"{seconds:.1f}" for _, seconds in runs), flush=True
    )
    return np.array([[path.states[:, -1] for path in paths] for paths, _ in runs])


def cartpole(pool: Executor, seeds: range) -> None:
    """The cart-pole from 100 starts at rest, the four corners among them."""
    file = str(PLANTS / "tuning" / "cartpole.yaml")
    starts = _task(file).starts(100, STARTS_SEED)
    starts[:4, [0, 2]] = list(product((-1.5, 1.5), (-0.5, 0.5)))
    ends = np.abs(against_ipopt(pool, file, starts, seeds)[:, :, 0]).max(axis=1)
    print("  furthest cart after 10 s, mm:", ", ".join(f"{1000 * each:.2f}" for each in ends))


def _folder(name: str, pool: Executor, seeds: range) -> None:
    for file in sorted(map(str, (PLANTS / name).glob("*.yaml"))):
        against_ipopt(pool, file, _task(file).starts(30, STARTS_SEED), seeds)


def _drops(name: str, overrides: dict[str, object]) -> list[bool]:
    problem = Problem.of(dhpctl.load_scenario(name, overrides))
    controller = dhpctl.Controller(problem)
    controller.train()
    episodes = Simulation(problem).run(controller.reply)
    return [episode.failed for episode in episodes]


def mismatch(pool: Executor, seeds: range) -> None:
    """Trained on one Euler step a period, run on RK4 at a tenth of it, for 20 episodes."""
    for period in (0.003125, 0.0125, 0.05):
        settings = [{"seed": seed, "period": period, "duration": 200} for seed in seeds]
        runs = pool.map(partial(_drops, "cartpole-mismatch"), settings)
        print(f"mismatch at {period} s, drops by seed:", [sum(run) for run in runs], flush=True)


def _gymnasium_return(seed: int) -> float:
    with serving(GYM_PENDULUM, f"--set=seed={seed}", "--set=clock=lockstep") as service:
        return float(np.mean(pendulum_returns(service.endpoint, range(100))))


def pendulum(pool: Executor, seeds: range) -> None:
    """Gymnasium's Pendulum-v1 through the wire, over reset seeds 0 to 99."""
    returns = list(pool.map(_gymnasium_return, seeds))
    print("Pendulum-v1, mean return by seed:", ", ".join(f"{each:.1f}" for each in returns))
    print(f"  median {np.median(returns):.1f}, worst {min(returns):.1f}", flush=True)


PARTS = {
    "cartpole": cartpole,
    "mismatch": mismatch,
    "pendulum": pendulum,
    "unseen": partial(_folder, "unseen"),
    "tuning": partial(_folder, "tuning"),
}


def main(
    parts: dict[str, Callable[[Executor, range], None]],
    optional: str = "none",
    first: int = FIRST_SEED,
) -> None:
    """Run the chosen parts on every core: by default, all but the `optional` one."""
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "parts", nargs="*", help=f"of {', '.join(parts)}; default: all but {optional}"
    )
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for name in options.parts or [name for name in parts if name != optional]:
            parts[name](pool, range(first, first + options.seeds))


if __name__ == "__main__":
    main(PARTS, optional="tuning")
