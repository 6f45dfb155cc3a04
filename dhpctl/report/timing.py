"""Latency and missed deadlines, as the service and the plant saw them."""

import numpy as np

from dhpctl.report.blocks import (
    NO_STEPS,
    RED,
    Block,
    Chart,
    Table,
    dots,
    figure,
    line,
    log_axis,
    number,
)
from dhpctl.report.history import BINS, LEAST
from dhpctl.report.runs import Run
from dhpctl.report.timeline import Row, recorded, timeline


def timing(runs: list[Run]) -> list[Block]:
    """Return the panel of latency, which is from a state's arrival until its reply has left."""
    if not (runs := [run for run in runs if run.history.steps]):
        return [NO_STEPS]
    lines = [recorded(run, "latency", 1e6) for run in runs]
    for run in runs:
        period = run.scenario.period
        if run.scenario.clock != "lockstep" and run.history.slowest > period / 100:
            ends = [0, run.history.duration]
            lines.append(line(ends, [1e6 * period] * 2, "period", RED, 1, "dash"))
    rows = [Row("<b>latency</b> (µs)", lines, log=True)]
    if missed := [(run, run.history.missed) for run in runs if not run.history.missed.empty]:
        crosses = [dots(each.x, each.y, run.label, run.colour, "x-thin", 7) for run, each in missed]
        rows.append(Row("<b>missed deadlines</b>, in a row (periods)", crosses, log=True))
    chart = timeline(runs, rows, marked=False)
    return [
        "Latency runs from a state's arrival until its reply has left. In real time, a reply that "
        "takes over a period is late. A period is skipped if no state of it was answered.",
        _table(runs),
        Chart(chart, share=2, timed=True),
        _tails(runs, chart["layout"]["height"]),
    ]


def _table(runs: list[Run]) -> Table:
    head = ["Run", "Clock", "Median (µs)", "99% (µs)", "Worst (µs)", "Late", "Skipped"]
    rows = []
    for run in runs:
        history = run.history
        sizes = history.latency(0.5), history.latency(0.99), history.slowest
        row = [run.label, run.scenario.clock or "realtime", *(number(1e6 * s, 3) for s in sizes)]
        rows.append([*row, f"{history.late:,}", f"{history.skipped:,}"])
    if any(run.summary for run in runs):
        head += ["Round trip, median (µs)", "Round trip, 99% (µs)", "Missed at the plant"]
        for run, row in zip(runs, rows, strict=True):
            if run.summary:
                trip = (number(run.summary["round_trip_us"][key], 3) for key in ("p50", "p99"))
                row += [*trip, f"{run.summary['deadline_misses']:,}"]
            else:
                row += ["", "", ""]
    return Table(head, rows, [run.colour for run in runs])


def _tails(runs: list[Run], height: int) -> Chart:
    traces = []
    for run in runs:
        counts = run.history.latencies
        used, slower = np.flatnonzero(counts), np.cumsum(counts[::-1])[::-1] / max(counts.sum(), 1)
        traces.append(line(10 ** (6 + LEAST + used / BINS), slower[used], run.label, run.colour))
        traces[-1]["line"]["shape"] = "vh"
        traces[-1]["mode"] = "lines" if len(used) > 1 else "markers"
    axes = {
        "xaxis": log_axis("latency (µs)", traces, "x"),
        "yaxis": log_axis("share of replies this slow", traces),
    }
    return Chart(figure(traces, height, "", **axes), share=2)
