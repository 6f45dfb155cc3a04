"""What a page is made of. Charts are Plotly's own dictionaries, which are quick to build."""

import html
import math
from typing import Any, NamedTuple

import numpy as np

Spec = dict[str, Any]

INK, GREY, GRID, RED = "#1f2933", "#7b8794", "#e9edf1", "#c62828"


class Chart(NamedTuple):
    """A figure on the page. A `timed` one zooms in time with the others."""

    figure: Spec
    share: int = 1  # the page holds this many side by side
    timed: bool = False
    folded: str = ""  # the line that opens it, if it begins closed


class Table(NamedTuple):
    """Rows of text under a head. `colours` has a run's colour for each row."""

    head: list[str]
    rows: list[list[str]]
    colours: list[str]
    folded: str = ""


class Film(NamedTuple):
    """An animation: each run's frames."""

    reel: Spec


class Absent(NamedTuple):
    """Why there is nothing to show."""

    reason: str


NO_STEPS = Absent("No step was recorded.")

#: A plain string is a note.
Block = Chart | Table | Film | Absent | str


def plain(text: str) -> str:
    """Return a user's text as a Plotly label, in which tags and TeX would otherwise be read."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def named(name: str, unit: str | None, longest: int = 60) -> str:
    """Return a signal's label."""
    return plain(shortened(name, longest) + (f" ({shortened(unit, 20)})" if unit else ""))


def shortened(text: str, longest: int) -> str:
    """Return text that fits a label, without its middle if need be."""
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"


def number(value: float, digits: int = 4) -> str:
    """Return a figure for a table."""
    if math.isfinite(value) and 10**digits <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def axis(title: str = "", **options: Any) -> Spec:
    """Return an axis in the report's style."""
    style = {"gridcolor": GRID, "zeroline": False, "linecolor": "#cbd2d9", "automargin": True}
    return style | {"title": {"text": title, "standoff": 8}, "exponentformat": "e"} | options


def log_axis(title: str, traces: list[Spec], key: str = "y", **options: Any) -> Spec:
    """Return a logarithmic axis, with a few plain ticks over what `traces` have under `key`."""
    values = np.hstack([each[key] for each in traces]).astype(float)
    values = values[np.isfinite(values) & (values > 0)]
    decades = np.ptp(np.log10(values)) if len(values) else 0
    ticks = {"dtick": math.ceil(decades / 5)} if decades > 2 else {"dtick": "D2"}
    ticks = ticks if decades > 0.8 else {"nticks": 4}
    style = {"type": "log", "tickformat": ",.7~g", "minorloglabels": "complete"}
    return axis(title, **style, **ticks, **options)


def figure(traces: list[Spec], height: int, title: str = "", **layout: Any) -> Spec:
    """Return a figure in the report's style, with its legend under any title."""
    style = {
        "height": height,
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": {"l": 64, "r": 20, "t": 60 if title else 34, "b": 44},
        "title": {"text": title, "font": {"size": 14}, "x": 0.01, "y": 1, "pad": {"t": 16}},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "showlegend": True,
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
    }
    return {"data": traces, "layout": style | layout}


def line(x: Any, y: Any, name: str, colour: str, width: float = 1.5, dash: str = "solid") -> Spec:
    """Return a line. Those of one name share an entry in the legend."""
    style = {"color": colour, "width": width, "dash": dash}
    return _scatter(x, y, name) | {"mode": "lines", "line": style}


def dots(x: Any, y: Any, name: str, colour: str, symbol: str = "circle", size: int = 9) -> Spec:
    """Return markers."""
    style = {
        "color": colour,
        "symbol": symbol,
        "size": size,
        "line": {"color": colour, "width": 1.5},
    }
    return _scatter(x, y, name) | {"mode": "markers", "marker": style}


def _scatter(x: Any, y: Any, name: str) -> Spec:
    label = plain(shortened(name, 60))
    return {"type": "scatter", "x": x, "y": y, "name": label, "legendgroup": plain(name)}


def listed_once(traces: list[Spec]) -> list[Spec]:
    """Return traces of which only the first of each name is in the legend."""
    first = {each["legendgroup"]: index for index, each in reversed(list(enumerate(traces)))}
    return [
        {"showlegend": first[each["legendgroup"]] == index} | each
        for index, each in enumerate(traces)
    ]
