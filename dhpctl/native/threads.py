"""Which threads compute: two kernels at once where there are two cores, and never BLAS's own."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  # loads the BLAS that kernels call, so that it is found below
from threadpoolctl import ThreadpoolController

_BLAS = ThreadpoolController().select(user_api="blas")
_THREADED = any(each["num_threads"] > 1 for each in _BLAS.info())
_lock, _limit, _holders = threading.Lock(), ExitStack(), [0]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread for as long as any caller is inside.

    On matrices this small more are slower, and their number changes the rounding, and so the actor.
    """
    if not _THREADED:  # as under the command line, where a reply must not wait for this lock
        yield
        return
    with _lock:
        _holders[0] += 1
        if _holders[0] == 1:
            _limit.callback(_BLAS.limit(limits=1).restore_original_limits)
    try:
        yield
    finally:
        with _lock:
            _holders[0] -= 1
            if not _holders[0]:
                _limit.close()


@cache
def _second(_process: int) -> ThreadPoolExecutor:
    """Return the second thread. A forked process needs its own."""
    return ThreadPoolExecutor(1)


def has_two_cores() -> bool:
    """Return whether this thread may use a second core."""
    return len(os.sched_getaffinity(0)) > 1


def together(
    calls: Sequence[Callable[..., None]], arguments: tuple[float, ...], at_once: bool
) -> None:
    """Make calls that do not depend on each other, in turn or `at_once`."""
    if not at_once:
        for call in calls:
            call(*arguments)
        return
    others = [_second(os.getpid()).submit(call, *arguments) for call in calls[1:]]
    try:
        calls[0](*arguments)
    finally:
        for other in others:
            other.result()
