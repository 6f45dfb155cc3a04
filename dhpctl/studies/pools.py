"""Running trials on this machine's cores, or on a Dask cluster. Results come in any order."""

import json
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from multiprocessing import get_context, parent_process
from typing import Any

from dhpctl.errors import InputError, RunError
from dhpctl.studies.bundle import Bundle
from dhpctl.studies.trial import Row, failed, run_trial

Trials = dict[str, dict[str, Any]]

DIED = "its process died"
#: Trials that are handed to a cluster at once.
WINDOW = 512


def _follow_parent() -> None:
    def watch() -> None:
        if parent := parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def locally(bundle: Bundle, trials: Trials, workers: int) -> Iterator[tuple[str, Row]]:
    """Yield each trial's key and row. If a process dies, what was running is tried again alone."""
    waiting = deque(trials)
    while waiting:
        suspects = yield from _until_broken(bundle, trials, waiting, workers)
        while suspects:
            for key in (yield from _until_broken(bundle, trials, suspects, 1, ahead=0)):
                yield key, failed(DIED)


def _until_broken(
    bundle: Bundle, trials: Trials, waiting: deque[str], workers: int, ahead: int = 1
) -> Generator[tuple[str, Row], None, deque[str]]:
    running: dict[Future[Row], str] = {}
    with ProcessPoolExecutor(workers, get_context("spawn"), _follow_parent) as pool:
        try:
            while waiting or running:
                while waiting and len(running) < workers * (1 + ahead):
                    running[pool.submit(run_trial, bundle, trials[waiting[0]])] = waiting[0]
                    waiting.popleft()
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running[future], future.result()
                    del running[future]
        except BrokenProcessPool:
            pass
    return deque(running.values())


def _from_text(bundle: Bundle, overrides: str) -> Row:
    """Dask looks inside a task's lists and dicts for other tasks, so these travel as text."""
    return run_trial(bundle, json.loads(overrides))


def on_cluster(bundle: Bundle, trials: Trials, scheduler: str) -> Iterator[tuple[str, Row]]:
    """Yield each trial's key and row. Dask moves the trials of a lost worker to the others."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ModuleNotFoundError:
        raise InputError('a cluster needs Dask. Run `pip install "dask[distributed]"`.') from None
    try:
        client: Any = Client(scheduler, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise RunError(f"{scheduler}: no Dask scheduler answers there ({error}).") from None
    with client:
        # As a task's result, the bundle is sent once, and made again if its worker is lost.
        shared, waiting, keys = client.submit(Bundle, *bundle), iter(trials), {}
        running: Any = as_completed(loop=client.loop)  # type: ignore[no-untyped-call]

        def submit(count: int) -> None:
            for key in islice(waiting, count):
                future = client.submit(_from_text, shared, json.dumps(trials[key]), pure=False)
                keys[future.key] = key
                running.add(future)

        submit(WINDOW)
        for future in running:
            try:
                row = future.result()
            except KilledWorker:
                row = failed(DIED)
            except Exception as error:  # not the trial's doing, so it is left to be resumed
                raise RunError(
                    f"the cluster failed ({error!r}). Do its workers have dhpctl?"
                ) from None
            yield keys.pop(future.key), row
            submit(1)
