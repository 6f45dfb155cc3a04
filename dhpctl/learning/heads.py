"""The actor and the critic: a linear law near the steady state, blended into a network further out.

    y(e) = (1 − g) L e + g s ∘ N(features)

The gate g rises from 0 at the steady state to 1 away from it. So y is exact there, in value and
in slope, whatever the network N has learned.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dhpctl.arrays import Singles
from dhpctl.learning.network import Network, backward, forward, network, product
from dhpctl.native.kernels import inline, part
from dhpctl.native.packs import Pack, Row, Tape, row, skip, tape, zero


class Head(NamedTuple):
    """N, L and s, with L e and y for each step."""

    net: Network
    law: Singles
    scale: Singles
    linear: Tape
    value: Tape


class Weights(NamedTuple):
    """What defines a head, apart from its work buffers. Heads built from it share these arrays."""

    layers: NDArray[np.int64]
    weights: Singles
    law: Singles
    scale: Singles

    @classmethod
    def zeros(cls, layers: NDArray[np.int64], states: int) -> "Weights":
        """Return a head whose output is zero."""
        outputs = int(layers[-1, 3])
        law, scale = np.zeros((outputs, states), np.float32), np.ones(outputs, np.float32)
        return cls(layers, network(layers, 1, 1).weights, law, scale)

    def head(self, steps: int, width: int) -> Head:
        """Return a head with room for `steps` steps of `width` lanes."""
        linear, value = (tape(steps, len(self.scale), width) for _ in range(2))
        return Head(
            network(self.layers, steps, width, self.weights), self.law, self.scale, linear, value
        )


@part
def evaluate(head: Head, t: int, state: Row, features: Row, count: int, gate: Pack) -> None:
    """Write y for step `t`, from the state and its `count` features."""
    units, linear, value = row(head.net.units, t), row(head.linear, t), row(head.value, t)
    for i in range(count):
        units[1 + i] = features[i]
    forward(head.net, t)
    product(head.law, state, linear)
    for j in range(len(head.scale)):
        value[j] = linear[j] + gate * (
            row(head.scale, j)[0] * units[head.net.output + j] - linear[j]
        )


@part
def teach(head: Head, t: int, slope: Row, gate: Pack, slopes: Row, lowest: int) -> None:
    """Carry a slope in y back through the network into `slopes`, as far as row `lowest`."""
    outputs = skip(slopes, head.net.output)
    for j in range(len(head.scale)):
        outputs[j] = gate * row(head.scale, j)[0] * slope[j]
    backward(head.net, t, slopes, lowest)


@inline
def pulled(head: Head) -> Row:
    """Return the slopes of the last `pull`. They borrow the last step's, which is never taught."""
    return row(head.net.slopes, len(head.net.slopes) - 1)


@part
def pull(head: Head, t: int, slope: Row, gate: Pack, state_slope: Row) -> Pack:
    """Add to `state_slope` what a slope in y gives through L, and return what it gives in g.

    What it gives in the features is left in `pulled`.
    """
    teach(head, t, slope, gate, pulled(head), 1)
    outputs, linear = skip(row(head.net.units, t), head.net.output), row(head.linear, t)
    gate_slope = zero(slope)
    for j in range(len(head.scale)):
        gate_slope += slope[j] * (row(head.scale, j)[0] * outputs[j] - linear[j])
    for i in range(head.law.shape[1]):
        through = zero(slope)
        for j in range(len(head.scale)):
            through += slope[j] * row(head.law, j)[i]
        state_slope[i] += (1 - gate) * through
    return gate_slope
