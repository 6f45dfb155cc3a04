"""The cart-pole of Lendaris and Shannon: its tasks, its training and its tests."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from dhpctl.arrays import Array
from dhpctl.config.loader import load_scenario
from dhpctl.config.origin import SHIPPED
from dhpctl.control.controller import Controller
from dhpctl.dynamics.problem import Problem
from dhpctl.plant_sim.simulation import Episode, Simulation
from dhpctl.studies.lab import Lab

TASKS = {"Theta-only": "pole-dhp", "Theta-X": "cartpole-dhp"}
#: Training is three passes over these angles, in degrees, for 30 s each.
ANGLES, PASSES, SECONDS = (5, -10, 8, -5, 10, -8), 3, 30
#: Quality is the cost, summed over time, of 10 s from each of these.
TESTS, FAR = (3, -7, 12, -15), 38
#: A controller has balanced if a step costs under this 30 s after ±10°: about a degree's worth.
SETTLED = 1e-4
#: The figures come from seeds that start here. Gains are chosen on the others.
FRESH, TUNING = 5000, range(12)
#: The multiples of the shipped gains that a search tries, for the actor and the critic.
MULTIPLES = (0.3, 1, 3)

METHOD = (
    "Gains, ranges, the 25 N limit, the period and the cost are those of the shipped scenario. "
    f"Training is {PASSES} passes over {', '.join(map(str, ANGLES))} degrees, {SECONDS} s each, "
    "starting again after a drop. `balanced` is the share that then settle from 10 degrees, "
    "frozen. `drops` and `training_cost` are medians. Among those that balance, `cost` is the "
    f"median from {', '.join(map(str, TESTS))} degrees, and `far` the share that hold {FAR}."
)
SEARCHED = " Each row has the best of nine pairs of gains, chosen on other seeds."


def starts(lab: Lab, degrees: Iterable[float], position: float = 0) -> Array:
    """Return states at rest, with the pole at each angle."""
    rest = [0] * (len(lab.problem.states) - 3)
    return np.array([[position, 0, np.radians(each), *rest] for each in degrees], dtype=float)


def with_accelerations(plant: str, factor: float = 1) -> dict[str, Any]:
    """Return overrides for one of the six-state plants in `papers.py`."""
    parameters = {"period": 0.0125, "length": 0.5 * factor, "mass": 0.1 * factor}
    return {
        "observations.acceleration": {"range": [-25, 25]},
        "observations.angle_acceleration": {"range": [-40, 40]},
        "model": {
            "source": f"papers.py:{plant}",
            "integrator": "discrete",
            "parameters": parameters,
        },
    }


def train(lab: Lab, seed: int, angles: Iterable[float] = ANGLES, **changes: float) -> Array:
    """Train from new weights, and return the cost over time and the drops."""
    lab.restart(seed, **changes)
    results = lab.classic.drill(starts(lab, angles), SECONDS, PASSES)
    return np.asarray(results.sum(axis=(0, 1))[:2] * [lab.problem.scenario.period, 1])


def holds(lab: Lab, states: Array) -> bool:
    """Return whether the controller settles from each of `states` with no drop."""
    _, drops, last = lab.classic.drill(states, SECONDS, learning=False)[0].T
    return not drops.any() and bool(last.max() < SETTLED)


def balanced(lab: Lab) -> bool:
    """Return whether training has worked."""
    return holds(lab, starts(lab, (10, -10)))


def quality(lab: Lab) -> float:
    """Return the cost of the test angles, or infinity after a drop."""
    cost, drops, _ = lab.classic.drill(starts(lab, TESTS), 10, learning=False).sum(axis=(0, 1))
    return float(np.inf if drops else cost * lab.problem.scenario.period)


def fresh(trials: int) -> range:
    """Return the seeds that figures come from."""
    return range(FRESH, FRESH + trials)


def measure(
    lab: Lab, seeds: range, angles: Iterable[float] = ANGLES, **changes: float
) -> dict[str, Any]:
    """Train and test for each seed, and return the figures that `METHOD` describes."""
    training, tests = [], []
    for seed in seeds:
        training.append(train(lab, seed, angles, **changes))
        if balanced(lab):
            tests.append((quality(lab), holds(lab, starts(lab, [FAR]))))
    cost, drops = np.median(np.nan_to_num(training, nan=np.inf), axis=0).tolist()
    typical = np.median([each for each, _ in tests] or [np.inf])
    return {
        "balanced": len(tests) / len(seeds),
        "drops": drops,
        "training_cost": cost if np.isfinite(cost) else None,
        "cost": float(typical) if np.isfinite(typical) else None,
        "far": float(np.mean([each for _, each in tests])) if tests else None,
    }


def best_gains(lab: Lab) -> dict[str, float]:
    """Return the gains that balance most often on the tuning seeds, and then drop least."""
    options = [
        {
            "actor_gain": a * (lab.learner.actor_gain or 0),
            "critic_gain": c * (lab.learner.critic_gain or 0),
        }
        for a, c in product(MULTIPLES, MULTIPLES)
    ]

    def score(gains: dict[str, float]) -> tuple[float, float]:
        figures = measure(lab, TUNING, ANGLES, **gains)
        return -figures["balanced"], figures["drops"]

    return min(options, key=score)


def searched(lab: Lab, trials: int) -> dict[str, Any]:
    """Return the figures under the best gains, and those gains."""
    gains = best_gains(lab)
    return measure(lab, fresh(trials), ANGLES, **gains) | gains


def simulate(
    controller: Controller, name: str, overrides: Mapping[str, Any]
) -> tuple[list[Episode], Array]:
    """Run the simulated plant of a shipped scenario, and return its episodes and observations."""
    problem, seen = Problem.of(load_scenario(SHIPPED / f"{name}.yaml", overrides)), []

    def control(observation: list[float], *rest: Any) -> list[float]:
        seen.append(observation)
        return controller.reply(observation, *rest)

    controller.reset()
    return Simulation(problem).run(control), np.array(seen)


def from_angles(degrees: Iterable[float], seconds: float = 10) -> dict[str, Any]:
    """Return overrides that run an episode from each angle."""
    angles = [{"angle": float(np.radians(each))} for each in degrees]
    return {"plant.start": angles, "plant.episode": seconds, "duration": seconds * len(angles)}


def default_learner(name: str, period: float = 0.0125, integrator: str = "rk4") -> Controller:
    """Return a copy of the default learner, trained on a task with seed 0."""
    return _trained_default(name, period, integrator).fork()


@cache
def _trained_default(name: str, period: float, integrator: str) -> Controller:
    settings = {"learner": {}, "period": period, "model.integrator": integrator}
    controller = Controller(load_scenario(SHIPPED / f"{name}.yaml", settings))
    controller.train()
    return controller


def default_cost(name: str, period: float = 0.0125, integrator: str = "rk4") -> str:
    """Return the default learner's `cost`, on the simulated plant."""
    controller = default_learner(name, period, integrator)
    episodes = simulate(controller, name, from_angles(TESTS) | {"period": period})[0]
    failed = any(each.failed for each in episodes)
    return "a drop" if failed else f"{period * sum(each.cost for each in episodes):.3g}"


def default_costs(*tasks: str) -> str:
    """Return a sentence on the default learner, for tasks or for both."""
    costs = (f"{default_cost(TASKS[task])} on {task}" for task in tasks or TASKS)
    return f"With no drop in training, its `cost` is {' and '.join(costs)}."
