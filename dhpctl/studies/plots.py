"""Pictures of a study's results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure


class Series(NamedTuple):
    """A line, only its points with `dots`, or bars if `x` is text.

    `margins` are drawn as error bars.
    """

    label: str
    x: Sequence[Any]
    y: Sequence[float | None]
    margins: Sequence[float | None] | None = None
    dots: bool = False


class Panel(NamedTuple):
    """One pair of axes. `logarithmic` holds "x", "y" or both."""

    title: str
    across: str
    up: str
    series: list[Series]
    logarithmic: str = ""


def draw(path: Path, panels: list[Panel]) -> None:
    """Write the panels to one PNG file."""
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    with mpl.rc_context({"text.parse_math": False, "axes.formatter.use_mathtext": False}):
        figure = Figure(figsize=(6.5 * columns, 4.2 * rows), layout="constrained")
        for index, panel in enumerate(panels, start=1):
            _fill(figure.add_subplot(rows, columns, index), panel)
        figure.savefig(path, dpi=100)


def _fill(axes: Any, panel: Panel) -> None:
    for index, (label, x, y, margins, dots) in enumerate(panel.series):
        values, bars = np.array(y, dtype=float), margins and np.array(margins, dtype=float)
        if isinstance(x[0], str):
            width = 0.8 / len(panel.series)
            places = np.arange(len(x)) - 0.4 + (index + 0.5) * width
            axes.bar(places, values, width, yerr=bars, label=label)
            slant = {"rotation": 25, "ha": "right"} if sum(map(len, x)) > 50 else {}
            axes.set_xticks(range(len(x)), x, **slant)
        else:
            style = {"marker": "o" if dots or len(x) < 30 else "", "markersize": 4, "capsize": 3}
            axes.errorbar(x, values, bars, label=label, linestyle="" if dots else "-", **style)
    axes.set(title=panel.title, xlabel=panel.across, ylabel=panel.up)
    for name in panel.logarithmic:
        axes.set(**{f"{name}scale": "log"})
        getattr(axes, f"{name}axis").set_major_formatter("{x:g}")
        getattr(axes, f"{name}axis").set_minor_formatter("")
    axes.grid(alpha=0.3)
    if 1 < len(panel.series) <= 12:
        axes.legend(fontsize="small")
