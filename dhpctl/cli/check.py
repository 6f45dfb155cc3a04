"""`dhpctl check`: a scenario with every default filled in."""

from typing import Any

import yaml

from dhpctl.cli.display import print_json
from dhpctl.config.rules import check_explorable
from dhpctl.config.schema import Scenario
from dhpctl.dynamics.problem import Problem
from dhpctl.plant_sim.process import Process
from dhpctl.plant_sim.simulation import Simulation


def check(scenario: Scenario, as_json: bool) -> None:
    """Load everything that a run would, and print the result."""
    check_explorable(scenario)
    problem = Problem.of(scenario)
    data = filled(problem)
    if as_json:
        print_json(data | {"steady": _steady(problem)})
    else:
        print(as_yaml(problem, data), end="")


def as_yaml(problem: Problem, data: dict[str, Any]) -> str:
    """Return a filled scenario as a file that can be run, with its steady state in a comment."""
    steady = ", ".join(f"{name!r} {value:.6g}" for name, value in _steady(problem).items())
    text = yaml.safe_dump(
        data, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100
    )
    return f"{text}# Steady state and action: {steady or 'to be learned'}\n"


def filled(problem: Problem) -> dict[str, Any]:
    """Return the scenario as plain data, with what the product chose for each key left out."""
    scenario, data = problem.scenario, problem.scenario.model_dump(mode="json")
    for action, weight, safe in zip(
        data["actions"].values(), problem.action_weight.tolist(), problem.safe_action(), strict=True
    ):
        action |= {"weight": weight, "safe": safe}
    data["model"]["parameters"] = _without_inputs(scenario, problem.model.parameters)
    if problem.learned:
        data["model"] |= {"explore": scenario.exploring_periods, "integrator": "discrete"}
    else:
        data["model"]["substeps"] = problem.substeps
    if scenario.baseline:
        data["baseline"] |= dict(zip(("lookahead", "calm"), scenario.guard_times, strict=True))
    data["learner"] = problem.learner.model_dump(exclude_none=True)
    if scenario.plant.source or not problem.learned:
        _fill_plant(data, Simulation(problem))
    return data


def _fill_plant(data: dict[str, Any], simulation: Simulation) -> None:
    scenario, process = simulation.problem.scenario, simulation.process
    data["duration"] = scenario.duration or simulation.steps * scenario.period
    data["plant"]["episode"] = scenario.plant.episode or data["duration"]
    if not isinstance(process, Process):
        return
    parameters = dict(zip(process.names, process.parameters.tolist(), strict=True))
    data["plant"] |= {
        "source": process.source,
        "parameters": _without_inputs(scenario, parameters),
        "inputs": {name: parameters[name] for name in scenario.inputs},
        "integrator": process.integrator,
        "step": process.step,
        "start": [
            dict(zip(scenario.states, box.T.tolist(), strict=True)) for box in process.start_boxes
        ],
    }


def _without_inputs(scenario: Scenario, values: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in values.items() if name not in scenario.inputs}


def _steady(problem: Problem) -> dict[str, float]:
    if problem.learned:
        return {}
    names = [*problem.states.names, *problem.scenario.actions]
    return dict(
        zip(names, [*problem.steady.state.tolist(), *problem.steady.action.tolist()], strict=True)
    )
