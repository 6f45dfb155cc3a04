"""Small feed-forward networks with tanh hidden units, evaluated on packs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dhpctl.arrays import Singles
from dhpctl.native.kernels import inline, kernel
from dhpctl.native.packs import (
    Pack,
    Row,
    Tape,
    lanes,
    maximum,
    minimum,
    row,
    skip,
    tape,
    total,
    zero,
)

FLAT = 4.97


class Network(NamedTuple):
    """The weights, and for each step the value of every unit and the loss's slope in it.

    Row 0 of `units` is the constant 1 and the inputs follow. Each layer reads one run of rows
    and writes another: a line of `layers` is (first read, reads, first written, writes, offset),
    and its (writes, reads) matrix starts at `weights[offset]`. Outputs are linear.
    """

    layers: NDArray[np.int64]
    weights: Singles
    gradient: Singles
    units: Tape
    slopes: Tape
    output: int


def layout(sizes: Sequence[int], shortcuts: bool, biases: bool = True) -> NDArray[np.int64]:
    """Return the `layers` of a network. With `shortcuts`, each layer reads all that come before."""
    lines, start, end, offset = [], 0 if biases else 1, 1 + sizes[0], 0
    for size in sizes[1:]:
        own_bias = int(biases and not shortcuts)
        lines.append((start, end - start, end + own_bias, size, offset))
        offset += (end - start) * size
        start, end = start if shortcuts else end, end + own_bias + size
    return np.array(lines, dtype=np.int64)


def network(
    layers: NDArray[np.int64], steps: int, width: int, weights: Singles | None = None
) -> Network:
    """Return a network with room for `steps` steps. It shares `weights`, or starts from zeros."""
    _, reads, output, outputs, offset = layers[-1].tolist()
    if weights is None:
        weights = np.zeros(offset + reads * outputs, dtype=np.float32)
    units, slopes = (tape(steps, output + outputs, width) for _ in range(2))
    lanes(units)[:] = 1  # rows that nothing writes are the biases' inputs
    return Network(layers, weights, np.zeros_like(weights), units, slopes, output)


def matrices(layers: NDArray[np.int64], weights: Singles) -> list[Singles]:
    """Return each layer's matrix, as a view of `weights`."""
    return [
        weights[at : at + reads * writes].reshape(writes, reads)
        for _, reads, _, writes, at in layers
    ]


def pade(x: Any) -> Any:
    """Return the [7/6] Padé approximant of tanh, which is within 1e-4 up to `FLAT`."""
    s = x * x
    return x * (135135 + s * (17325 + s * (378 + s))) / (135135 + s * (62370 + s * (3150 + s * 28)))


_pade = inline(pade)


@inline
def tanh(x: Pack) -> Pack:
    """Return the hyperbolic tangent, nearly."""
    return _pade(minimum(maximum(x, -FLAT), FLAT))  # type: ignore[no-any-return]


@kernel
def add_product(
    matrix: Row, down: int, across: int, x: Row, reads: int, y: Row, writes: int
) -> None:
    """Add M x to y, where M[j, i] is `matrix[j * down + i * across]`.

    Four rows go together, to keep the multipliers busy; a short last group repeats its last row.
    """
    last = writes - 1
    for j0 in range(0, writes, 4):
        j1, j2, j3 = min(j0 + 1, last), min(j0 + 2, last), min(j0 + 3, last)
        y0, y1, y2, y3 = y[j0], y[j1], y[j2], y[j3]
        for i in range(reads):
            value, column = x[i], skip(matrix, i * across)
            y0 += column[j0 * down] * value
            y1 += column[j1 * down] * value
            y2 += column[j2 * down] * value
            y3 += column[j3 * down] * value
        y[j0], y[j1], y[j2], y[j3] = y0, y1, y2, y3


@inline
def clear(x: Row, count: int) -> None:
    """Set the first `count` packs to zero."""
    for i in range(count):
        x[i] = zero(x)


@inline
def product(matrix: Singles, x: Row, y: Row) -> None:
    """Write y = M x."""
    writes, reads = matrix.shape
    clear(y, writes)
    add_product(row(matrix, 0), reads, 1, x, reads, y, writes)


@kernel
def forward(net: Network, t: int) -> None:
    """Compute every unit of step `t` from its inputs."""
    units = row(net.units, t)
    for index in range(len(net.layers)):
        line = row(net.layers, index)
        x, reads, y, writes = skip(units, line[0]), line[1], skip(units, line[2]), line[3]
        clear(y, writes)
        add_product(row(net.weights, line[4]), reads, 1, x, reads, y, writes)
        if line[2] != net.output:
            for j in range(writes):
                y[j] = tanh(y[j])


@kernel
def backward(net: Network, t: int, lowest: int) -> None:
    """Carry the outputs' slopes at step `t` back to every row from `lowest` on."""
    units, slopes = row(net.units, t), row(net.slopes, t)
    clear(slopes, net.output)
    for index in range(len(net.layers) - 1, -1, -1):
        line = row(net.layers, index)
        if line[2] != net.output:
            for j in range(line[2], line[2] + line[3]):
                slopes[j] *= 1 - units[j] * units[j]
        first = max(line[0], lowest)
        matrix, count = row(net.weights, line[4] + first - line[0]), line[0] + line[1] - first
        add_product(matrix, 1, line[1], skip(slopes, line[2]), line[3], skip(slopes, first), count)


@kernel
def weight_gradient(net: Network, steps: int, apart: int) -> None:
    """Write the loss's gradient in the weights, summed over lanes and `steps` steps `apart`."""
    stride = apart * net.units.shape[1]
    for index in range(len(net.layers)):
        line = row(net.layers, index)
        x, y = skip(row(net.units, 0), line[0]), skip(row(net.slopes, 0), line[2])
        _outer(x, line[1], y, line[3], steps, stride, row(net.gradient, line[4]))


@kernel
def _outer(x: Row, reads: int, y: Row, writes: int, steps: int, stride: int, out: Row) -> None:
    """Write the sum of y xᵀ, in blocks of four by two that fit the registers."""
    last = writes - 1
    for j0 in range(0, writes, 4):
        j1, j2, j3 = min(j0 + 1, last), min(j0 + 2, last), min(j0 + 3, last)
        for i in range(0, reads, 2):
            k = min(i + 1, reads - 1)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zero(x)
            for t in range(steps):
                a, b, now = x[t * stride + i], x[t * stride + k], skip(y, t * stride)
                a0, a1, a2, a3 = (
                    a0 + now[j0] * a,
                    a1 + now[j1] * a,
                    a2 + now[j2] * a,
                    a3 + now[j3] * a,
                )
                b0, b1, b2, b3 = (
                    b0 + now[j0] * b,
                    b1 + now[j1] * b,
                    b2 + now[j2] * b,
                    b3 + now[j3] * b,
                )
            out[j0 * reads + i], out[j0 * reads + k] = total(a0), total(b0)
            out[j1 * reads + i], out[j1 * reads + k] = total(a1), total(b1)
            out[j2 * reads + i], out[j2 * reads + k] = total(a2), total(b2)
            out[j3 * reads + i], out[j3 * reads + k] = total(a3), total(b3)
