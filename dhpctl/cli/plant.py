"""`dhpctl plant`: the simulator, against a service."""

from pathlib import Path

from dhpctl.cli.display import print_json, print_summary, progress
from dhpctl.config.schema import Scenario
from dhpctl.dynamics.problem import Problem
from dhpctl.plant_sim.link import run_against
from dhpctl.plant_sim.simulation import Simulation


def plant(
    scenario: Scenario, endpoint: str, keys: Path | None, name: str | None, as_json: bool
) -> None:
    """Run the scenario's plant for its duration, and print the outcome."""
    simulation = Simulation(Problem.of(scenario))
    with progress("Running", own_thread=False) as update:
        result = run_against(simulation, endpoint, keys, name or scenario.name, update)
    if as_json:
        print_json(result)
    else:
        print_summary(scenario, result)
