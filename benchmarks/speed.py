"""Speed beside the peers, in one run: `make bench`. Run nothing else meanwhile."""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # one thread, as the peers have

import numba
import numpy as np

import dhpctl
from benchmarks.harness import GYM_PENDULUM, PLANTS
from benchmarks.optimum import Task
from benchmarks.peers import batch_case
from benchmarks.peers.nmpc import CONVERGED, FATROP, Nmpc
from benchmarks.peers.pendulum_return import mean_return
from benchmarks.quality import STARTS_SEED
from benchmarks.third_party import Pendulum
from dhpctl.dynamics.problem import Problem
from dhpctl.learning.classic import step
from dhpctl.learning.graph import LANES, LARGE, Graph
from dhpctl.learning.plan import local_design, make_plan
from dhpctl.learning.vgl import Vgl
from dhpctl.native.compiler import machine_code

HERE = Path(__file__).parent
CARTPOLE = PLANTS / "tuning" / "cartpole.yaml"
OBSERVATIONS = np.random.default_rng(0).uniform(-0.1, 0.1, (20_000, 4))
SEEDS = range(200, 220)
#: A peer and dhpctl take turns this many times, as a machine's speed wanders.
ROUNDS = 5
#: In training, each round is this many short turns.
TURNS = 7


def _spread(values: Sequence[float]) -> str:
    return f"{np.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def _compare(label: str, peer: str, rounds: Sequence[tuple[float, float]]) -> None:
    """Show rounds of (dhpctl's figure, the peer's), and their ratios."""
    ours, theirs = np.transpose(rounds)
    figures = f"dhpctl {_spread(ours)}; {peer} {_spread(theirs)}; ratio {_spread(theirs / ours)}"
    print(f"{label}: {figures}", flush=True)


def _peer(python: str, script: str, *arguments: object) -> dict:
    command = [python, str(HERE / "peers" / script), *map(str, arguments)]
    return json.loads(subprocess.run(command, stdout=PIPE, check=True).stdout)


@contextmanager
def _on_cores(count: int) -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _swings_up(controller: dhpctl.Controller) -> bool:
    def policy(angles: np.ndarray, rates: np.ndarray) -> np.ndarray:
        return np.array([controller.act(pair)[0] for pair in np.column_stack([angles, rates])])

    return mean_return(policy) >= -200


def _first_training(
    problem: Problem, good: Callable[[dhpctl.Controller], bool], pace: int
) -> float:
    """Find how many updates are enough, then time them, and the linear analysis, afresh."""
    scout, updates = dhpctl.Controller(problem), 0
    while not good(scout):
        updates = scout.train(pace).updates
    while True:
        controller, graph = dhpctl.Controller(problem), Graph(problem)
        began = time.process_time()
        make_plan(graph, local_design(graph, problem.steady))
        controller.train(updates)
        seconds = time.process_time() - began
        if good(controller):
            return seconds
        updates += pace


def _with_no_model(seed: int) -> tuple[float, int]:
    """Return the CPU seconds, compiling included, and the plant's steps until it swings up."""
    machine_code.cache_clear()
    scenario = dhpctl.load_scenario(PLANTS / "learned" / "pendulum.yaml", {"seed": seed})
    controller, plant, seconds, steps = dhpctl.Controller(scenario), Pendulum(), 0.0, 0
    while controller.exploring or not _swings_up(controller.fork()):
        began, count = time.process_time(), 50 if steps else scenario.exploring_periods
        plant.practise(
            lambda seen, target, end: controller.reply(seen, target, None, end), count, seed + steps
        )
        seconds, steps = seconds + time.process_time() - began, steps + count
    return seconds, steps


def training(peers: str) -> None:
    """CPU time to a return of −200 on Pendulum-v1. dhpctl is given the model; SAC needs none."""
    problems = [Problem.of(dhpctl.load_scenario(GYM_PENDULUM, {"seed": seed})) for seed in SEEDS]
    rounds = []
    for _ in range(3):
        runs = _peer(peers, "rltools_pendulum.py", "--seeds", len(SEEDS))["seeds"]
        theirs = [1000 * (run["cpu_seconds"] or np.inf) for run in runs]
        ours = [1000 * _first_training(problem, _swings_up, 2) for problem in problems]
        rounds.append((np.median(ours), np.median(theirs)))
    _compare("CPU ms to −200, the median seed's", "tuned RLtools SAC", rounds)
    print(f"  over the seeds: dhpctl {_spread(ours)}; RLtools {_spread(theirs)}")
    print(f"  RLtools' plant steps: {_spread([run['plant_steps'] or np.inf for run in runs])}")
    seconds, steps = zip(*map(_with_no_model, SEEDS), strict=True)
    print(f"  with a learned model: {_spread(seconds)} CPU s, {_spread(steps)} plant steps")


def _microseconds(run: Callable[[], object], calls: int = len(OBSERVATIONS)) -> float:
    times = []
    for _ in range(7):
        began = time.perf_counter()
        run()
        times.append(1e6 * (time.perf_counter() - began) / calls)
    return float(np.median(times))


def _each(call: Callable[[np.ndarray], object], rows: list[np.ndarray]) -> float:
    def run() -> None:
        for row in rows:
            call(row)

    return _microseconds(run, len(rows))


@numba.njit
def _compiled_loop(learning, observations):
    for observation in observations:
        for index in range(len(observation)):
            learning.policy.observation[index] = observation[index]
        step(learning, True)


def steps(peers: str) -> None:
    """The paper's act-and-learn step on 4-16-1 and 4-16-4 networks."""
    learner = {"method": "dhp", "strategy": 1, "actor_hidden": 16, "critic_hidden": 16}
    learner |= {"biases": True, "discount": 0.95, "actor_gain": 0.001, "critic_gain": 0.001}
    overrides = {"learner": learner, "period": 0.02, "model.substeps": 1}
    first, called, looped = (
        dhpctl.Controller(dhpctl.load_scenario("cartpole-dhp", overrides)),
        [],
        [],
    )
    for _ in range(ROUNDS):
        jax, paper = _peer(peers, "jax_dhp.py"), first.fork()
        machine = paper.loop.classic.machine
        with _on_cores(1):
            called.append((_each(paper.step, list(OBSERVATIONS)), np.median(jax["jit_us"])))
            ours = _microseconds(lambda: _compiled_loop(machine, OBSERVATIONS))  # noqa: B023
        looped.append((ours, np.median(jax["scan_us"])))
    _compare("µs to act and learn, from Python", "JAX jit", called)
    _compare("µs to act and learn, in a compiled loop", "JAX lax.scan", looped)


def nmpc(_: str) -> None:
    """`Controller.act` beside NMPC, on the states of each one's own closed loop."""
    task = Task(Problem.of(dhpctl.load_scenario(CARTPOLE)))
    starts = task.starts(20, STARTS_SEED)
    starts[:4, [0, 2]] = list(product((-1.5, 1.5), (-0.5, 0.5)))

    def paths(controller: dhpctl.Controller | Nmpc) -> list:
        return [controller.reset() or task.follow(controller.act, start) for start in starts]

    def cost(controller: dhpctl.Controller) -> float:
        return sum(path.cost for path in paths(controller))

    (ours := dhpctl.Controller(task.problem)).train()
    own = paths(ours)
    for name, options in (("converged", CONVERGED), ("one iteration a period", FATROP)):
        theirs = paths(peer := Nmpc(task, fatrop=options))
        rows = [
            list(np.hstack([path.states for path in each[4:6]]).T.copy()) for each in (own, theirs)
        ]
        with _on_cores(1):
            rounds = [
                (_each(ours.act, 100 * rows[0]), _each(peer.act, rows[1])) for _ in range(ROUNDS)
            ]
        _compare("µs to act", f"FATROP NMPC, {name}", rounds)
        more = 100 * (cost(ours) / sum(path.cost for path in theirs) - 1)
        print(f"  closed-loop cost from {len(starts)} starts: {more:+.2f}% against NMPC's")
    best = sum(map(task.optimum, starts, zip(own, theirs, strict=True)))
    problems = (Problem.of(dhpctl.load_scenario(CARTPOLE, {"seed": seed})) for seed in SEEDS)
    seconds = [_first_training(each, lambda c: cost(c) <= 1.02 * best, 50) for each in problems]
    print(f"  CPU s of training to within 2% of IPOPT's optimum: {_spread(seconds)}", flush=True)


def _turn(size: tuple) -> int:
    """Return how many updates make a turn: a whole number of the eigenbases' intervals."""
    return 50 if size[0] > 16 else 1000


def _sample_microseconds(learner: Vgl, updates: int, clock: Callable[[], float]) -> float:
    began = clock()
    for _ in range(updates):
        learner.update(batch_case.PACE)
    return 1e6 * (clock() - began) / (updates * LANES * learner._window)


def _beside_jax(peers: str, file: Path, size: tuple) -> Iterator[tuple[float, float]]:
    """Yield turns of each side's CPU time for one lane's step, on the same core."""
    command = [peers, HERE / "peers" / "jax_batch.py", file]
    with _on_cores(1):
        learner = batch_case.write_case(file, *size)
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as jax:
            if not jax.stdout.readline():
                raise SystemExit("JAX did not start.")
            for _ in range(TURNS):
                ours = _sample_microseconds(learner, _turn(size), time.process_time)
                print(_turn(size), file=jax.stdin, flush=True)
                yield ours, float(jax.stdout.readline())


def _on_two_threads(file: Path, size: tuple) -> None:
    """Two separate learners at once, a core each, show what the machine's second core is worth."""
    shared, alone, *separate = (batch_case.write_case(file, *size) for _ in range(4))
    cores, turns = sorted(os.sched_getaffinity(0))[-2:], []

    def turn(learner: Vgl, *allowed: int) -> float:
        os.sched_setaffinity(0, allowed)
        return _sample_microseconds(learner, _turn(size), time.perf_counter)

    with _on_cores(2), ThreadPoolExecutor(2) as pool:
        for _ in range(ROUNDS * TURNS):
            apart = max(pool.map(turn, separate, cores)) / 2
            turns.append((apart, turn(alone, cores[-1]), turn(shared, *cores)))
    _compare("  on two threads", "on one", [(two, one) for _, one, two in turns])
    _compare("  two separate learners", "one", [(apart, one) for apart, one, _ in turns])
    print("  the weights are identical:", np.array_equal(shared.actor.weights, alone.actor.weights))


def batches(peers: str) -> None:
    """The default learner's update beside the same in JAX, and on two threads beside one."""
    with TemporaryDirectory() as folder:
        file = Path(folder) / "case.npz"
        for size in batch_case.SIZES:
            turns = [turn for _ in range(ROUNDS) for turn in _beside_jax(peers, file, size)]
            _compare(f"µs a sample in training, {size[0]} states, layers {size[2]}", "JAX", turns)
            if sum(size[2]) >= LARGE:
                _on_two_threads(file, size)


PARTS = {part.__name__: part for part in (training, steps, nmpc, batches)}


def main() -> None:
    """Run the chosen parts, one at a time. Figures are medians, with their range."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--peers", required=True, help="the Python that has JAX and RLtools")
    options = parser.parse_args()
    for name in options.parts or PARTS:
        PARTS[name](options.peers)


if __name__ == "__main__":
    main()
