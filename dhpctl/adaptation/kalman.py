"""An extended Kalman filter on the plant's state and the model's correction θ.

θ sleeps at zero, costing nothing and changing nothing, until the monitor finds that the model is
wrong. Each such finding raises θ's uncertainty again. Covariances are in half-ranges for
the state, and in prior standard deviations for θ.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dhpctl.adaptation import monitor
from dhpctl.adaptation.monitor import Monitor
from dhpctl.arrays import Array
from dhpctl.native.compiler import call
from dhpctl.native.kernels import inline, kernel
from dhpctl.native.packs import Row, row
from dhpctl.native.rows import add_row

#: θ acts nonlinearly, so one sample must not settle it. This share of the uncertainty that it
#: puts into a prediction is counted again as noise.
HUMILITY = 1.0
#: A prediction may be out by this share of its motion, without the model counting as wrong.
SLACK = 0.02
#: After a change, θ is doubted enough to explain innovations this many times larger in variance.
EASE = 10.0
#: After this many periods at rest, only offsets are learned. The controller answers noise and
#: drifting disturbances, so its small moves would teach false gains.
RESTED = 50
#: An offset's drift is its mean change over about this many periods at rest. It is taken to wander
#: this many times as fast, so a ramp is followed to within a quarter of the noise.
TREND, CHASE = 20, 4.0
#: An observation hardly bears on an entry if their correlation's square is under this.
FAINT = 1e-8


class Sparse(NamedTuple):
    """A routine that writes a Jacobian's nonzeros at the start of `values`, and their places."""

    routine: int
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    values: Array


class Filter(NamedTuple):
    """The estimate, its covariance over [x; θ], and work space.

    `motion` is the slope of one substep's change. `sensing` is the slope of the observations,
    with the innovations after it. `source` is the observation that is each state, or −1.
    """

    predict: int
    motion: Sparse
    sensing: Sparse
    constants: Array
    substeps: int
    order: int  # of the integrator
    truncation: float  # how much of a period's second-order motion the integrator misses
    scale: Array
    observed_scale: Array
    source: NDArray[np.int64]
    echo: NDArray[np.int64]  # as in `Empirical`
    wander: Array  # each entry's process noise, as a variance for one period
    bound: Array  # of each entry of θ
    monitor: Monitor
    rested: NDArray[np.int64]  # periods in a row for which the plant has been at rest
    drift: Array  # of each entry of θ, in this rest
    state: Array
    theta: Array
    covariance: Array
    transition: Array
    work: Array
    vectors: Array


@inline
def settled(f: Filter) -> bool:
    """Return whether the plant has rested for so long that only offsets are learned."""
    return bool(f.rested[0] > RESTED)


@inline
def _fill_rows(target: Array, count: int, source: Array, factor: float, size: int) -> None:
    for i in range(count):
        into, other = row(target, i), row(source, i)
        for k in range(size):
            into[k] = factor * other[k] if factor else 0.0


@partial(kernel, fastmath={"reassoc", "contract"})
def predict(f: Filter, action: Array, size: int) -> None:
    """Carry the state, and the first `size` entries of the covariance, over one period."""
    n, x, middle, constants = len(f.state), row(f.state, 0), row(f.vectors, 0), row(f.constants, 0)
    for i in range(n):
        middle[i] = x[i]
    for _ in range(f.substeps):
        call(f.predict, x, row(action, 0), x, constants, x)
    moved = row(f.vectors, 2)
    for i in range(n):
        moved[i] = abs(x[i] - middle[i]) / f.scale[i]
        if f.order > 1 or f.substeps > 1:
            middle[i] = (middle[i] + x[i]) / 2
    call(f.motion.routine, middle, row(action, 0), x, constants, row(f.motion.values, 0))
    if settled(f):
        for k in range(len(f.motion.rows)):
            if f.motion.columns[k] >= n and not f.wander[f.motion.columns[k]]:
                f.motion.values[k] = 0
    _transition(f, size)
    F, FP, P = f.transition, f.work[0], f.covariance
    _fill_rows(FP, n, F, 0.0, size)
    for i in range(n):
        for j in range(size):
            if row(F, i)[j]:
                add_row(FP, i, row(F, i)[j], P, j, size)
    added, shake = middle, 0.0  # a hidden state is taken to shake as much as any observation
    for i in range(len(f.observed_scale)):
        shake = max(shake, monitor.process_variance(f.monitor, i))
    for i in range(n):
        for j in range(i + 1):
            both = 0.0
            for k in range(size):
                both += row(FP, i)[k] * row(F, j)[k]
            row(P, i)[j] = row(P, j)[i] = both
        for j in range(n, size):
            row(P, i)[j] = row(P, j)[i] = row(FP, i)[j]
        own = shake if f.source[i] < 0 else monitor.process_variance(f.monitor, f.source[i])
        unsure = 0.0
        for k in range(n, size):
            unsure += row(FP, i)[k] * row(F, i)[k]
        slack = SLACK * moved[i]
        for j in range(n):
            slack += f.truncation * abs(row(F, i)[j] - (i == j)) * moved[j]
        added[i] = f.wander[i] + own + slack * slack + HUMILITY * max(unsure, 0)
        _shake(f, i, added)
    for j in range(n, size):
        row(P, j)[j] += f.wander[j] * max(1 - row(P, j)[j], 0) + (CHASE * f.drift[j - n]) ** 2


@inline
def _shake(f: Filter, i: int, added: Row) -> None:
    """Add state `i`'s process noise: its own, that of an earlier state, or for a memory none."""
    j, P = f.echo[i], f.covariance
    if j >= 0:
        ratio = f.scale[j] / f.scale[i]
        row(P, i)[i] += ratio * ratio * added[j]
        if j != i:
            row(P, i)[j] = row(P, j)[i] = row(P, i)[j] + ratio * added[j]


@inline
def _transition(f: Filter, size: int) -> None:
    """Write the slope of the period's end in [x; θ], by the integrator's own series."""
    n, D, F, term, product = len(f.state), f.motion, f.transition, f.work[0], f.work[1]
    _fill_rows(F, n, F, 0.0, size)
    for i in range(n):
        row(F, i)[i] = 1
    for _ in range(f.substeps):
        _fill_rows(term, n, F, 1.0, size)
        for power in range(1, f.order + 1):
            _fill_rows(product, n, F, 0.0, size)
            for k in range(len(D.rows)):
                i, j, value = row(D.rows, k)[0], row(D.columns, k)[0], row(D.values, k)[0]
                if j < n:
                    add_row(product, i, value, term, j, size)
                elif j < size and power == 1:
                    row(product, i)[j] += value
            _fill_rows(term, n, product, 1 / power, size)
            for i in range(n):
                add_row(F, i, 1.0, term, i, size)


@inline
def measure(f: Filter, observation: Array) -> None:
    """Compute the innovations, and the observations' slopes."""
    x, out = row(f.state, 0), row(f.sensing.values, 0)
    call(f.sensing.routine, x, row(observation, 0), x, row(f.constants, 0), out)


@kernel
def spread(f: Filter, i: int, size: int, lopsided: bool) -> float:
    """Return the variance of innovation `i`, and leave P Hᵀ for it in `vectors[1]`.

    While P is `lopsided`, the covariance is its symmetric part.
    """
    H, P, pulled = f.sensing, f.covariance, row(f.vectors, 1)
    for j in range(size):
        pulled[j] = 0
    for k in range(len(H.rows)):
        if H.rows[k] == i and H.columns[k] < size:
            column, factor = H.columns[k], H.values[k] / (1 + lopsided)
            add_row(f.vectors, 1, factor, P, column, size)
            for j in range(size * lopsided):
                pulled[j] += factor * row(P, j)[column]
    return max(_sensed(f, i, 1, size), 0.0) + monitor.sensor_variance(f.monitor, i)


@inline
def _sensed(f: Filter, i: int, vector: int, size: int) -> float:
    H, total = f.sensing, 0.0
    for k in range(len(H.rows)):
        if H.rows[k] == i and H.columns[k] < size:
            total += H.values[k] * row(f.vectors, vector)[H.columns[k]]
    return total


@inline
def innovation(f: Filter, i: int) -> float:
    """Return how far observation `i` is from its prediction, in half-ranges."""
    return float(f.sensing.values[len(f.sensing.rows) + i])


@kernel
def update(f: Filter, size: int) -> None:
    """Correct the first `size` entries of the estimate, by one observation at a time."""
    n, P, change = len(f.state), f.covariance, row(f.vectors, 2)
    for j in range(size):
        change[j] = 0
    for i in range(len(f.observed_scale)):
        weight = 1 / spread(f, i, size, size > n)
        add_row(
            f.vectors, 2, (innovation(f, i) - _sensed(f, i, 2, size)) * weight, f.vectors, 1, size
        )
        _narrow(f, weight, size)
    for i in range(size if size > n else 0):
        for j in range(i):
            row(P, i)[j] = row(P, j)[i] = (row(P, i)[j] + row(P, j)[i]) / 2
    for j in range(size):
        if j < n:
            f.state[j] += change[j] * f.scale[j]
        elif math.isfinite(change[j]):
            if settled(f) and f.wander[j]:
                f.drift[j - n] += (change[j] - f.drift[j - n]) / TREND
            f.theta[j - n] = min(max(f.theta[j - n] + change[j], -f.bound[j - n]), f.bound[j - n])


@inline
def _narrow(f: Filter, weight: float, size: int) -> None:
    """Take `weight` p pᵀ from P's symmetric part, where p is `vectors[1]`.

    What the observation hardly bears on keeps its uncertainty, as in Schmidt's filter. In a large
    plant that is nearly everything, so few rows are written.
    """
    P, pulled, across = f.covariance, row(f.vectors, 1), row(f.vectors, 0)
    faint = FAINT / weight if size > len(f.state) else -1.0
    for j in range(size):
        across[j] = pulled[j] * (1 if pulled[j] * pulled[j] >= faint * row(P, j)[j] else 2)
    for j in range(size):
        if pulled[j] and across[j] == pulled[j]:
            add_row(P, j, -pulled[j] * weight, f.vectors, 0, size)


@inline
def note_rest(f: Filter, resting: bool) -> None:
    """Count a period at rest, or end the rest."""
    if not resting and f.rested[0]:
        for j in range(len(f.drift)):
            f.drift[j] = 0
    f.rested[0] = f.rested[0] + 1 if resting else 0


@kernel
def detach(f: Filter) -> None:
    """Make the state independent of θ, so that it can be filtered alone."""
    for i in range(len(f.state)):
        for j in range(len(f.state), len(f.covariance)):
            row(f.covariance, i)[j] = row(f.covariance, j)[i] = 0


@kernel
def doubt_state(f: Filter) -> None:
    """Forget how well the state is known."""
    detach(f)
    for i in range(len(f.state)):
        for j in range(len(f.state)):
            row(f.covariance, i)[j] = i == j


@kernel
def doubt_theta(f: Filter) -> None:
    """Move θ's covariance towards its prior, far enough to explain the innovations with ease.

    A slight misfit thus leaves most of what was learned in place, and a gross one leaves none.
    An offset's prior has heavy tails: one that is already large may move as far again.
    """
    n, D, share = len(f.state), f.motion, 0.0
    for i in range(n):
        reach = 1e-30
        for k in range(len(D.rows)):
            if D.rows[k] == i and D.columns[k] >= n:
                reach += (f.substeps * D.values[k]) ** 2
        missed = 1.0 if f.source[i] < 0 else innovation(f, f.source[i])
        share = max(share, min(EASE * missed * missed / reach, 1))
    for i in range(n, len(f.covariance)):
        prior = 1 + (f.theta[i - n] ** 2 if f.wander[i] else 0)
        for j in range(n, len(f.covariance)):
            row(f.covariance, i)[j] += share * ((i == j) * prior - row(f.covariance, i)[j])
