"""Pictures of a study's results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure


class Series(NamedTuple):
    """A line, or with `dots` only its points. `margins` are drawn as error bars."""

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
    for label, x, y, margins, dots in panel.series:
        named = isinstance(x[0], str)
        style = {"marker": "o" if dots or len(x) < 30 else "", "markersize": 4, "capsize": 3}
        bars = margins and np.array(margins, dtype=float)
        line = "" if dots or named else "-"
        axes.errorbar(x, np.array(y, dtype=float), bars, label=label, linestyle=line, **style)
        if named and sum(map(len, x)) > 50:
            axes.tick_params("x", labelrotation=25, labelrotation_mode="xtick")
    axes.set(title=panel.title, xlabel=panel.across, ylabel=panel.up)
    for name in panel.logarithmic:
        axes.set(**{f"{name}scale": "log"})
        getattr(axes, f"{name}axis").set_major_formatter("{x:g}")
        getattr(axes, f"{name}axis").set_minor_formatter("")
    axes.grid(alpha=0.3)
    if 1 < len(panel.series) <= 12:
        axes.legend(fontsize="small")
