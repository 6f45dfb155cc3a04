"""Two kernels at once, where there are two cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache


@cache
def _second(_process: int) -> ThreadPoolExecutor:
    """Return the second thread. A forked process needs its own."""
    return ThreadPoolExecutor(1)


def together(
    calls: Sequence[Callable[..., None]], arguments: tuple[float, ...], worthwhile: bool
) -> None:
    """Make calls that do not depend on each other. The results are the same with one core."""
    if not (worthwhile and len(os.sched_getaffinity(0)) > 1):
        for call in calls:
            call(*arguments)
        return
    others = [_second(os.getpid()).submit(call, *arguments) for call in calls[1:]]
    try:
        calls[0](*arguments)
    finally:
        for other in others:
            other.result()
