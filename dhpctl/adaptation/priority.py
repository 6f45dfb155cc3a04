"""Running replies before learning."""

import ctypes
import os
import platform
import struct
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

#: The number of `sched_setattr`, which the C library has no function for.
_SYSCALL = {"x86_64": 314, "aarch64": 274, "riscv64": 274}.get(platform.machine())
_KEEP_POLICY, _NICE = 0x08, os.nice(0)
#: A polite thread works for this many seconds at a time, this long after the last one's turn,
STINT, GAP = 150e-6, 50e-6
#: and waits this long for replies at most.
PATIENCE = 0.002
#: The nice value of a brisk service, where that is allowed.
BRISK_NICE = -10
#: What the reply loop is to do once it has sent this reply.
ERRANDS: deque[Callable[[], object]] = deque()


class Priority:
    """How this process treats its background work. The service sets it; a library leaves it."""

    #: Whether long work goes to another process.
    apart = False
    #: Whether the period is so short that all other work must give way at once.
    brisk = False
    #: Whether there is little room between requests: the period is brisk, or the plants are many.
    pressed = False
    #: The reply loop holds this except while it waits for a request.
    replying = threading.Lock()
    #: The time up to which polite threads have booked their stints.
    booked = 0.0


def favour_replies(brisk: bool) -> None:
    """Make this thread, and ZeroMQ's if they start later, come before all learning."""
    Priority.apart, Priority.brisk, Priority.pressed = True, brisk, brisk
    sys.setswitchinterval(2e-5)  # how long a reply waits for the interpreter
    if brisk:
        with suppress(PermissionError):  # and before other programs, where that is allowed
            os.nice(BRISK_NICE)
    set_slice(1e-4)


def lower(pid: int) -> None:
    """Put another process behind the replies. An idle one could starve, so it is a last resort."""
    os.setpriority(os.PRIO_PROCESS, pid, min(os.nice(0) + 10, 19))
    if Priority.brisk:
        os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))


def after_reply(errand: Callable[[], object]) -> None:
    """Do something that no action depends on: at once, unless the replies are pressed."""
    if Priority.pressed and threading.current_thread() is threading.main_thread():
        ERRANDS.append(errand)
    else:
        errand()


def run_errands() -> None:
    """Do what was put off, once ZeroMQ's thread has had the core to send the reply."""
    time.sleep(1e-5)
    while ERRANDS:
        ERRANDS.popleft()()


@contextmanager
def polite() -> Iterator[None]:
    """While the replies are pressed, work in short stints between them during the block.

    A reply lets go of the interpreter at each use of its socket, and must then win it back from
    every thread that wants it. So polite threads book their stints one after another.
    """
    until, starved, replying = 0.0, False, Priority.replying

    def rest(*_: object) -> None:
        nonlocal until, starved
        if time.perf_counter() < until and (starved or not replying.locked()):
            return
        now = time.perf_counter()
        begin = max(now, Priority.booked)
        Priority.booked = begin + STINT + GAP
        time.sleep(max(begin - now, 1e-5))
        starved = not replying.acquire(timeout=PATIENCE)
        if not starved:
            replying.release()
        until = time.perf_counter() + STINT

    if Priority.brisk:
        with suppress(PermissionError):  # the user has already put it lower
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))  # waking takes no core
            os.setpriority(os.PRIO_PROCESS, 0, _NICE + 5)
    if pressed := Priority.pressed:
        sys.setprofile(rest)
    try:
        yield
    finally:
        if pressed:
            sys.setprofile(None)


def set_slice(seconds: float) -> None:
    """Set how long this thread, and any that it starts, runs in one go.

    From Linux 6.12, a thread that wakes with a shorter slice takes the core at once. Earlier
    kernels ignore this.
    """
    if _SYSCALL:
        fields = 48, 0, _KEEP_POLICY, os.nice(0), 0, round(1e9 * seconds), 0, 0
        ctypes.CDLL(None).syscall(_SYSCALL, 0, struct.pack("IIQiIQQQ", *fields), 0)
