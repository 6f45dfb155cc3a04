"""Making a controller from a logged run, in the place of exploring or of adapting."""

from typing import Any, NamedTuple

import numpy as np

from dhpctl.adaptation.adapter import retrained
from dhpctl.adaptation.observer import NEW_EPISODE, NEXT, observe
from dhpctl.arrays import Array
from dhpctl.control.apprentice import Apprentice
from dhpctl.control.controller import Controller
from dhpctl.control.loop import Loop
from dhpctl.control.study import EVIDENCE
from dhpctl.dynamics.problem import WILD, Problem
from dhpctl.errors import InputError
from dhpctl.identification.fitting import fit_model
from dhpctl.identification.samples import Frame, Samples, Structure
from dhpctl.learning.policy import MAX_DELAY
from dhpctl.native.kernels import bind
from dhpctl.native.pinning import pin

#: With equations, this last share of the rows is held out. A prediction needs this many before it.
HELD_OUT, SETTLED = 0.2, 3


class Identified(NamedTuple):
    """`error` is of predicting each observation a period ahead, on held-out rows.

    `change` is the error of predicting no change. Both are root mean squares.
    """

    controller: Controller
    error: dict[str, float]
    change: dict[str, float]


def identify(problem: Problem, samples: Samples) -> Identified:
    """Fit the problem's model to samples, and train on it. Raises `InputError` if they fail."""
    controller, frame = Controller(problem), Frame(problem)
    loop, names = controller.loop, problem.observed.names
    glitches = np.hstack(
        [samples.measured / problem.credible, frame.scaled_actions(samples.acted) / WILD]
    )
    samples = samples.rows(np.abs(glitches).max(axis=1, initial=0) <= 1)
    if isinstance(loop, Apprentice):
        errors = _fit(loop, frame, samples)
    else:
        errors = _correct(controller, loop, samples)
    changes = frame.table(samples, Structure(tuple(range(len(names))))).changes

    def sizes(values: Array) -> dict[str, Any]:
        return {
            name: float(frame.scale[i] * np.sqrt(np.nanmean(values[:, i] ** 2)))
            for i, name in enumerate(names)
            if np.isfinite(errors[:, i]).any()
        }

    return Identified(controller, sizes(errors), sizes(changes))


def _fit(loop: Apprentice, frame: Frame, samples: Samples) -> Array:
    fitted = fit_model(frame, samples)
    if fitted is None:
        raise _too_little(samples)
    for name, evidence in zip(loop.problem.scenario.actions, fitted.fit.evidence, strict=True):
        if evidence < EVIDENCE:
            raise InputError(
                f"the log does not show what {name} does. Log a run in which it takes random "
                "steps of its own, large enough to stand out from the noise."
            )
    loop.learn(samples, fitted.fit)
    return fitted.errors


def _correct(controller: Controller, loop: Loop, samples: Samples) -> Array:
    """Estimate the named parameters and the residual, as adaptation would have."""
    if not (loop.adapter and loop.corrects):
        raise InputError(
            "only the default learner corrects a given model. Remove `learner.method`."
        )
    o, first = loop.observer, round((1 - HELD_OUT) * len(samples.run))
    if np.sum(samples.run[first:] >= SETTLED) < 2:
        raise _too_little(samples)
    controller.train()
    pinned, count = pin(o), len(loop.problem.observed)
    step, errors = bind(observe, pinned, True), np.full((len(samples.run), count), np.nan)
    # The first passes measure the noise, and find roughly where to linearise.
    for rows, learn in (*[(first, True)] * 3, (None, False), (None, True)):
        if learn:
            o.awake[0], o.filter.covariance[:] = 1, np.eye(len(o.filter.covariance))
        for index, (measured, acted, run) in enumerate(
            zip(*samples.rows(slice(rows)), strict=True)
        ):
            o.measured[:], o.issued[MAX_DELAY] = measured, acted
            o.follows[0] = NEXT if run else NEW_EPISODE
            step(pinned, learn)
            if not learn and index >= first and run >= SETTLED:
                errors[index] = o.filter.sensing.values[-count:]
    controller.reset()
    loop.adapter.aim(loop.nominal)
    loop.pilot.install(retrained(loop.engine.graph, loop.pilot.local, loop.pilot.copy()))
    loop.adapter.aim(loop.nominal)
    return errors


def _too_little(samples: Samples) -> InputError:
    return InputError(
        f"{np.sum(samples.run > 0)} pairs of consecutive rows are too few, or nothing that has "
        "a weight moves in them. Log a few hundred periods in which the actions vary."
    )
