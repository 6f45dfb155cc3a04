"""What the commands show: progress on standard error, results on standard output."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from dhpctl.config.schema import Scenario

#: A longer run's episodes are left to the JSON.
EPISODES_SHOWN = 10


def tell(message: object) -> None:
    """Write a line to standard error."""
    print(message, file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    """Write one JSON value to standard output."""
    print(json.dumps(value), flush=True)


@contextmanager
def progress(
    label: str, own_thread: bool = True, counted: bool = False
) -> Iterator[Callable[[int, int], None]]:
    """Show a bar, and yield a function of (done, total). Off a terminal, just say `label`.

    Without its `own_thread`, which could delay a reply, the bar is drawn only when it is told.
    A `counted` one also says each tenth off a terminal.
    """
    if not sys.stderr.isatty():
        tell(f"{label}...")
        said = [0]

        def say(done: int, total: int) -> None:
            if counted and 10 * done // total > said[0]:
                said[0] = 10 * done // total
                tell(f"{done:,} of {total:,}")

        yield say
        return
    columns = TextColumn(label), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    options: dict[str, Any] = {
        "transient": True,
        "redirect_stdout": False,
        "auto_refresh": own_thread,
    }
    with Progress(*columns, console=Console(stderr=True), **options) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(
            task, completed=done, total=total, refresh=not own_thread
        )


def print_table(rows: list[dict[str, Any]]) -> None:
    """Show rows that have the same keys."""
    table = Table(*rows[0], box=None, pad_edge=False)
    for row in rows:
        cells = (
            "" if v is None else f"{v:.6g}" if isinstance(v, float) else v for v in row.values()
        )
        table.add_row(*map(str, cells))
    Console(
        markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200
    ).print(table)


def print_summary(scenario: Scenario, result: dict[str, Any]) -> None:
    """Show a run's episodes and timing, beside saturated LQR's if the result has them."""
    runs = {"dhpctl": result} | ({"saturated LQR": result["lqr"]} if "lqr" in result else {})
    table = Table("episode", "start", box=None, pad_edge=False, show_footer=True)
    table.columns[0].footer = "all"
    for name, run in runs.items():
        footer = f"{run['cost']:.5g}" + (f", {run['failures']} failed" if run["failures"] else "")
        table.add_column(f"cost, {name}", footer, justify="right")
    for index, episode in enumerate(result["episodes"][:EPISODES_SHOWN]):
        start = zip(scenario.simulated().states, episode["start"], strict=True)
        shown = ", ".join(f"{name} {value:.3g}" for name, value in start if value)
        table.add_row(
            str(index + 1), shown, *(_cell(scenario, run, index, episode) for run in runs.values())
        )
    if (more := len(result["episodes"]) - EPISODES_SHOWN) > 0:
        table.add_row("...", f"{more} more")
    trip = result["round_trip_us"]
    console = Console(markup=False, highlight=False, emoji=False)
    length = f"{result['steps']:,} steps of {scenario.period:g} s"
    console.print(f"\n{scenario.name}: {length}, {result['clock']}\n")
    console.print(table)
    console.print(
        f"\nFailures: {result['failures']}. Deadline misses: {result['deadline_misses']}. "
        f"Round trip: median {trip['p50']:.0f} µs, 99th percentile {trip['p99']:.0f} µs.",
        soft_wrap=True,
    )


def _cell(scenario: Scenario, run: dict[str, Any], index: int, ours: dict[str, Any]) -> str:
    if index >= len(run["episodes"]):
        return ""
    episode = run["episodes"][index]
    if episode["failed"]:
        return f"failed at {(episode['steps'] - 1) * scenario.period:.3g} s"
    cut_short = (
        f" in {episode['steps'] * scenario.period:.3g} s"
        if episode["steps"] != ours["steps"]
        else ""
    )
    return f"{episode['cost']:.5g}{cut_short}"
