"""What happened during runs: faults, the controller's doings, failures and modes."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dhpctl.report import script
from dhpctl.report.blocks import GREY, RED, Block, Spec, Table, dots, number, plain, shortened
from dhpctl.report.runs import COLOURS, Run

#: A run has at most this many marks of one kind, spread over its time. So many get a line.
MOST, RULED = 200, 30
#: The table of events lists this many.
LISTED = 200


class Kind(NamedTuple):
    """How a kind of event is drawn. A `ruled` one has a line through every signal."""

    name: str
    symbol: str
    colour: str
    level: int  # 1 for the plant's doings, 0 for the controller's
    ruled: bool = False


KINDS = {
    "fault": Kind("scripted fault", "triangle-down", RED, 1, True),
    "failed": Kind("failure", "x-thin", RED, 1, True),
    "target": Kind("new target", "line-ns", GREY, 1),
    "hello": Kind("plant connects", "triangle-right-open", GREY, 1),
    "lost": Kind("not recorded", "square-open", RED, 1),
    "change": Kind("change detected", "circle-open", "#7b3fa0", 0),
    "delay": Kind("delay found", "hourglass", "#7b3fa0", 0),
    "swap": Kind("new actor", "diamond", "#1b7f4b", 0, True),
    "model": Kind("new model", "star", "#1b7f4b", 0, True),
    "undone": Kind("rolled back", "triangle-left", "#b35900", 0, True),
    "rollback": Kind("told to roll back", "triangle-left-open", "#b35900", 0, True),
    "freeze": Kind("frozen", "square", "#37607d", 0, True),
    "resume": Kind("resumed", "triangle-right", "#37607d", 0, True),
}
SHADES = {"exploring": "rgba(240, 200, 40, 0.2)", "fallback": "rgba(198, 40, 40, 0.09)"}
PALE = "#b8c1ca"


class Mark(NamedTuple):
    """One thing that happened."""

    time: float
    kind: Kind
    text: str


@lru_cache(len(COLOURS))
def marks(run: Run) -> list[Mark]:
    """Return what happened, in order. Of a flood, some are left out, but no lone one."""
    history, kept = run.history, dict[tuple[str, int], Mark]()
    failed = history.failed_at
    slots = MOST / (history.duration or 1)
    if len(failed) > MOST:
        failed = failed[np.unique((failed * slots).astype(int), return_index=True)[1]]
    found = [
        *((time, "fault", text) for time, text in script.faults(run)),
        *((time, "failed", "The episode ended in a failure.") for time in failed.tolist()),
        *(
            (time, each.kind, each.text)
            for time, each in zip(history.event_times.tolist(), history.events, strict=True)
            if each.kind != "end"
        ),
    ]
    for index, (time, name, text) in enumerate(found):
        kind = KINDS.get(name) or Kind(name, "circle", GREY, 0)
        slot = int(time * slots) if len(found) > MOST else index
        kept.setdefault((name, slot), Mark(time, kind, text))
    return sorted(kept.values(), key=lambda each: each.time)


def drawn(runs: list[Run]) -> tuple[list[Spec], list[Spec]]:
    """Return the markers for a strip above the signals, and the shapes that run through them."""
    traces, shapes = list[Spec](), list[Spec]()
    for index, run in enumerate(runs):
        # The first hello is only where the run begins.
        found = [each for each in marks(run) if each.time or each.kind != KINDS["hello"]]
        for kind in dict.fromkeys(each.kind for each in found):
            own = [each for each in found if each.kind == kind]
            times, height = [each.time for each in own], kind.level if len(runs) == 1 else -index
            texts = [plain(shortened(each.text, 120)) for each in own]
            trace = dots(times, [height] * len(own), kind.name, kind.colour, kind.symbol)
            hover = "%{x:.6~g} s: %{text}<extra></extra>"
            traces.append(trace | {"text": texts, "hovertemplate": hover, "cliponaxis": False})
            if kind.ruled and len(own) <= RULED:
                colour = kind.colour if len(runs) == 1 else run.colour
                style = {
                    "line": {"color": colour, "width": 1, "dash": "dot"},
                    "opacity": 0.6,
                    "layer": "above",
                }
                shapes += _rules(times, run, style)
        for mode, stretches in run.history.modes.items():
            if len(stretches.begins):
                traces.append(dots([None], [None], mode, SHADES[mode], "square", 14))
                # One path, since Plotly is slow with many shapes.
                pairs = zip(stretches.begins.tolist(), stretches.ends.tolist(), strict=True)
                path = "".join(f"M{a:f},0L{b:f},0L{b:f},1L{a:f},1Z" for a, b in pairs)
                style = {"fillcolor": SHADES[mode], "line": {"color": SHADES[mode], "width": 1}}
                shapes.append(_shape("path", 0, 0) | style | {"path": path})
        if len(runs) == 1 and 0 < len(began := run.history.began[1:]) <= RULED:
            traces.append(dots([None], [None], "new episode", PALE, "line-ns", 12))
            shapes += _rules(
                began.tolist(), run, {"line": {"color": PALE, "width": 1}, "layer": "above"}
            )
    return traces, shapes


def _rules(times: list[float], run: Run, style: Spec) -> list[Spec]:
    """Return lines through the signals. A crowd of them would hide those, and gets only one."""
    apart = {int(50 * time / run.history.duration): time for time in reversed(times)}
    return [_shape("line", time, time) | style for time in apart.values()]


def _shape(kind: str, begin: float, end: float) -> Spec:
    place = {"xref": "x", "x0": begin, "x1": end, "yref": "paper", "y0": 0, "y1": 1}
    return {"type": kind, "layer": "below"} | place


def event_table(runs: list[Run]) -> list[Block]:
    """Return the table of what happened, if anything did but plants connecting."""
    found = sorted(((m, run) for run in runs for m in marks(run)), key=lambda pair: pair[0].time)
    if all(mark.kind == KINDS["hello"] for mark, _ in found):
        return []
    rows = [[run.label, number(m.time, 6), m.kind.name, m.text] for m, run in found[:LISTED]]
    folded = f"{len(found)} marked events" if len(found) <= LISTED else f"The first {LISTED} events"
    head, colours = ["Run", "Time (s)", "Event", "What happened"], [run.colour for _, run in found]
    return [Table(head, rows, colours[:LISTED], folded if len(rows) > 8 else "")]
