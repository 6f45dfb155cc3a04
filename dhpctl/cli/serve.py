"""`dhpctl serve`: make a controller ready, then answer plants until told to stop."""

import logging
import sys
from pathlib import Path

from dhpctl.cli import files, lifeline
from dhpctl.cli.display import print_json, progress, tell
from dhpctl.cli.train import COMPILING, report, train_with_progress
from dhpctl.config.rules import check_explorable
from dhpctl.config.schema import Scenario
from dhpctl.control.controller import Controller
from dhpctl.dynamics.problem import Problem
from dhpctl.service.endpoint import check_local
from dhpctl.service.keeper import Keeper
from dhpctl.service.server import Server


def serve(
    scenario: Scenario, endpoint: str, checkpoint: Path | None, out: Path | None, child: bool
) -> None:
    """Serve at `endpoint`. A `child` of `dhpctl run` announces itself in JSON."""
    check_local(endpoint)
    problem = Problem.of(scenario.model_copy(update={"clock": scenario.clock or "realtime"}))
    sys.setswitchinterval(1e-4)  # how long a reply may wait for learning in another thread
    if not child:
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("dhpctl").setLevel(logging.INFO)
    paths = [checkpoint] if checkpoint else []
    if checkpoint:
        files.check_writable(checkpoint)
    if out:
        out = files.unused_folder(out)
        files.keep_scenario(out, problem)
        paths.append(out / files.CHECKPOINT)
    controller, plants = _prepare(problem, checkpoint)
    server, keeper = Server(controller, plants), Keeper(paths, controller, plants)

    def ready(bound: str) -> None:
        lifeline.on_signals(server.stop)
        keeper.save()
        if child:
            print_json({"endpoint": bound, "training": report(controller) or None})
        else:
            print(f"listening on {bound}", flush=True)

    server.serve(endpoint, ready, keeper.tick)
    keeper.save()


def _prepare(problem: Problem, checkpoint: Path | None) -> tuple[Controller, dict[str, Controller]]:
    resuming = checkpoint is not None and checkpoint.exists()
    with progress(COMPILING):
        controller, plants = (
            Controller.resume(problem, checkpoint)
            if checkpoint and resuming
            else (Controller(problem), {})
        )
    if problem.learned:
        _check_can_learn(problem.scenario, [controller, *plants.values()])
    elif controller.trainable and not (controller.training and controller.training.works):
        if resuming:
            tell(f"{checkpoint} holds no working actor for these limits.")
        train_with_progress(controller)
        for plant in plants.values():
            plant.learn_from(controller)
    return controller, plants


def _check_can_learn(scenario: Scenario, controllers: list[Controller]) -> None:
    """A plant under a new name starts from the first of `controllers`."""
    if scenario.adapt and controllers[0].exploring:
        check_explorable(scenario)
    elif all(each.exploring for each in controllers):
        raise scenario.error(
            ("adapt",),
            "with no model and no learning, nothing can act. Set it true, or give a "
            "`--checkpoint` that holds a model.",
        )
