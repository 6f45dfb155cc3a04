"""Time tuned RLtools SAC to a working Pendulum-v1 controller: C++ plant, OpenBLAS, one thread.

Prints {"version", "seeds": [{"seed", "cpu_seconds", "plant_steps"}, ...]}: the training it took
until the deterministic policy's mean return first reached -200, or null for both if it never did.
Compiling and evaluating are not timed.

RLtools compiles itself on first use, into the system's temporary directory. It needs a C++17
compiler, OpenBLAS, and Python's headers and library. On Debian:

    apt-get install g++ libopenblas-dev python3-dev
"""

import argparse
import ctypes
import json
import os
import sys
import time
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import rltools
from pendulum_return import TORQUE_LIMIT, Vector, mean_return

GOAL = -200.0
CHECK_EVERY = 10  # plant steps
STEP_LIMIT = 10_000

# Tuned for CPU time. The last three were chosen on seeds 100 to 119.
SETTINGS = {
    "ACTOR_HIDDEN_DIM": 32,
    "CRITIC_HIDDEN_DIM": 32,
    "ACTOR_BATCH_SIZE": 64,
    "CRITIC_BATCH_SIZE": 64,
    "OPTIMIZER_ALPHA": 0.005,  # the learning rate
    "GAMMA": 0.98,
    "ACTOR_POLYAK": 0.98,
    "CRITIC_POLYAK": 0.98,
    "N_WARMUP_STEPS": 64,  # one batch, the least that RLtools allows
    "ACTOR_TRAINING_INTERVAL": 2,
    "ALPHA": 1.0,  # the initial weight of entropy
}

# RLtools ships a C++ pendulum with Pendulum-v1's equations, reward and reset distribution.
PLANT_HEADER = """\
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>

template <typename T, typename TI>
using ENVIRONMENT_FACTORY = rl_tools::rl::environments::Pendulum<
    rl_tools::rl::environments::pendulum::Specification<T, TI>>;
"""


def compile_sac() -> ModuleType:
    """Build the training loop, or load it from RLtools' cache."""
    folder = Path(rltools.CACHE_PATH, "pendulum")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "environment.h").write_text(PLANT_HEADER)
    sac = rltools.SAC(
        {"path": str(folder), "observation_dim": 3, "action_dim": 1},
        interface_name="pendulum",
        enable_evaluation=False,
        STEP_LIMIT=STEP_LIMIT,
        **SETTINGS,
    )
    # RLtools quietly falls back on slower matrix products, which would make it an easy peer.
    if not hasattr(ctypes.CDLL(sac.__file__), "openblas_get_config"):
        sys.exit("RLtools was built without OpenBLAS. Install libopenblas-dev and run again.")
    return sac


def reaches_goal(learner: Any) -> bool:
    """Say whether the learner's deterministic policy is a working controller."""

    def policy(angle: Vector, rate: Vector) -> Vector:
        observations = np.stack([np.cos(angle), np.sin(angle), rate], axis=1, dtype=np.float32)
        return TORQUE_LIMIT * np.concatenate([learner.action(row) for row in observations])

    return mean_return(policy) >= GOAL


def steps_to_goal(sac: ModuleType, seed: int) -> int | None:
    """Return the plant steps trained on when a check first passes, or None if none does."""
    learner = sac.State(seed)
    for steps in range(1, STEP_LIMIT + 1):
        learner.step()
        if steps % CHECK_EVERY == 0 and reaches_goal(learner):
            return steps
    return None


def time_training(sac: ModuleType, seed: int, steps: int) -> float:
    """Return the CPU seconds of the same run replayed, with no checks to cool its caches."""
    learner = sac.State(seed)
    start = time.process_time()
    for _ in range(steps):
        learner.step()
    seconds = time.process_time() - start
    if not reaches_goal(learner):
        sys.exit(f"Seed {seed} missed the goal when replayed: training is not deterministic.")
    return seconds


def main() -> None:
    """Measure each seed and print the figures."""
    parser = argparse.ArgumentParser(description="Time RLtools SAC on Pendulum-v1.")
    parser.add_argument("--seeds", type=int, default=10, metavar="N", help="run seeds 0 to N-1")
    arguments = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # read when the compiled module is loaded
    # RLtools prints progress from both Python and C++. Keep standard output for the figures.
    output = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sac = compile_sac()
    runs = []
    for seed in range(arguments.seeds):
        steps = steps_to_goal(sac, seed)
        seconds = None if steps is None else time_training(sac, seed, steps)
        runs.append({"seed": seed, "cpu_seconds": seconds, "plant_steps": steps})
    with os.fdopen(output, "w") as stream:
        print(json.dumps({"version": version("rltools"), "seeds": runs}), file=stream)


if __name__ == "__main__":
    main()
