"""A run's signals as a Plotly figure, for notebooks."""

import os

import plotly.graph_objects as go

from dhpctl.errors import InputError
from dhpctl.report.runs import read_runs
from dhpctl.report.signals import signal_rows
from dhpctl.report.timeline import timeline


def plot_run(*folders: str | os.PathLike[str], plant: str | None = None) -> go.Figure:
    """Return the recorded signals against their targets and limits. Several runs are overlaid."""
    runs, _ = read_runs(folders, plant)
    if not (rows := signal_rows(runs)):
        raise InputError(f"{folders[0]} has no steps to plot. Choose a run that had a plant.")
    return go.Figure(timeline(runs, list(rows.values())))
