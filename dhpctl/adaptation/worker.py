"""A process of low priority for long work, so that none of it holds the interpreter or a core.

It is started when first needed. It talks only to its parent, over pipes, and ends with it.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np

from dhpctl.adaptation.jobs import Abandoned
from dhpctl.adaptation.priority import Priority, lower

Result = TypeVar("Result")


class Worker:
    """Does one piece of work at a time: in this process, unless `Priority.apart`."""

    def __init__(self) -> None:
        self._stopped = False
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Wait for `work(*arguments)`, and return its result."""
        with self._lock:
            if self._stopped:
                raise Abandoned
            if not Priority.apart:
                return work(*arguments)
            try:
                result = self._ask(work, arguments)
            except (OSError, EOFError):  # it was killed: a new one gets one more try
                if self._stopped:
                    raise Abandoned from None
                result = self._ask(work, arguments)
        if isinstance(result, Exception):
            raise result
        return cast(Result, result)

    def stop(self) -> None:
        """End the process, and abandon all work."""
        self._stopped = True
        if self._process:
            self._process.kill()

    def _ask(self, *request: Any) -> Any:
        if self._process is None:
            command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe)
            lower(self._process.pid)
        process = self._process
        assert process.stdin and process.stdout
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError):
            self._process = None
            with suppress(OSError), process:
                process.kill()
            raise


WORKER = Worker()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers, parent = os.fdopen(os.dup(1), "wb"), os.getppid()
    os.dup2(2, 1)
    signal.signal(signal.SIGALRM, lambda *_: os.getppid() == parent or os._exit(0))
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
    with suppress(EOFError, BrokenPipeError), np.errstate(all="ignore"):
        while True:
            work, arguments = pickle.load(sys.stdin.buffer)
            try:
                result = work(*arguments)
            except Exception as error:
                result = error
            pickle.dump(result, answers)
            answers.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
