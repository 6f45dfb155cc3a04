"""What the model says of the last controller: its maps, its poles, and where it succeeds."""

import numpy as np

from dhpctl.arrays import Array
from dhpctl.learning.trials import Score
from dhpctl.report.bench import FAST, RIVALS, Bench
from dhpctl.report.blocks import (
    GREY,
    INK,
    RED,
    Block,
    Chart,
    Spec,
    axis,
    dots,
    figure,
    line,
    named,
    plain,
    shortened,
)
from dhpctl.report.survey import Survey

HEIGHT = 340
#: The maps of at most this many actions are drawn.
ACTIONS = 4
DIVERGING = [[0, "#2166ac"], [0.25, "#92c5de"], [0.5, "#fafafa"], [0.75, "#f4a582"], [1, "#b2182b"]]
#: What can become of a start, from worst to best.
ENDINGS = {"fails": "#e0896f", "does not settle": "#f3dfa2", "succeeds": "#79b8d8"}


def _labels(bench: Bench, survey: Survey) -> list[str]:
    states, units = list(bench.problem.scenario.states.items()), bench.run.scenario.units
    chosen = (states[index] for index in survey.axes)
    return [named(name, state.unit or units.get(name), 30) for name, state in chosen]


def _slice_note(bench: Bench, survey: Survey) -> str:
    others = len(bench.problem.states) > len(survey.axes)
    return " The other states are at their steady values." * others


def _chart(bench: Bench, survey: Survey, title: str, traces: list[Spec], **layout: object) -> Chart:
    """Return a chart over the survey's grid, with the steady state marked on a plane."""
    across, *up = _labels(bench, survey)
    axes = {"xaxis": axis(across, showgrid=not up), "yaxis": axis(*up, showgrid=not up)}
    if up:
        x, y = bench.steady.state[survey.axes].tolist()
        centre = dots([x], [y], "steady state", INK, "cross-thin")
        traces = [*traces, centre | {"showlegend": False}]
    margin = {"l": 64, "r": 20, "t": 60 if layout.get("showlegend") else 40, "b": 44}
    options: Spec = axes | {"showlegend": False, "margin": margin} | layout
    return Chart(figure(traces, HEIGHT, title, **options), share=3)


def _map(
    bench: Bench, survey: Survey, title: str, values: Array, middle: float = 0, share: float = 0.92
) -> Chart:
    """Return a map whose colours span `share` of the values, so a few steep ones hide nothing."""
    if values.ndim == 1:
        curve = line(survey.ticks[0], values, bench.run.label, bench.run.colour, 2)
        return _chart(bench, survey, title, [curve])
    x, y = survey.ticks
    reach = float(np.nanquantile(np.abs(values - middle), share)) or 1
    colours = {"colorscale": DIVERGING, "zmin": middle - reach, "zmax": middle + reach}
    bar = {"thickness": 10, "outlinewidth": 0, "xpad": 4, "exponentformat": "e"}
    heat = {"type": "heatmap", "x": x, "y": y, "z": values, "colorbar": bar, "name": ""} | colours
    return _chart(bench, survey, title, [heat], plot_bgcolor="#cfd5db")


def maps(bench: Bench, survey: Survey) -> list[Block]:
    """Return the maps of the actions and of the costates."""
    problem, blocks = bench.problem, list[Block]()
    actions = zip(problem.scenario.actions.items(), survey.actions(), strict=True)
    for ((name, action), values), steady in zip(
        actions, bench.steady.action[:ACTIONS], strict=False
    ):
        title = f"Actor: <b>{named(name, action.unit, 24)}</b>"
        blocks.append(_map(bench, survey, title, values, float(steady), 1))
    note = "The last controller, on the latest model." + _slice_note(bench, survey)
    if len(problem.scenario.actions) > ACTIONS:
        note += f" The first {ACTIONS} actions are shown."
    if len(bench.graph.slewed):
        note += " Under a rate limit, an action is the first step from the steady one."
    costates = survey.costates()
    if not all(np.isfinite(each).any() for each in costates):
        return [f"{note} There is no costate, as too few starts reach the targets.", *blocks]
    for index, values in zip(survey.axes, costates, strict=True):
        name = named(problem.states.names[index], None, 24)
        blocks.append(_map(bench, survey, f"Costate: ∂J/∂ <b>{name}</b>", values))
    note += (
        " J is the cost to go, from rollouts. It is missing where they do not reach the targets."
    )
    return [note, *blocks]


def stability(bench: Bench, survey: Survey) -> list[Block]:
    """Return the poles, and the starts from which the controller and LQR succeed."""
    blocks: list[Block] = [
        f"On the latest model, with no delay or filter. Poles are ln z / period, for |z| > {FAST}."
        + " Among them, LQR is designed on the model as written." * (not bench.problem.learned)
        + " A start fails if it crosses a limit or diverges."
        + _slice_note(bench, survey),
        _poles(bench),
        _region(bench, survey, f"<b>{plain(shortened(bench.run.label, 20))}</b>", survey.own),
    ]
    if survey.lqr:
        blocks.append(_region(bench, survey, "<b>LQR</b> for this model", survey.lqr))
    return blocks


def _poles(bench: Bench) -> Chart:
    styles = {"dhpctl": ("circle-open", 12), "frozen": ("square-open", 8), "lqr": ("circle", 4)}
    bare = bench.poles(None)
    traces = [dots(bare.real, bare.imag, "open loop", GREY, "x-thin", 7)]
    for key, law in bench.rivals.items():
        poles, colour = bench.poles(law), bench.run.colour if key == "dhpctl" else INK
        name = "last" if key == "dhpctl" else RIVALS[key]
        traces.append(dots(poles.real, poles.imag, name, colour, *styles[key]))
    axes = {
        "xaxis": axis("real part (1/s)", zeroline=True, zerolinecolor=RED, rangemode="tozero"),
        "yaxis": axis("imaginary part (rad/s)"),
    }
    chart = figure(traces, HEIGHT, "<b>Poles</b>", **axes)
    chart["layout"]["legend"] |= {"itemwidth": 30, "x": 1, "xanchor": "right", "font": {"size": 11}}
    return Chart(chart, share=3)


def _region(bench: Bench, survey: Survey, who: str, outcome: Score) -> Chart:
    ending = np.atleast_2d(np.isfinite(outcome.cost).astype(float) + outcome.reached)
    scale = [[index / 2, colour] for index, colour in enumerate(ENDINGS.values())]
    grid = dict(zip("xy", survey.ticks, strict=False)) | {"z": ending, "zmin": 0, "zmax": 2}
    words = {"text": np.array(list(ENDINGS))[ending.astype(int)].tolist(), "hoverinfo": "x+y+text"}
    traces = [{"type": "heatmap", "colorscale": scale, "showscale": False} | grid | words]
    traces += [
        dots([None], [None], name, colour, "square")
        for index, (name, colour) in reversed(list(enumerate(ENDINGS.items())))
        if index in ending
    ]
    title = f"{who}: {np.floor(100 * outcome.reached.mean()):.0f}% of starts succeed"
    chart = _chart(bench, survey, title, traces, showlegend=True)
    chart.figure["layout"]["yaxis"]["visible"] = len(survey.axes) > 1
    return chart
