"""A critic whose costate is the gradient of a scalar.

    V(e) = |N(features)|²        λ(e) = ∂V/∂e

N starts as the square root of a Riccati solution, and near the steady state both V and λ give
way to that solution, as a head does. The critic learns from costates and from values. Costates
alone cannot see a jump in cost, as where a pendulum needs one swing more; a smooth V that fits
the values on both sides must slope across it, and that slope steers the actor.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dhpctl.arrays import Array, Singles
from dhpctl.learning.network import Network, backward, clear, forward, network, product
from dhpctl.learning.rollouts import Rollout, gate
from dhpctl.native.compiler import call
from dhpctl.native.kernels import inline, kernel
from dhpctl.native.packs import Pack, Row, Tape, lanes, maximum, minimum, row, tape, zero

#: How far apart, in half-ranges, the two points are whose difference stands for a slope of V.
PROBE = 0.01
#: Relative errors beyond this count linearly.
HUBER = 0.3
#: The weight of an error in value, against one in costate.
VALUE_WEIGHT = 6.0


class Potential(NamedTuple):
    """N, with two steps for each sample: the state itself, and a probe beside it.

    Near the steady state λ = `law` e. Costates are compared after multiplying by `metric`.
    `said` is the last estimate: λ followed by V.
    """

    net: Network
    law: Singles
    metric: Singles
    said: Tape
    scratch: Tape


def potential(
    layers: NDArray[np.int64],
    weights: Singles | None,
    law: Array,
    metric: Array,
    r: Rollout,
    samples: int,
) -> Potential:
    """Return a critic with room for `samples` steps of `r`. It shares `weights`."""
    width = lanes(r.state).shape[2]
    return Potential(
        network(layers, 2 * samples + 1, width, weights),
        law.astype(np.float32, order="C"),
        metric.astype(np.float32, order="C"),
        said=tape(1, len(law) + 1, width),
        scratch=tape(3, r.sensed.shape[1], width),
    )


@inline
def size(value: Pack) -> Pack:
    """Return about how long a costate is where the cost-to-go is `value`."""
    return math.sqrt(maximum(value, 0)) + 0.1


@kernel
def _square(net: Network, slot: int, features: Row, count: int, factor: Pack, lowest: int) -> Pack:
    """Return |N|², and leave `factor` times its slopes in the network, down to row `lowest`."""
    units, slopes = row(net.units, slot), row(net.slopes, slot)
    for i in range(count):
        units[1 + i] = features[i]
    forward(net, slot)
    value = zero(units)
    for j in range(net.output, net.units.shape[1]):
        value += units[j] * units[j]
        slopes[j] = 2 * factor * units[j]
    backward(net, slot, slopes, lowest)
    return value


@kernel
def estimate(critic: Potential, sample: int, r: Rollout, t: int) -> None:
    """Write λ and V for step `t` of a rollout into `said`."""
    n, state, said = r.state.shape[1], row(r.state, t * r.substeps), row(critic.said, 0)
    value = _square(critic.net, 2 * sample, row(r.sensed, t), r.features, zero(state) + 1, 1)
    slope, linear = row(critic.scratch, 0), row(critic.scratch, 1)
    clear(slope, r.sensed.shape[1])
    for i in range(r.features):
        slope[i] = row(critic.net.slopes, 2 * sample)[1 + i]
    call(r.routines.sense_back, state, slope, state, row(r.constants, 0), said)
    product(critic.law, state, linear)
    near = zero(state)
    for i in range(n):
        near += 0.5 * state[i] * linear[i]
        said[i] = linear[i] + gate(r, t) * (said[i] - linear[i])
    said[n] = maximum(near + gate(r, t) * (value - near), 0)


@kernel
def length(critic: Potential, costate: Row) -> Pack:
    """Return the size of a costate in the critic's metric, where V is about its square."""
    whitened, square = row(critic.scratch, 1), zero(costate)
    product(critic.metric, costate, whitened)
    for i in range(len(critic.metric)):
        square += whitened[i] * whitened[i]
    return math.sqrt(square)


@kernel
def teach(critic: Potential, sample: int, r: Rollout, t: int, value: Pack) -> None:
    """Leave in the network the slopes of its loss against `target` and `value` at step `t`.

    Both errors count relative to V's size, and only linearly when large. The costate error's
    slope in the weights is that of V's rise along one direction, which a probe measures.
    """
    n, said, target = r.state.shape[1], row(critic.said, 0), row(r.target, t)
    usual = size(said[n])
    error, whitened, probe = row(critic.scratch, 0), row(critic.scratch, 1), row(critic.scratch, 2)
    for i in range(n):
        error[i] = said[i] - target[i]
    pull = gate(r, t) / maximum(length(critic, error) / HUBER, usual)
    product(critic.metric, whitened, error)
    norm = zero(error) + 1e-30
    for i in range(n):
        norm += error[i] * error[i]
    norm = math.sqrt(norm)
    for i in range(n):
        error[i] = row(r.state, t * r.substeps)[i] + error[i] * (PROBE / norm)
    call(r.routines.sense, error, error, error, row(r.constants, 0), probe)
    rise = pull * norm / PROBE
    _square(critic.net, 2 * sample + 1, probe, r.features, rise, 1 + r.features)
    miss = minimum(maximum((said[n] - value) / (usual * usual), -HUBER), HUBER)
    factor, slopes = (
        VALUE_WEIGHT * miss * usual * gate(r, t) - rise,
        row(critic.net.slopes, 2 * sample),
    )
    for i in range(critic.net.slopes.shape[1]):
        slopes[i] *= factor
