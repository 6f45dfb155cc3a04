"""How a process ends: on a signal, or when the launcher that holds its standard input is gone."""

import os
import signal
import sys
import time
from collections.abc import Callable
from threading import Thread

#: Seconds that a process may take to finish, once its launcher has gone.
GRACE = 5.0


def on_signals(action: Callable[[], None]) -> None:
    """Call `action` on SIGINT and SIGTERM."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: action())


def exit_on_signals(follow_parent: bool) -> None:
    """Exit at once on a signal; an exception could be swallowed by the compiler."""
    on_signals(_exit)
    if follow_parent:
        Thread(target=_watch, daemon=True).start()


def _exit() -> None:
    if sys.stderr.isatty():
        os.write(2, b"\x1b[?25h\n")  # a progress bar hides the cursor
    os._exit(0)


def _watch() -> None:
    while os.read(0, 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE)
    os._exit(1)
