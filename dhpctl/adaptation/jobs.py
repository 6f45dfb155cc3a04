"""Work done at once in lockstep, so that runs repeat, and beside the replies in real time."""

import logging
import threading
from collections.abc import Callable
from functools import cache
from typing import Generic, TypeVar

import numpy as np

Result = TypeVar("Result")


class Abandoned(Exception):
    """The program is ending, and the job with it."""


def check_wanted(*_: object) -> None:
    """End a long job if the program is waiting to exit."""
    if not threading.main_thread().is_alive():
        raise Abandoned


@cache
def _warn_once(cause: str) -> None:
    logging.getLogger("dhpctl").warning("Could not design for a corrected model (%s).", cause)


class Job(Generic[Result]):
    """Runs `work`. Once `done`, `result` is its result, or None if it failed."""

    def __init__(self, work: Callable[[], Result], background: bool) -> None:
        self.done = False
        self.result: Result | None = None
        if background:
            threading.Thread(target=self._run, args=[work]).start()
        else:
            self._run(work)

    def _run(self, work: Callable[[], Result]) -> None:
        try:
            with np.errstate(all="ignore"):
                self.result = work()
        except Abandoned:
            pass
        except Exception as error:  # control must go on, whatever the estimate has become
            _warn_once(type(error).__name__)
        finally:
            self.done = True
