"""How long a report of a very long recording takes, how big it is, and whether spikes survive.

python -m benchmarks.recordings [STEPS]
"""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import DHPCTL
from dhpctl.config.schema import Scenario
from dhpctl.records import layout
from dhpctl.records.layout import Event
from dhpctl.records.reader import Recording
from dhpctl.records.writer import Writer, compact

#: Steps in one write, spikes in each signal, and steps in an episode.
BATCH, SPIKES, EPISODE = 20_000, 50, 5000


def spikes(steps: int, column: int) -> dict[int, float]:
    """Return a column's spikes, by step. Each lasts one step, and they go up and down in turn."""
    rng = np.random.default_rng(column)
    places = ((np.arange(SPIKES) + rng.uniform(0.1, 0.9, SPIKES)) * steps / SPIKES).astype(int)
    sizes = rng.uniform(0.3, 1, SPIKES) * (-1) ** np.arange(SPIKES)
    return dict(zip(places.tolist(), sizes.tolist(), strict=True))


def write(run: Path, scenario: Scenario, steps: int) -> None:
    """Record noise with spikes, as a service would. Noise is the slowest to read, and to draw."""
    writer, rng = Writer(run / layout.FOLDER, scenario), np.random.default_rng(0)
    groups = layout.columns_of(scenario)
    spiked = {
        name: spikes(steps, i) for i, name in enumerate(groups["observation"] + groups["action"])
    }
    for first in range(0, steps, BATCH):
        step = np.arange(first, min(first + BATCH, steps))
        rows = np.zeros(len(step), layout.row_type(scenario))
        rows["step"], rows["seq"], rows["episode"] = step, step, step // EPISODE
        rows["time"] = rows["clock"] = step * scenario.period
        rows["latency"] = rng.lognormal(-10, 0.3, len(step))
        for name in groups["applied"]:
            rows[name] = np.nan
        for name in [*groups["estimate"], "model_error"]:
            rows[name] = rng.uniform(0.4, 0.6, len(step))
        for name, own in spiked.items():
            rows[name] = rng.normal(0, 0.01, len(step))
            for place in own.keys() & range(first, first + BATCH):
                rows[name][place - first] = own[place]
        hello = [Event(0, "rig", 0, "hello", "The plant connected.", "{}")] * (first == 0)
        if full := writer.write(rows.tobytes(), hello, ["rig"]):
            compact(full)
    writer.close()


def _unpacked(entry: dict) -> object:
    if "bdata" not in entry:
        return entry
    values = np.frombuffer(base64.b64decode(entry["bdata"]), entry["dtype"])
    return values.reshape([int(each) for each in entry["shape"].split(",")])


def figures(report: Path, panel: str) -> list[dict]:
    """Return the figures in one panel of a report, with their arrays."""
    section = re.search(rf'<section id="{panel}">.*?</section>', report.read_text("utf-8"), re.S)
    texts = re.findall(r'<script type="application/json">(.*?)</script>', section[0], re.S)
    return [json.loads(each, object_hook=_unpacked) for each in texts]


def spikes_shown(report: Path, scenario: Scenario, steps: int) -> tuple[int, int]:
    """Return how many spikes are drawn at their very time and size, and how many there were."""
    traces, shown = figures(report, "signals")[0]["data"], 0
    columns = len(scenario.measured) + len(scenario.actions)
    for column in range(columns):
        line = next(each for each in traces if each["yaxis"] == f"y{column + 2}")
        points = zip(np.round(line["x"] / scenario.period).tolist(), line["y"], strict=True)
        shown += len(spikes(steps, column).items() & set(points))
    return shown, SPIKES * columns


def main(steps: int = 10_000_000) -> None:
    """Put a long recording beside a real run's checkpoints, and time the command on it."""
    with TemporaryDirectory() as folder:
        real, run = Path(folder, "real"), Path(folder, "long")
        subprocess.run(
            [*DHPCTL, "run", "cartpole-pole", f"--out={real}"], check=True, capture_output=True
        )
        scenario = Recording(real).scenario
        run.mkdir()
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory begins at its parent's
            pool.submit(write, run, scenario, steps).result()
        shutil.copy(real / "controller.npz", run)
        shutil.copy(Recording(real).start, run / layout.FOLDER)
        recorded = sum(each.stat().st_size for each in (run / layout.FOLDER).iterdir())
        began = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen([*DHPCTL, "report", run]).pid, 0)
        seconds = time.perf_counter() - began
        if status:
            sys.exit("The report failed.")
        shown, made = spikes_shown(run / "report.html", scenario, steps)
        print(f"recording  {steps:,} steps, {recorded / 1e6:,.0f} MB")
        print(f"time       {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU s")
        print(f"memory     {usage.ru_maxrss * 1024 / 1e6:.0f} MB at most")
        print(f"report     {(run / 'report.html').stat().st_size / 1e6:.1f} MB")
        print(f"spikes     {shown} of {made} drawn")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
