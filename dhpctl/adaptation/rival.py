"""The model as written, kept as a rival to the corrected one.

A plant that touches an end stop, or sticks, looks changed for a while, and the filter fits that.
A fault may also be mended. When the written model predicts far better, the correction is dropped.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dhpctl.adaptation import kalman
from dhpctl.adaptation.kalman import Filter
from dhpctl.arrays import Array
from dhpctl.native.compiler import call
from dhpctl.native.kernels import kernel
from dhpctl.native.packs import row

#: The rival wins with this lead, or with any lead at the moment that a change is found.
LEAD = 8
#: Errors of under this many times the model's precision say nothing: at rest, any model fits.
TRIFLE = 10


class Rival(NamedTuple):
    """Constants with θ at zero, room for their prediction, and how it has been doing.

    `lead` rises in each period that the rival has under half the error, and falls in the others.
    """

    constants: Array
    state: Array
    sensed: Array
    lead: NDArray[np.int64]


def rival(f: Filter) -> Rival:
    """Return the rival of a filter whose θ is zero."""
    return Rival(f.constants[0].copy(), f.state.copy(), f.sensing.values.copy(), np.array([0]))


@kernel
def predict(written: Rival, f: Filter, action: Array, own: int) -> None:
    """Carry the filter's state over one period, with only the first `own` parameters."""
    x, constants = row(written.state, 0), row(written.constants, 0)
    for i in range(own):
        constants[i] = f.constants[0, i]
    for i in range(len(f.state)):
        x[i] = f.state[i]
    for _ in range(f.substeps):
        call(f.predict, x, row(action, 0), x, constants, x)


@kernel
def judge(written: Rival, f: Filter, observation: Array) -> None:
    """Compare both predictions with what was observed."""
    x, sensed, first = row(written.state, 0), row(written.sensed, 0), len(f.sensing.rows)
    call(f.sensing.routine, x, row(observation, 0), x, row(written.constants, 0), sensed)
    error = corrected = trifle = 0.0
    for i in range(len(f.state)):
        trifle += TRIFLE**2 * f.wander[i]
    for i in range(len(f.observed_scale)):
        error += sensed[first + i] ** 2
        corrected += kalman.innovation(f, i) ** 2
    written.lead[0] = max(written.lead[0] + (1 if 4 * error + trifle < corrected else -1), 0)


@kernel
def take_over(written: Rival, f: Filter) -> None:
    """Drop the filter's correction, and its doubt about it."""
    written.lead[0] = 0
    for i in range(len(f.theta)):
        f.theta[i] = 0
    for i in range(f.covariance.size):
        row(f.covariance, 0)[i] = 0
