"""One trial of a sweep: train, run the simulated plant in lockstep, and give a row."""

import threading
from typing import Any

from dhpctl.config.loader import load_scenario
from dhpctl.dynamics.problem import Problem
from dhpctl.errors import InputError, RunError
from dhpctl.plant_sim.simulation import Simulation, outcome
from dhpctl.studies.bundle import Bundle

#: Nothing in a row depends on the machine or the clock.
FIGURES = ("cost", "failures", "steps", "last_cost", "reward", "updates", "reached")

Row = dict[str, Any]

#: Loading a user's file changes the whole process, so a worker's threads take turns.
_turn = threading.Lock()


def failed(cause: str) -> Row:
    """Return the row of a trial that gave no figures."""
    return dict.fromkeys(FIGURES) | {"error": cause}


def run_trial(bundle: Bundle, overrides: dict[str, Any]) -> Row:
    """Return the trial's figures, or why there are none."""
    with _turn, bundle.unpacked() as folder:
        try:
            return _figures(Problem.of(load_scenario(folder / bundle.scenario, overrides)))
        except Exception as error:
            named = "" if isinstance(error, InputError | RunError) else f"{type(error).__name__}: "
            cause = "no controller that works was found" if isinstance(error, RunError) else error
            return failed(f"{named}{cause}".replace(f"{folder}/", ""))


def _figures(problem: Problem) -> Row:
    from dhpctl.control.controller import Controller  # the process that hands out trials needs none

    simulation, controller = Simulation(problem), Controller(problem)
    controller.train()
    episodes = simulation.run(controller.reply)
    rewards, training = [each.reward for each in episodes], controller.training
    row = {key: each for key, each in outcome(episodes).items() if key in FIGURES}
    row |= {"last_cost": episodes[-1].cost, "reward": None if None in rewards else sum(rewards)}  # type: ignore[arg-type]
    row |= {key: getattr(training, key, None) for key in ("updates", "reached")}
    return row | {"error": None}
