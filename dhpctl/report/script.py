"""What the scenario had the simulated plant do, which the controller was never told."""

import numpy as np

from dhpctl.arrays import Array
from dhpctl.config.plant import Event
from dhpctl.dynamics.plants import BUILT_IN
from dhpctl.report.runs import Run

_CHANGES = {
    "parameters": "{} becomes {:g}",
    "state": "{} is knocked to {:g}",
    "disturbance": "{} is disturbed by {:g}",
    "actuator": "{} acts at {:g} times its strength",
    "bias": "{} reads {:g} too high",
    "inputs": "{} becomes {:g}",
}


def _happened(run: Run) -> list[Event]:
    events = run.scenario.plant.events if run.simulated else []
    return sorted((e for e in events if e.time < run.history.duration), key=lambda e: e.time)


def faults(run: Run) -> list[tuple[float, str]]:
    """Return when each scripted change happened, and what it was. Targets are recorded anyway."""
    found = []
    for event in _happened(run):
        parts = [
            form.format(*pair)
            for key, form in _CHANGES.items()
            for pair in getattr(event, key).items()
        ]
        if parts:
            over = f", over {event.over:g} s" if event.over else ""
            found.append((event.time, f"{'; '.join(parts)}{over}."))
    return found


def true_parameter(run: Run, name: str) -> tuple[Array, Array] | None:
    """Return the corners of a simulated plant's parameter through time, if that is known."""
    scenario = run.scenario
    built_in = BUILT_IN.get(scenario.plant.source or scenario.model.source)
    values = dict(built_in.parameters if built_in else {}) | scenario.plant_parameters
    if not run.simulated or name not in values:
        return None
    corners = [(0.0, values[name])]
    for event in _happened(run):
        if name in event.parameters:
            now = float(np.interp(event.time, *np.transpose(corners)))
            corners = [each for each in corners if each[0] <= event.time]
            corners += [(event.time, now), (event.time + (event.over or 0), event.parameters[name])]
    end = run.history.duration
    last = end, float(np.interp(end, *np.transpose(corners)))
    time, value = np.transpose([*(each for each in corners if each[0] < end), last])
    return time, value
