"""`dhpctl serve`: make a controller ready, then answer plants until told to stop."""

import gc
import logging
import queue
import threading
from contextlib import ExitStack, suppress
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path
from typing import NamedTuple

from dhpctl.adaptation.priority import favour_replies
from dhpctl.adaptation.worker import WORKER
from dhpctl.cli import files, folder, lifeline
from dhpctl.cli.display import print_json, progress, tell
from dhpctl.cli.train import COMPILING, report, train_with_progress
from dhpctl.clients.metronome import BRISK
from dhpctl.config.rules import check_explorable
from dhpctl.config.schema import Scenario
from dhpctl.control.controller import Controller
from dhpctl.dynamics.problem import Problem
from dhpctl.service.endpoint import check_allowed
from dhpctl.service.gate import opened
from dhpctl.service.keeper import Keeper, sole_keeper
from dhpctl.service.server import Server


class Options(NamedTuple):
    """The command's options. A `child` of `dhpctl run` announces itself in JSON."""

    endpoint: str
    keys: Path | None
    checkpoint: Path | None
    save_every: float
    out: Path | None
    record: bool
    child: bool


def serve(scenario: Scenario, options: Options) -> None:
    """Serve until a signal comes."""
    endpoint, keys, checkpoint, save_every, out, record, child = options
    check_allowed(endpoint, keys)
    problem = Problem.of(scenario.model_copy(update={"clock": scenario.clock or "realtime"}))
    if checkpoint:
        files.check_writable(checkpoint)
    out = folder.choose(out, scenario.name, record)
    with sole_keeper(checkpoint):
        keeper = Keeper(
            *_prepare(problem, checkpoint), [checkpoint] if checkpoint else [], save_every
        )
        if problem.scenario.clock == "realtime":
            favour_replies(scenario.period < BRISK)
        with ExitStack() as stack:
            gate = stack.enter_context(opened(endpoint, keys, scenario))
            out, recorder = folder.begin(out, record, keeper) if out else (None, None)
            server = Server(gate, keeper, recorder)
            lifeline.on_signals(server.stop)
            log = _start_logging(server, logging.WARNING if child else logging.INFO)
            if recorder:
                stack.callback(recorder.close)
            keeper.try_write(keeper.snapshot())
            gc.freeze()  # a full collection with numba loaded pauses for 70 ms
            if child:
                training = report(keeper.controller) or None
                print_json(
                    {"endpoint": gate.address, "training": training, "folder": out and str(out)}
                )
            else:
                if recorder:
                    tell(f"Recording into {out}")
                print(f"listening on {gate.address}", flush=True)
            server.serve()
        WORKER.stop()
        logging.getLogger("dhpctl").removeHandler(log)
        keeper.write(keeper.snapshot())


class _Log(QueueHandler):
    """Names the plant, and drops what a full pipe would make the replies wait for."""

    def __init__(self, server: Server) -> None:
        super().__init__(queue.Queue(1000))
        self._server = server

    def enqueue(self, record: logging.LogRecord) -> None:
        session = self._server.desk.sessions.get(self._server.serving)
        if session and threading.current_thread() is threading.main_thread():
            record.msg = f"{session.name!r}: {record.msg}"
        with suppress(queue.Full):
            self.queue.put_nowait(record)


def _start_logging(server: Server, level: int) -> logging.Handler:
    handler, stream = _Log(server), logging.StreamHandler(open(2, "w", closefd=False))  # noqa: SIM115
    stream.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    stream.lock = None  # so that exit does not wait for a full pipe either
    QueueListener(handler.queue, stream).start()
    logging.getLogger("dhpctl").addHandler(handler)
    logging.getLogger("dhpctl").setLevel(level)
    return handler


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
