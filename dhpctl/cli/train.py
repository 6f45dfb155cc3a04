"""`dhpctl train`, and the training that `serve` does first."""

from pathlib import Path

from dhpctl.cli import files
from dhpctl.cli.display import print_json, progress, tell
from dhpctl.config.schema import Scenario
from dhpctl.control.controller import Controller
from dhpctl.dynamics.problem import Problem
from dhpctl.errors import RunError

COMPILING = "Compiling (up to a minute, the first time on a machine)"


def train(scenario: Scenario, out: Path, as_json: bool) -> None:
    """Train to convergence and, if the controller works, write the checkpoint."""
    if scenario.learner.classic and not scenario.learner.practice:
        raise scenario.error(
            ("learner", "method"),
            "this method learns on the live plant, unless it has `learner.practice`. Add that, or "
            "use `dhpctl run --out DIR` or `dhpctl serve --checkpoint FILE`.",
        )
    if scenario.model.learned:
        raise scenario.error(
            ("model",),
            "there is no model to train on yet. Use `dhpctl identify` on a log, or let "
            "`dhpctl serve --checkpoint FILE` explore the plant.",
        )
    problem = Problem.of(scenario)
    files.check_checkpoint_place(out)
    with progress(COMPILING):
        controller = Controller(problem)
    try:
        train_with_progress(controller)
        controller.save(out)
    except RunError:
        if as_json:
            print_json({"checkpoint": None} | report(controller))
        raise
    if as_json:
        print_json({"checkpoint": str(out)} | report(controller))
    else:
        print(f"Saved {out}")


def train_with_progress(controller: Controller) -> None:
    """Train, if the controller's method does, and say how it went."""
    if controller.trainable:
        with progress("Training") as update:
            training = controller.train(progress=update)
        tell(training)


def report(controller: Controller) -> dict[str, object]:
    """Return how training went, as plain data."""
    return controller.training._asdict() if controller.training else {}
