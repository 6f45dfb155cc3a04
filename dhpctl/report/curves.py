"""Learning curves: of training on the model, and of learning on the plant."""

import numpy as np

from dhpctl.learning.report import Training
from dhpctl.report.bench import Bench, Tried
from dhpctl.report.blocks import Absent, Block, Chart, Spec, axis, figure, line, log_axis
from dhpctl.report.envelope import Envelope
from dhpctl.report.runs import Run

HEIGHT, POINTS = 300, 1000


def learning(tried: Tried) -> list[Block]:
    """Return the panel of learning curves."""
    saved, reached, blocks = list[Spec](), list[Spec](), list[Block]()
    seen = list[Training]()
    for run, bench in tried:
        training = bench.controller.training if isinstance(bench, Bench) else None
        if not training or training in seen:  # the plants of one service share theirs
            continue
        seen.append(training)
        blocks.append(run.said(str(training), len(tried)))
        if training.curve:
            updates, *shares = np.array(training.curve, dtype=float).T
            for traces, share in zip((saved, reached), shares, strict=True):
                curve = line(updates, 100 * share, run.label, run.colour)
                traces.append(curve | {"mode": "lines+markers", "marker": {"size": 5}})
    figures = []
    for title, measure, span, traces in (
        ("advantage over LQR", "difference in cost (%)", [-1, 1], saved),
        ("starts that succeed", "%", [0, 103], reached),
    ):
        if traces:
            axes = {
                "xaxis": axis("updates"),
                "yaxis": axis(measure, autorangeoptions={"include": span}),
            }
            figures.append(figure(traces, HEIGHT, f"Training: <b>{title}</b>", **axes))
    if errors := list(filter(None, (_errors(run) for run, _ in tried))):
        ticks: Spec = {"dtick": 1} if max(each["x"][-1] for each in errors) < 12 else {}
        axes = {"xaxis": axis("episode", **ticks), "yaxis": log_axis("mean per step", errors)}
        figures.append(
            figure(errors, HEIGHT, "On the plant: <b>weighted squared error</b>", **axes)
        )
    for each in figures:
        legend = each["layout"]["legend"] | {"yref": "container", "y": 0}
        each["layout"] |= {"legend": legend, "showlegend": len(tried) > 1}
        each["layout"]["margin"]["t"] = 40
    blocks += [Chart(each, share=len(figures)) for each in figures]
    reasons = (
        bench.reason if isinstance(bench, Absent) else "The checkpoint has no record of training."
        for _, bench in tried
    )
    return blocks or [Absent(each) for each in reasons]


def _errors(run: Run) -> Spec | None:
    """Return each episode's error, for a controller that begins knowing nothing."""
    history, scenario, means = run.history, run.scenario, Envelope(POINTS)
    if len(history.began) < 2 or not (scenario.learner.classic or scenario.model.learned):
        return None
    means.add(np.arange(1.0, len(history.began) + 1), history.errors / history.lengths)
    return line(means.x, means.y, run.label, run.colour) if (means.y > 0).any() else None
