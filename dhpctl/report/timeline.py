"""Rows of lines over one time axis, under a strip that marks what happened."""

from typing import NamedTuple

import numpy as np

from dhpctl.report import marks
from dhpctl.report.blocks import Spec, axis, figure, line, listed_once, log_axis, plain, shortened
from dhpctl.report.runs import Run

#: In pixels: a row's title, a line of the strip, and the margins above and below.
TITLE, STRIP, TOP, BOTTOM = 24, 16, 34, 44


class Row(NamedTuple):
    """One axis. `title` is already a Plotly label."""

    title: str
    traces: list[Spec]
    log: bool = False


def recorded(run: Run, column: str, scale: float = 1) -> Spec:
    """Return the line of one of a run's columns."""
    envelope = run.history.lines[column]
    x, y = envelope.x, envelope.y * scale
    corner = np.ones(len(y), dtype=bool)
    corner[1:-1] = (y[1:-1] != y[:-2]) | (y[1:-1] != y[2:])
    trace = line(x[corner], y[corner], run.label, run.colour)
    return trace | {"mode": "markers"} if len(x) == 1 else trace


def timeline(runs: list[Run], rows: list[Row], marked: bool = True) -> Spec:
    """Return the figure of `rows`."""
    strip, shapes = marks.drawn(runs) if marked else ([], [])
    lanes = ["plant", "controller"] if len(runs) == 1 else [run.label for run in runs]
    filled = any(each["x"] != [None] for each in strip)  # some are only there for the legend
    head = STRIP * len(lanes) + 4 if filled else 0
    tall = max(min(560 // len(rows), 220), 105)
    whole, traces, titles = head + tall * len(rows), list[Spec](), []
    layout: Spec = {}
    for index, row in enumerate(rows):
        name, top = f"y{index + 2}", 1 - (head + tall * index + TITLE) / whole
        domain = [max(top - (tall - TITLE) / whole, 0), top]
        ruler = log_axis("", row.traces) if row.log else axis(nticks=5)
        layout[f"yaxis{index + 2}"] = ruler | {"domain": domain, "automargin": False}
        traces += [each | {"yaxis": name} for each in row.traces]
        place = {"xref": "paper", "x": 0, "xanchor": "left", "yref": "paper", "y": top}
        titles.append({"text": row.title, "showarrow": False, "yanchor": "bottom"} | place)
    levels = [1, 0] if len(runs) == 1 else [-index for index in range(len(runs))]
    layout["yaxis"] = axis(
        domain=[1 - max(head, 1) / whole, 1],
        range=[levels[-1] - 0.6, levels[0] + 0.6],
        tickvals=levels,
        ticktext=[plain(shortened(each, 12)) for each in lanes],
        tickfont={"size": 11},
        visible=filled,
        fixedrange=True,
        automargin=False,
    )
    end = max(run.history.duration for run in runs)
    layout["xaxis"] = axis("time (s)", anchor=f"y{len(rows) + 1}", range=[-end / 200, end * 1.005])
    layout["xaxis"] |= {"exponentformat": "none", "separatethousands": True}
    margin = {"l": 88, "r": 20, "t": TOP, "b": BOTTOM}
    traces = listed_once([*traces, *(each | {"yaxis": "y"} for each in strip)])
    return figure(
        traces, whole + TOP + BOTTOM, margin=margin, shapes=shapes, annotations=titles, **layout
    )
