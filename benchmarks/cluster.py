"""A sweep on one core, on two, and on a Dask cluster that loses a worker: `make cluster`."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import DHPCTL, PLANTS

DASK = [sys.executable, "-P", "-m", "dask"]
QUICK = "learner.method=lqr", "duration=5", "plant.noise.a=0.05"
SWEEP = [PLANTS / "tuning" / "vdp.yaml", *(f"--set={each}" for each in QUICK)]
SWEEP += ["--grid=actions.u.weight=0.01,0.1,1,10", "--random=observations.a.weight=log:0.1:10"]


def wait_for_lines(file: Path, count: int, process: subprocess.Popen) -> None:
    """Return once a sweep's journal is that long."""
    while not file.exists() or file.read_text().count("\n") < count:
        assert process.poll() is None
        time.sleep(0.02)


@contextmanager
def cluster(folder: Path) -> Iterator[tuple[str, list[subprocess.Popen]]]:
    """Run a scheduler and two workers on loopback, in `folder`. Yield the address and workers."""
    file, quiet = folder / "scheduler.json", subprocess.DEVNULL
    with ExitStack() as stack:

        def start(*words: object) -> subprocess.Popen:
            common = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            command = [*DASK, *map(str, words), *common, f"--scheduler-file={file}"]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=quiet))
            stack.callback(process.kill)
            return process

        wait_for_lines(file, 3, start("scheduler", "--port=0"))
        workers = [start("worker", "--nthreads=1", "--no-nanny") for _ in range(2)]
        time.sleep(0.1)
        yield json.loads(file.read_text())["address"], workers


def main() -> None:
    """Run 1,000 trials each way."""
    command, seconds = [*DHPCTL, "sweep", *SWEEP, "--samples=25", "--seeds=10", "--json"], []
    with TemporaryDirectory() as name:
        folder = Path(name)
        for workers in (1, 2):
            began = time.perf_counter()
            words = f"--workers={workers}", f"--out={folder / str(workers)}"
            done = subprocess.run([*command, *words], check=True, capture_output=True)
            seconds.append(time.perf_counter() - began)
        print("trials: {trials}, errors: {errors}".format(**json.loads(done.stdout)))
        print(
            f"one worker {seconds[0]:.1f} s, two {seconds[1]:.1f} s: {seconds[0] / seconds[1]:.2f}"
        )
        with cluster(folder) as (address, workers):
            words = f"--scheduler={address}", f"--out={folder / 'dask'}"
            with subprocess.Popen([*command, *words], stdout=subprocess.DEVNULL) as sweep:
                wait_for_lines(folder / "dask" / "trials.jsonl", 500, sweep)
                os.kill(workers[0].pid, signal.SIGKILL)
        tables = {(folder / each / "results.csv").read_bytes() for each in ("1", "2", "dask")}
        print("the same rows, with a Dask worker killed half way:", len(tables) == 1)


if __name__ == "__main__":
    main()
