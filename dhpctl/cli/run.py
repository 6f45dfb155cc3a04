"""`dhpctl run`: a controller process, a plant process, and LQR and the frozen to compare with."""

import json
from pathlib import Path
from typing import Any

from dhpctl.cli.display import print_json, print_summary, tell
from dhpctl.cli.launcher import launched
from dhpctl.config.schema import Scenario
from dhpctl.dynamics.problem import Problem
from dhpctl.plant_sim.simulation import Simulation, outcome
from dhpctl.records import layout


def run(
    scenario: Scenario,
    source: str,
    settings: list[str],
    out: Path | None,
    record: bool,
    as_json: bool,
) -> None:
    """Run the scenario, which each child loads from `source`, and print the outcome."""
    problem = Problem.of(scenario)
    simulation = Simulation(problem)  # finds any fault in the plant before training begins
    shared = [f"--set={each}" for each in (*settings, f"clock={scenario.clock or 'lockstep'}")]
    serving = [
        "--bind=tcp://127.0.0.1:*",
        *[f"--out={out}"] * bool(out),
        *["--no-record"] * (not record),
    ]
    with launched("controller", "serve", *serving, *shared, "--", source) as controller:
        from dhpctl.cli.report import report  # and the compiler, while there is time to spare

        ready = controller.answer()
        with launched(
            "plant", "plant", f"--connect={ready['endpoint']}", "--json", *shared, "--", source
        ) as plant:
            result = plant.answer(controller)
    if controller.process.returncode:
        raise controller.failure()
    result |= {"controller_pid": controller.process.pid, "plant_pid": plant.process.pid}
    result |= {"training": ready["training"], "lqr": _saturated_lqr(problem, simulation)}
    out = ready["folder"] and Path(ready["folder"])
    if out and record:
        result["frozen"] = _frozen(out / layout.FOLDER / layout.START, problem)
    if out:
        result["folder"] = str(out)
        (out / layout.SUMMARY).write_text(json.dumps(result, indent=1))
        tell(f"Saved in {out}")
    if as_json:
        print_json(result)
    else:
        print_summary(scenario, result)
    if out and record:
        report([out], None)


def _saturated_lqr(problem: Problem, simulation: Simulation) -> dict[str, Any]:
    """Run the same plant, starts and noise under LQR designed on the same model."""
    from dhpctl.control.controller import Controller

    lqr = Controller(Problem(problem.scenario.as_lqr(), problem.model, problem.own_cost))
    return outcome(simulation.run(lqr.reply))


def _frozen(start: Path, problem: Problem) -> dict[str, Any] | None:
    """Run the same again under the controller as it began, if that could act without learning."""
    from dhpctl.control.controller import Controller

    frozen = Controller.load(start) if start.exists() else None
    if not frozen or frozen.exploring:
        return None
    frozen.adapt = False
    return outcome(Simulation(problem).run(frozen.reply))
