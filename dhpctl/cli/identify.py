"""`dhpctl identify`: a model, and a controller for it, from a logged run."""

from pathlib import Path

from dhpctl.cli import files
from dhpctl.cli.display import print_json, progress, tell
from dhpctl.config.schema import Scenario
from dhpctl.dynamics.problem import Problem
from dhpctl.errors import InputError
from dhpctl.identification.logs import read_log


def identify(scenario: Scenario, path: Path, out: Path, as_json: bool) -> None:
    """Fit, train, write the checkpoint, and print the fit's errors."""
    problem = Problem.of(scenario.model_copy(update={"clock": "lockstep"}))
    files.check_checkpoint_place(out)
    samples, breaks, timed = read_log(path, scenario)
    if not timed:
        tell(f"{path} has no time column, so each row is taken to be {scenario.period:g} s.")
    with progress("Fitting and training"):
        from dhpctl.control import logged  # a bad log is refused before the compiler loads

        try:
            controller, error, change = logged.identify(problem, samples)
        except InputError as fault:
            raise InputError(f"{path}: {fault}") from None
    controller.save(out)
    learned, training = controller.adaptation, controller.training
    model = learned.get("model", {"estimates": learned.get("estimates")})
    if as_json:
        found = {"rows": len(samples.run), "breaks": breaks, "error": error, "change": change}
        print_json(
            {
                "checkpoint": str(out),
                **found,
                "model": model,
                "training": training and training._asdict(),
            }
        )
        return
    print(f"{len(samples.run):,} rows, with {breaks} gap(s) or reset(s).")
    print("Root mean square error a period ahead, on held-out rows, and of assuming no change:")
    for name, size in error.items():
        print(f"  {name}: {size:.3g} against {change[name]:.3g} {scenario.units.get(name, '')}")
    shown = model.get("estimates") or model
    print(
        "Model:",
        ", ".join(f"{k} {v:.4g}" for k, v in shown.items() if isinstance(v, int | float))
        or "no named parameters",
    )
    print(f"{training or ''}\nSaved {out}")
