"""Running replies before learning. None of this needs privileges."""

import ctypes
import os
import platform
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

#: The number of `sched_setattr`, which the C library has no function for.
_SYSCALL = {"x86_64": 314, "aarch64": 274, "riscv64": 274}.get(platform.machine())
_KEEP_POLICY = 0x08
#: A period under this many seconds leaves no room for a reply to wait its turn.
BRISK = 0.005
#: A polite thread works for this many seconds at a time.
STINT = 150e-6


class Priority:
    """How this process treats its background work. The service sets it; a library leaves it."""

    #: Whether long work goes to another process.
    apart = False
    #: Whether the period is so short that all other work must give way at once.
    brisk = False


def favour_replies(period: float) -> None:
    """Make this thread, and ZeroMQ's if they start later, come before all learning."""
    Priority.apart, Priority.brisk = True, period < BRISK
    sys.setswitchinterval(2e-5)  # how long a reply waits for the interpreter
    set_slice(1e-4)


def lower(pid: int) -> None:
    """Put another process behind the replies. An idle one could starve, so it is a last resort."""
    os.setpriority(os.PRIO_PROCESS, pid, min(os.nice(0) + 10, 19))
    if Priority.brisk:
        os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))


@contextmanager
def polite() -> Iterator[None]:
    """Beside a brisk plant, keep giving up the core and the interpreter during the block."""
    rested = time.perf_counter()

    def rest(*_: object) -> None:
        nonlocal rested
        if time.perf_counter() > rested + STINT:
            time.sleep(1e-5)
            rested = time.perf_counter()

    if Priority.brisk:
        time.sleep(2 * STINT)  # the reply that called for this goes first
        sys.setprofile(rest)
    try:
        yield
    finally:
        if Priority.brisk:
            sys.setprofile(None)


def set_slice(seconds: float) -> None:
    """Set how long this thread, and any that it starts, runs in one go.

    From Linux 6.12, a thread that wakes with a shorter slice takes the core at once. Earlier
    kernels ignore this.
    """
    if _SYSCALL:
        fields = 48, 0, _KEEP_POLICY, os.nice(0), 0, round(1e9 * seconds), 0, 0
        ctypes.CDLL(None).syscall(_SYSCALL, 0, struct.pack("IIQiIQQQ", *fields), 0)
