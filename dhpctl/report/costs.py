"""Cost beside the frozen controller's and LQR's, and how learning went."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dhpctl.report.bench import LONGEST, Bench
from dhpctl.report.blocks import (
    GREY,
    INK,
    RED,
    Absent,
    Block,
    Chart,
    Spec,
    Table,
    axis,
    dots,
    figure,
    line,
    listed_once,
    log_axis,
    number,
    plain,
    shortened,
)
from dhpctl.report.envelope import Envelope
from dhpctl.report.runs import Run

RIVALS = {"dhpctl": "dhpctl", "frozen": "frozen", "lqr": "LQR"}
#: Episodes are drawn as bars up to this many, and then as lines of this many points at most.
BARS, POINTS = 15, 1000
HEIGHT = 300

Episodes = Sequence[dict[str, Any]]
Tried = Sequence[tuple[Run, Bench | Absent]]


def _compared(run: Run, bench: Bench | Absent) -> dict[str, Episodes] | Absent:
    """Return each rival's episodes: on the plant if they were run there, or else on the model."""
    if summary := run.summary:
        rivals = {key: summary[key]["episodes"] for key in ("frozen", "lqr") if summary.get(key)}
        return {"dhpctl": summary["episodes"]} | rivals
    if not run.history.steps:
        return Absent("No step was recorded.")
    if isinstance(bench, Absent):
        return bench
    return {key: [each._asdict() for each in all] for key, all in bench.attempts().items()}


def costs(tried: Tried) -> list[Block]:
    """Return the panel of costs: a table of totals, and a chart of episodes."""
    rows, colours, traces, absent = [], [], list[Spec](), list[Block]()
    found = [(run, _compared(run, bench)) for run, bench in tried]
    most = max((len(e) for _, c in found if isinstance(c, dict) for e in c.values()), default=0)
    for run, compared in found:
        if isinstance(compared, Absent):
            absent.append(about(run, compared, len(tried)))
            continue
        ours = sum(each["cost"] for each in compared["dhpctl"])
        sound = not any(each["failed"] for each in compared["dhpctl"])
        for key, episodes in compared.items():
            total, failures = (sum(each[name] for each in episodes) for name in ("cost", "failed"))
            more = f"{total / ours - 1:+.1%}" if ours > 0 else ""
            more = more if sound and not failures else "not comparable, for the failures"
            where = "the plant" if run.summary else "the model"
            row = [run.label, RIVALS[key], where, f"{len(episodes):,}", f"{failures:,}"]
            rows.append([*row, number(total, 5), more * (key != "dhpctl")])
            colours.append(run.colour)
            traces += _episodes(run, key, episodes, len(tried) > 1, most <= BARS)
    if not rows:
        return absent
    note = (
        "Frozen is the controller as the run began, with learning off. LQR is saturated, and "
        "designed on the model as written. A failure cuts an episode short, and so its cost."
    )
    if not all(run.summary for run, compared in found if isinstance(compared, dict)):
        note += (
            " On the model, the last controller and its rivals run on the latest model, for the "
            f"last targets, from the first recorded starts, for up to {LONGEST:,} steps."
        )
    head = ["Run", "Controller", "On", "Episodes", "Failures", "Cost", "Against dhpctl"]
    steps: Spec = {"dtick": 1} if most <= BARS else {}
    sizes = np.hstack([each["y"] for each in traces])
    wide = most > BARS and np.nanmin(sizes) > 0 and np.nanmax(sizes) > 100 * np.nanmin(sizes)
    cost = log_axis("cost", traces) if wide else axis("cost", rangemode="tozero")
    axes = {"xaxis": axis("episode", **steps), "yaxis": cost}
    chart = figure(listed_once(traces), HEIGHT, "", bargap=0.3 if most > 2 else 0.6, **axes)
    return [note, Table(head, rows, colours), Chart(chart), *absent]


def about(run: Run, absent: Absent, runs: int) -> Absent:
    """Return a reason that names its run, if there are several."""
    return Absent(f"{run.label}: {absent.reason}") if runs > 1 else absent


def _episodes(run: Run, key: str, episodes: Episodes, several: bool, bars: bool) -> list[Spec]:
    cost = np.array([each["cost"] for each in episodes], dtype=float)
    failed = np.array([each["failed"] for each in episodes], dtype=bool)
    count = np.arange(1.0, len(cost) + 1)
    name = f"{shortened(run.label, 24)}, {RIVALS[key]}" if several else RIVALS[key]
    colour = run.colour if several or key == "dhpctl" else GREY if key == "frozen" else INK
    if bars:
        shape = {"frozen": "/", "lqr": "."}.get(key, "") if several else ""
        bar = {
            "type": "bar",
            "x": count,
            "y": cost,
            "name": plain(name),
            "legendgroup": plain(name),
        }
        words = {"text": ["failed" * each for each in failed.tolist()], "textposition": "outside"}
        style = {"marker": {"color": colour, "pattern": {"shape": shape}}, "cliponaxis": False}
        return [bar | words | style | {"textfont": {"color": RED}, "constraintext": "none"}]
    whole, lost = Envelope(POINTS), Envelope(POINTS)
    whole.add(count, cost)
    lost.add(count[failed], cost[failed])
    dash = {"frozen": "dash", "lqr": "dot"}.get(key, "solid")
    crosses = [] if lost.empty else [dots(lost.x, lost.y, "failed", RED, "x-thin", 6)]
    return [line(whole.x, whole.y, name, colour, dash=dash), *crosses]


def learning(tried: Tried) -> list[Block]:
    """Return the learning curves: of training on the model, and of learning on the plant."""
    saved, reached, errors, notes = list[Spec](), list[Spec](), list[Spec](), list[str]()
    for run, bench in tried:
        training = bench.controller.training if isinstance(bench, Bench) else None
        if training:
            notes.append(f"{run.label}: {training}" if len(tried) > 1 else str(training))
        if training and training.curve:
            updates, *shares = np.array(training.curve, dtype=float).T
            for traces, share in zip((saved, reached), shares, strict=True):
                curve = line(updates, 100 * share, run.label, run.colour)
                traces.append(curve | {"mode": "lines+markers", "marker": {"size": 5}})
        history, scenario = run.history, run.scenario
        if len(history.began) > 1 and (scenario.learner.classic or scenario.model.learned):
            means = Envelope(POINTS)
            means.add(np.arange(1.0, len(history.began) + 1), history.errors / history.lengths)
            if (means.y > 0).any():
                errors.append(line(means.x, means.y, run.label, run.colour))
    charts = [
        ("Training: cost saved over the linear law", saved, axis("updates"), axis("%")),
        ("Training: starts that reach the targets", reached, axis("updates"), axis("%")),
        (
            "On the plant: weighted squared error",
            errors,
            axis("episode", **({"dtick": 1} if errors and errors[0]["x"][-1] < 12 else {})),
            log_axis("mean per step", errors) if errors else {},
        ),
    ]
    charts = [each for each in charts if each[1]]
    if not charts:
        lost = [about(run, b, len(tried)) for run, b in tried if isinstance(b, Absent)]
        return [*lost] or [Absent("There is no curve of training, or of episodes, to show.")]
    figures = [figure(traces, HEIGHT, title, xaxis=x, yaxis=y) for title, traces, x, y in charts]
    return [*notes, *(Chart(each, share=len(charts)) for each in figures)]
