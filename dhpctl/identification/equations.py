"""A fit as a problem like any other: a discrete map, with its history among the states."""

import casadi as ca
import numpy as np

from dhpctl.arrays import Array
from dhpctl.config.schema import Model
from dhpctl.config.signals import State
from dhpctl.dynamics.problem import Problem
from dhpctl.dynamics.program import function_of
from dhpctl.dynamics.sources import Empirical, Equations
from dhpctl.identification.candidates import NEGLIGIBLE
from dhpctl.identification.fit import Fit
from dhpctl.identification.samples import Frame

#: A change is trained over this many times its typical size.
CHANGES = 2.0
#: A model is trusted over this many times the span of its samples.
MARGIN = 1.25
#: A linear one's error is taken to grow with the square of the distance, and it is trusted further
#: for as long as that stays under this share of the movement.
TOLERABLE = 0.3


def problem_of(blank: Problem, frame: Frame, fit: Fit) -> Problem:
    """Return `blank`, a problem whose model is yet to be learned, with `fit` as its model.

    Its observations are only the fit's `outputs`.
    """
    scenario, structure, channels = blank.scenario, fit.structure, fit.channels
    n, size, scale = len(channels), frame.states(structure), frame.scale[channels]
    _, u, p = blank.model.function.sx_in()
    x = ca.SX.sym("x", size)
    origin, unit = state_units(frame, fit)
    scaled = (x - origin) / unit
    inputs = ca.vertcat(*p.elements()[p.numel() - len(scenario.inputs) :], ca.SX(0, 1))
    causes = ca.vertcat(
        scaled,
        (u - frame.action_centre) / frame.action_scale,
        (inputs - frame.centre[frame.observations :]) / frame.scale[frame.observations :],
    )
    change = (scale * fit.change(frame, causes.T, ca).T).elements()
    now, actions = x.elements(), n * (1 + structure.lags)
    later = [
        *(level + step for level, step in zip(now, change, strict=False)),
        *(change + now[n:actions])[: actions - n],
        *(u.elements() + now[actions:])[: size - actions],
    ]
    seen = ca.vertcat(scaled[:n], 1).T @ fit.readout
    seen = frame.centre[: frame.observations] + frame.scale[: frame.observations] * seen.T
    seen[channels.tolist()] = x[:n]
    echo = np.full(size, -1)
    echo[: n * min(structure.lags + 1, 2)] = np.tile(range(n), min(structure.lags + 1, 2))
    model = Equations(
        function_of([x, u, p], *later),
        function_of([x, u, p], seen[fit.outputs.tolist()]),
        blank.model.parameters,
        Empirical(
            echo,
            _trusted(frame, fit),
            scale * np.hypot(fit.error, NEGLIGIBLE * fit.movement),
            structure.window,
        ),
    )
    named = list(scenario.observations.items())
    changes = {
        "observations": dict(named[index] for index in fit.outputs),
        "model": Model(source="learned", integrator="discrete", states=_states(blank, frame, fit)),
    }
    cost = blank.own_cost and function_of([x, u, p], blank.own_cost(seen, u, p))
    functions = {
        key: function_of([x, each.sx_in(1), p], each(seen, each.sx_in(1), p))
        for key, each in blank.functions.items()
    }
    return Problem(scenario.model_copy(update=changes), model, cost, functions)


def state_units(frame: Frame, fit: Fit) -> tuple[Array, Array]:
    """Return the origin and the unit in which the fit reads each state."""
    lags, action_lags, channels = fit.structure.lags, fit.structure.action_lags, fit.channels
    origin = [frame.centre[channels], np.zeros(lags * len(channels))]
    unit = [frame.scale[channels]] * (1 + lags)
    return (
        np.hstack(origin + [frame.action_centre] * action_lags),
        np.hstack(unit + [frame.action_scale] * action_lags),
    )


def _states(blank: Problem, frame: Frame, fit: Fit) -> dict[str, State]:
    scenario, structure = blank.scenario, fit.structure
    named = [list(scenario.observations.items())[index] for index in fit.channels]
    states = {name: State(range=each.range, wraps=each.wraps) for name, each in named}
    sizes = CHANGES * fit.movement * frame.scale[fit.channels]
    for lag in range(1, structure.lags + 1):
        for (name, _), size in zip(named, sizes.tolist(), strict=True):
            states[f"change of {name} [-{lag}]"] = State(range=(-size, size))
    for lag in range(1, structure.action_lags + 1):
        for name, action in scenario.actions.items():
            states[f"{name} [-{lag}]"] = State(range=action.limits)
    return states


def _trusted(frame: Frame, fit: Fit) -> Array:
    """Return the box around the samples in which the actor may go freely."""
    stretch = np.sqrt(
        TOLERABLE / max(np.max(fit.error / fit.movement), 1e-9) * fit.structure.window
    )
    stretch = MARGIN if fit.hidden.size else max(stretch, MARGIN)
    box = fit.visited.mean(axis=0) + np.outer([-0.5, 0.5], stretch * np.ptp(fit.visited, axis=0))
    box[:, frame.wraps[fit.channels]] = [[-np.inf], [np.inf]]
    return np.asarray(frame.centre[fit.channels] + frame.scale[fit.channels] * box)
