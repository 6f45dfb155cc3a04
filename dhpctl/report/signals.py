"""The recorded signals against their targets and limits, and the model's estimates."""

from collections.abc import Iterable

import numpy as np

from dhpctl.report import script
from dhpctl.report.blocks import (
    GREY,
    INK,
    NO_STEPS,
    RED,
    Absent,
    Block,
    Chart,
    Spec,
    line,
    named,
    shortened,
)
from dhpctl.report.marks import event_table
from dhpctl.report.runs import Run
from dhpctl.report.timeline import Row, recorded, timeline

#: A chart has at most this many rows. More go into charts that begin closed.
ROWS = 8
#: A limit further than this many of a signal's spans from it would flatten it, and is only named.
FAR = 2


def signal_rows(runs: list[Run]) -> dict[tuple[str, str], Row]:
    """Return a row for each measured signal and action of any run, by group and name."""
    runs = [run for run in runs if run.history.steps]
    keys = [("observation", name) for run in runs for name in run.scenario.measured]
    keys += [("action", name) for run in runs for name in run.scenario.actions]
    return {
        (group, name): _row([r for r in runs if f"{group}.{name}" in r.history.lines], group, name)
        for group, name in dict.fromkeys(keys)
    }


def _row(runs: list[Run], group: str, name: str) -> Row:
    traces, beside, limits = list[Spec](), list[Spec](), set[float]()
    for run in runs:
        scenario, lines = run.scenario, run.history.lines
        traces.append(recorded(run, f"{group}.{name}"))
        if group == "action":
            limits |= set(scenario.actions[name].limits)
            traces[-1]["line"]["shape"] = "hv"
            if not lines[f"applied.{name}"].empty:
                beside.append(_applied(run, name, alone=len(runs) == 1))
        elif observation := scenario.observations.get(name):
            limits |= {each for each in observation.bounds if np.isfinite(each)}
            if observation.weight:
                target = recorded(run, f"target.{name}")
                beside.append(line(target["x"], target["y"], "target", INK, 1, "dash"))
                beside[-1]["line"]["shape"] = "hv"
    values = np.hstack([each["y"] for each in traces + beside])
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0, 0)
    end, reach = max(run.history.duration for run in runs), FAR * (high - low) or np.inf
    near = [each for each in sorted(limits) if low - reach <= each <= high + reach]
    beside += [line([0, end], [each, each], "limit", RED, 1, "dash") for each in near]
    units = " or ".join(dict.fromkeys(filter(None, (r.scenario.units.get(name) for r in runs))))
    role = "action" if group == "action" else "input" * (name in runs[0].scenario.inputs)
    ends = " and ".join(f"{each:g}" for each in sorted(limits))
    notes = ", ".join(filter(None, [role, ends and f"limit{'s' * (len(limits) > 1)} {ends}"]))
    title = f'<b>{named(name, units)}</b>  <span style="color:{GREY}">{notes}</span>'
    return Row(title, traces + beside)


def _applied(run: Run, name: str, alone: bool) -> Spec:
    """Return what the actuator did when that was not the reply. It is sent a period later."""
    envelope = run.history.lines[f"applied.{name}"]
    known = np.isfinite(envelope.y)
    time, colour = envelope.x[known] - run.scenario.period, INK if alone else run.colour
    trace = line(time, envelope.y[known], "applied instead", colour)
    return trace | {"mode": "markers", "marker": {"size": 3, "color": colour}}


def _charts(runs: list[Run], rows: Iterable[tuple[str, Row]]) -> list[Block]:
    """Return charts of named rows, of which only the first is open."""
    pairs, charts = list(rows), list[Block]()
    for first in range(0, len(pairs), ROWS):
        names, some = zip(*pairs[first : first + ROWS], strict=True)
        folded = ", ".join(shortened(each, 24) for each in names) if first else ""
        charts.append(Chart(timeline(runs, list(some)), timed=True, folded=folded))
    return charts


def signals(runs: list[Run]) -> list[Block]:
    """Return the panel of signals. Of many, some weighted ones and some actions come first."""
    if not (rows := signal_rows(runs)):
        return [NO_STEPS]
    if len(rows) > ROWS:
        observations = runs[0].scenario.observations
        actions = [key for key in rows if key[0] == "action"][: ROWS // 2 - 1]
        weighted = [("observation", name) for name, each in observations.items() if each.weight]
        first = [key for key in weighted if key in rows][: ROWS - len(actions)] + actions
        rows = {key: rows[key] for key in first} | rows
    charts = _charts(runs, ((name, row) for (_, name), row in rows.items()))
    stride = max(each.stride for run in runs for each in run.history.lines.values())
    note = "Drag to zoom, and double-click to go back."
    if stride > 1:
        note += f" Lines go through the least and the greatest of every {stride:,} steps."
    return [note, *charts, *event_table(runs)]


def estimates(runs: list[Run]) -> list[Block]:
    """Return the panel of the model's error and its estimated parameters."""
    runs, rows = [run for run in runs if run.history.steps], dict[str, Row]()
    errors = [recorded(r, "model_error") for r in runs if not r.history.lines["model_error"].empty]
    for run in runs:
        for name in dict.fromkeys(run.scenario.model.estimate):
            if not run.history.lines[f"estimate.{name}"].empty:
                row = rows.setdefault(name, Row(f"<b>{named(name, None)}</b>, as estimated", []))
                row.traces.append(recorded(run, f"estimate.{name}"))
                if truth := script.true_parameter(run, name):
                    row.traces.append(line(*truth, "the simulated plant's", INK, 1, "dash"))
    title = "<b>model error</b>, in predicting one period ahead (half-ranges)"
    pairs = [("model error", Row(title, errors))] * bool(errors) + list(rows.items())
    if not pairs:
        return [Absent("The controller made no predictions.") if runs else NO_STEPS]
    return _charts(runs, pairs)
