"""`dhpctl test`: the adaptive controller beside the frozen one and LQR, against expectations."""

import math
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Table

from dhpctl.cli.display import print_json, progress
from dhpctl.config.schema import Expectations, Scenario
from dhpctl.control.controller import Controller
from dhpctl.dynamics.problem import Problem
from dhpctl.errors import RunError
from dhpctl.plant_sim.simulation import Simulation, outcome

KINDS = ("adaptive", "frozen", "lqr")
ATTEMPTS = 50


def test(scenario: Scenario, as_json: bool) -> None:
    """Run every seed and print the results. Raises `RunError` if an expectation fails."""
    expect, rows = scenario.test, []
    if expect.recovery and not scenario.plant.events:
        raise scenario.error(
            ("test", "recovery"), "there is nothing to recover from. Add `plant.events`."
        )
    with progress("Testing") as update:
        for done in range(expect.seeds):
            update(done, expect.seeds)
            rows.append(
                _one_seed(
                    scenario.model_copy(update={"seed": scenario.seed + done, "clock": "lockstep"})
                )
            )
    unmet = [f"seed {row['seed']}: {fault}" for row in rows for fault in _unmet(expect, row)]
    if as_json:
        print_json({"passed": not unmet, "unmet": unmet, "seeds": rows})
    else:
        _print_table(rows)
    if unmet:
        raise RunError("\n".join(["The test failed.", *unmet]))
    if not as_json:
        print("\nEvery expectation holds.")


def _one_seed(scenario: Scenario) -> dict[str, Any]:
    problem = Problem.of(scenario)
    simulations = [Simulation(problem) for _ in KINDS]
    adaptive, lqr = _prepared(problem), _prepared(Problem.of(scenario.as_lqr()))
    frozen = adaptive.fork()
    frozen.adapt = lqr.adapt = False
    row: dict[str, Any] = {"seed": scenario.seed}
    for kind, simulation, controller in zip(
        KINDS, simulations, (adaptive, frozen, lqr), strict=True
    ):
        totals = outcome(simulation.run(controller.reply))
        slowest = max(simulation.recovery.seconds, default=0.0)
        row[kind] = {key: totals[key] for key in ("failures", "cost")}
        row[kind]["recovery"] = slowest if math.isfinite(slowest) else None
    row["adaptive"] |= adaptive.adaptation
    return row


def _prepared(problem: Problem) -> Controller:
    """Train on the model. With none, first learn one from the plant without its events."""
    controller, scenario = Controller(problem), problem.scenario
    controller.adapt = True
    controller.train()
    calm = {"plant": scenario.plant.model_copy(update={"events": []})}
    for attempt in range(1, ATTEMPTS + 1):
        if not controller.exploring:
            return controller
        practice = scenario.model_copy(update=calm | {"seed": scenario.seed + 1000 * attempt})
        Simulation(Problem.of(practice)).run(controller.reply)
    raise RunError(f"seed {scenario.seed}: no model was learned in {ATTEMPTS} runs of the plant.")


def _unmet(expect: Expectations, row: dict[str, Any]) -> Iterator[str]:
    ours, frozen = row["adaptive"], row["frozen"]
    if ours["failures"] > expect.failures:
        yield f"{ours['failures']} failure(s), and at most {expect.failures} expected"
    if expect.recovery and (ours["recovery"] is None or ours["recovery"] > expect.recovery):
        yield f"recovery {_seconds(ours['recovery'])}, and at most {expect.recovery:g} s expected"
    if expect.cost and ours["cost"] > expect.cost:
        yield f"cost {ours['cost']:.5g}, and at most {expect.cost:g} expected"
    # A failure cuts an episode's cost short, so fewer failures is better whatever the cost.
    dearer = expect.cost_ratio and ours["cost"] > expect.cost_ratio * frozen["cost"]
    if dearer and ours["failures"] >= frozen["failures"]:
        ratio = ours["cost"] / frozen["cost"] if frozen["cost"] else math.inf
        yield f"cost {ratio:.3g} times the frozen, and at most {expect.cost_ratio:g} expected"


def _seconds(recovery: float | None) -> str:
    return "never" if recovery is None else f"{recovery:.3g} s"


def _print_table(rows: list[dict[str, Any]]) -> None:
    table = Table("seed", "controller", box=None, pad_edge=False)
    for name in ("failures", "cost", "slowest recovery"):
        table.add_column(name, justify="right")
    table.add_column("estimates")
    for row in rows:
        for kind in KINDS:
            each, seed = row[kind], str(row["seed"]) if kind == KINDS[0] else ""
            estimates = ", ".join(
                f"{name} {value:.3g}" for name, value in each.get("estimates", {}).items()
            )
            table.add_row(
                seed,
                kind,
                str(each["failures"]),
                f"{each['cost']:.5g}",
                _seconds(each["recovery"]),
                estimates,
            )
    Console(markup=False, highlight=False, emoji=False).print(table)
