"""Near-optimal real-time control by Dual Heuristic Programming.

Names are imported on first use, so a plant-side client never loads the compiler.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dhpctl.config.loader import load_scenario
    from dhpctl.config.schema import Scenario
    from dhpctl.control.controller import Controller
    from dhpctl.errors import InputError, RunError
    from dhpctl.records.tables import load_run
    from dhpctl.report.notebook import plot_run

__all__ = [
    "Controller",
    "InputError",
    "RunError",
    "Scenario",
    "load_run",
    "load_scenario",
    "plot_run",
]

_HOMES = {
    "Controller": "dhpctl.control.controller",
    "InputError": "dhpctl.errors",
    "RunError": "dhpctl.errors",
    "Scenario": "dhpctl.config.schema",
    "load_run": "dhpctl.records.tables",
    "load_scenario": "dhpctl.config.loader",
    "plot_run": "dhpctl.report.notebook",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'dhpctl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
