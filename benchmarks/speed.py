"""Speed beside the peers, in one run: `make bench`. Run nothing else meanwhile."""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # one thread, as the peers have

import numba
import numpy as np

import dhpctl
from benchmarks.harness import DHPCTL, GYM_PENDULUM, PLANTS, serving
from benchmarks.peers.pendulum_return import mean_return
from dhpctl.dynamics.problem import Problem
from dhpctl.learning.classic import step
from dhpctl.learning.graph import Graph
from dhpctl.learning.plan import local_design, make_plan

HERE = Path(__file__).parent
CARTPOLE = PLANTS / "tuning" / "cartpole.yaml"
OBSERVATIONS = np.random.default_rng(0).uniform(-0.1, 0.1, (20_000, 4))


def _spread(values: Sequence[float]) -> str:
    return f"{np.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def _compare(label: str, ours: Sequence[float], peer: str, theirs: Sequence[float]) -> None:
    ratio = np.median(theirs) / np.median(ours)
    print(
        f"{label}: dhpctl {_spread(ours)}; {peer} {_spread(theirs)}; ratio {ratio:.2f}", flush=True
    )


def _peer(python: str, script: str, *arguments: str) -> dict:
    command = [python, str(HERE / "peers" / script), *arguments]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def _swings_up(controller: dhpctl.Controller) -> bool:
    def policy(angles: np.ndarray, rates: np.ndarray) -> np.ndarray:
        return np.array([controller.act(pair)[0] for pair in np.column_stack([angles, rates])])

    return mean_return(policy) >= -200


def _seconds_to_swing_up(seed: int) -> float:
    """Find how many updates reach −200, then time them, and the linear analysis, afresh."""
    problem = Problem.of(dhpctl.load_scenario(GYM_PENDULUM, {"seed": seed}))
    scout, updates = dhpctl.Controller(problem), 0
    while not _swings_up(scout):
        updates = scout.train(2).updates
    while True:
        controller, graph = dhpctl.Controller(problem), Graph(problem)
        began = time.process_time()
        make_plan(graph, local_design(graph, problem.steady))
        controller.train(updates)
        seconds = time.process_time() - began
        if _swings_up(controller):
            return seconds
        updates += 2


def training(peers: str) -> None:
    """CPU time to a return of −200 on Pendulum-v1. dhpctl is given the model; SAC needs none."""
    runs = _peer(peers, "rltools_pendulum.py", "--seeds", "20")["seeds"]
    theirs = [1000 * (run["cpu_seconds"] or np.inf) for run in runs]
    ours = [1000 * _seconds_to_swing_up(seed) for seed in range(200, 220)]
    _compare("CPU ms to −200", ours, "tuned RLtools SAC", theirs)


def _microseconds(run: Callable[[], object]) -> list[float]:
    times = []
    for _ in range(8):
        began = time.perf_counter()
        run()
        times.append(1e6 * (time.perf_counter() - began) / len(OBSERVATIONS))
    return times[1:]


@numba.njit
def _compiled_loop(learning, observations):
    for observation in observations:
        for index in range(len(observation)):
            learning.policy.observation[index] = observation[index]
        step(learning, True)


def steps(peers: str) -> None:
    """The paper's act-and-learn step on 4-16-1 and 4-16-4 networks, and the default actor's."""
    jax = _peer(peers, "jax_dhp.py")
    learner = {
        "method": "dhp",
        "strategy": 1,
        "actor_hidden": 16,
        "critic_hidden": 16,
        "biases": True,
    }
    learner |= {"discount": 0.95, "actor_gain": 0.001, "critic_gain": 0.001}
    overrides = {"learner": learner, "period": 0.02, "model.substeps": 1}
    paper = dhpctl.Controller(dhpctl.load_scenario("cartpole-dhp", overrides))
    rows = list(OBSERVATIONS)
    ours = _microseconds(lambda: [paper.step(row) for row in rows])
    _compare("µs to act and learn, from Python", ours, "JAX jit", jax["jit_us"])
    ours = _microseconds(lambda: _compiled_loop(paper.loop.classic.machine, OBSERVATIONS))
    _compare("µs to act and learn, in a compiled loop", ours, "JAX lax.scan", jax["scan_us"])
    for file in (CARTPOLE, PLANTS / "unseen" / "chain.yaml"):
        controller = dhpctl.Controller(dhpctl.load_scenario(file))
        controller.train(100)
        rows = list(np.tile(OBSERVATIONS, len(controller.scenario.observations) // 4))
        times = _microseconds(lambda: [controller.act(row) for row in rows])  # noqa: B023
        print(f"µs for Controller.act, {file.stem}: {_spread(times)}")
        rows = [np.zeros_like(rows[0])] * len(rows)  # at rest, which the model agrees with
        times = _microseconds(lambda: [controller.step(row) for row in rows])  # noqa: B023
        print(f"µs for Controller.step, {file.stem}: {_spread(times)}", flush=True)


def _time_to_listen(label: str, file: Path) -> None:
    with TemporaryDirectory() as folder:
        checkpoint, began = Path(folder) / "controller.npz", time.perf_counter()
        with serving(file, "--checkpoint", checkpoint) as service:
            seconds = time.perf_counter() - began
            status = Path(f"/proc/{service.process.pid}/status").read_text()
        trained = dhpctl.Controller.load(checkpoint).training.cpu_seconds
    peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
    print(
        f"{label}: listening after {seconds - trained:.1f} s "
        f"and {trained:.1f} s of training; peak {peak:.0f} MB",
        flush=True,
    )


def start_up(_: str) -> None:
    """Wall time until the service listens, and its memory. No model's code is ever cached."""
    with TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        _time_to_listen("cart-pole, empty cache", CARTPOLE)
        _time_to_listen("cart-pole, warm cache", CARTPOLE)
        _time_to_listen("12-state quadrotor, warm cache", PLANTS / "tuning" / "quadrotor.yaml")
        del os.environ["NUMBA_CACHE_DIR"]
    for arguments in (["--help"], ["check", "cartpole"]):
        began = time.perf_counter()
        subprocess.run([*DHPCTL, *arguments], check=True, capture_output=True)
        print(f"dhpctl {' '.join(arguments)}: {time.perf_counter() - began:.2f} s")


PARTS = {"training": training, "steps": steps, "start-up": start_up}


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
