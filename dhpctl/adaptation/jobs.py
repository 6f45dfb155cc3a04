"""Work done at once in lockstep, so that runs repeat, and beside the replies in real time."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache, partial
from typing import Generic, TypeVar

import numpy as np

from dhpctl.adaptation.priority import after_reply, polite, set_slice
from dhpctl.native.threads import one_blas_thread

Result = TypeVar("Result")

#: Each kind of job has its own queue, so that none waits behind a slower kind. More threads would
#: only keep the replies from the interpreter.
DESIGNS, CHORES, TRAININGS, SAVES = (
    ThreadPoolExecutor(count, initializer=partial(set_slice, 0.003)) for count in (1, 2, 1, 1)
)


class Abandoned(Exception):
    """The program is ending, and the job with it."""


def check_wanted(*_: object) -> None:
    """End a long job if the program is waiting to exit."""
    if _ending.is_set():
        raise Abandoned


_ending = threading.Event()
threading._register_atexit(_ending.set)  # type: ignore[attr-defined]  # `atexit` comes too late


@cache
def _warn_once(cause: str) -> None:
    logging.getLogger("dhpctl").warning("Some learning failed (%s). Control goes on.", cause)


class Job(Generic[Result]):
    """Runs `work`, from a `queue` if in the `background`.

    Once `done`, `result` is its result, or None if it failed.
    """

    def __init__(self, work: Callable[[], Result], background: bool, queue: Executor) -> None:
        self.done = False
        self.result: Result | None = None
        if background:
            after_reply(lambda: queue.submit(polite()(self._run), work))
        else:
            self._run(work)

    def _run(self, work: Callable[[], Result]) -> None:
        try:
            check_wanted()
            with np.errstate(all="ignore"), one_blas_thread():
                self.result = work()
        except Abandoned:
            pass
        except Exception as error:  # control must go on, whatever the estimate has become
            _warn_once(type(error).__name__)
        finally:
            self.done = True
