"""`dhpctl sweep`: many runs, and what they add up to."""

import os
from functools import partial
from pathlib import Path

from dhpctl.cli.display import print_json, print_table, progress, tell
from dhpctl.errors import RunError
from dhpctl.studies import pools
from dhpctl.studies.results import SUMMED
from dhpctl.studies.sweep import Sweep

#: A longer summary is left to its file.
SHOWN = 40


def sweep(
    plan: Sweep, out: Path, workers: int | None, scheduler: str | None, as_json: bool
) -> None:
    """Run the sweep, and print its summary. Raises `RunError` if no trial gave figures."""
    pool = (
        partial(pools.on_cluster, scheduler=scheduler)
        if scheduler
        else partial(pools.locally, workers=workers or len(os.sched_getaffinity(0)))
    )
    with progress("Sweeping", counted=True) as update:
        rows, summary = plan.run(pool, out, update)
    errors = [row["error"] for row in rows if row["error"]]
    if as_json:
        print_json(
            {"out": str(out), "trials": len(rows), "errors": len(errors), "summary": summary}
        )
    else:
        shown = [
            {key: each for key, each in line.items() if not key.startswith(SUMMED) or "." in key}
            | {
                f"{name}, 95% interval": _interval(line[name], line[f"{name}_margin"])
                for name in SUMMED
            }
            for line in summary[:SHOWN]
        ]
        print_table(shown)
        print(f"\n{len(rows):,} trials of {len(summary):,} settings. Tables and plots are in {out}")
    if len(errors) == len(rows):
        raise RunError(f"Every trial failed. The first: {errors[0]}")
    if errors:
        tell(f"{len(errors)} trial(s) failed. The first: {errors[0]}")


def _interval(mean: float | None, margin: float | None) -> str:
    return "" if mean is None else f"{mean:.5g}" + ("" if margin is None else f" ± {margin:.2g}")
