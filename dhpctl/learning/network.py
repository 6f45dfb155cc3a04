"""Small feed-forward networks with tanh hidden units, evaluated on packs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dhpctl.arrays import Singles
from dhpctl.native.blocks import (
    HIGH,
    WIDE,
    block,
    keep_apart,
    load,
    outer_tile,
    rows_in,
    short_block,
    store,
    strip,
    times,
    turned_block,
    turned_times,
    untangled,
)
from dhpctl.native.kernels import inline, kernel
from dhpctl.native.packs import (
    Pack,
    Row,
    Tape,
    lanes,
    maximum,
    minimum,
    prefetch,
    row,
    skip,
    tape,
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
    return Network(layers, weights, units, slopes, output)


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


@inline
def clear(x: Row, count: int) -> None:
    """Set the first `count` packs to zero."""
    for i in range(count):
        x[i] = zero(x)


@inline
def multiply(matrix: Row, x: Row, reads: int, y: Row, writes: int, hidden: bool) -> None:
    """Write y = M x, or for a `hidden` layer its tanh."""
    keep_apart(x)
    done = _multiply_blocks(block(x), matrix, x, reads, y, 0, writes)
    done = _multiply_blocks(short_block(x), matrix, x, reads, y, done, writes)
    _multiply_blocks(zero(x), matrix, x, reads, y, done, writes)
    if hidden:
        few = strip(x)
        whole = writes - writes % rows_in(few, x)
        for j in range(0, whole, rows_in(few, x)):
            store(skip(y, j), tanh(load(skip(y, j), few)))
        for j in range(whole, writes):
            y[j] = tanh(y[j])


@inline
def _multiply_blocks(like: Pack, matrix: Row, x: Row, reads: int, y: Row, j: int, end: int) -> int:
    """Write as many whole blocks as there are from row `j` on, and return the next row."""
    while j + rows_in(like, x) <= end:
        store(skip(y, j), times(like, skip(matrix, j * reads), x, reads))
        j += rows_in(like, x)
    return j


@inline
def product(matrix: Singles, x: Row, y: Row) -> None:
    """Write y = M x."""
    multiply(row(matrix, 0), x, matrix.shape[1], y, matrix.shape[0], False)


@inline
def forward(net: Network, t: int) -> None:
    """Compute every unit of step `t` from its inputs."""
    units = row(net.units, t)
    for index in range(len(net.layers)):
        line = row(net.layers, index)
        x, y = skip(units, line[0]), skip(units, line[2])
        multiply(row(net.weights, line[4]), x, line[1], y, line[3], line[2] != net.output)


@kernel
def backward(net: Network, t: int, slopes: Row, lowest: int) -> None:
    """Carry the outputs' `slopes` at step `t` back to every row from `lowest` on.

    The network must have shortcuts, and more than one lane.
    """
    keep_apart(slopes)
    units = row(net.units, t)
    for reader in range(len(net.layers) - 1, -1, -1):
        unit = row(net.layers, reader - 1)[2] if reader else lowest
        unit = _gather(turned_block(slopes), net, units, slopes, reader, unit)
        unit = _gather(short_block(slopes), net, units, slopes, reader, unit)
        _gather(zero(slopes), net, units, slopes, reader, unit)


@inline
def _gather(like: Pack, net: Network, units: Row, slopes: Row, reader: int, unit: int) -> int:
    """Write the slopes of whole blocks from `unit` on, which layer `reader` is the first to read.

    Return the next unit.
    """
    while unit + rows_in(like, units) <= row(net.layers, reader)[2]:
        prefetch(skip(units, unit), rows_in(like, units))  # written a whole window ago
        sums = like
        for index in range(reader, len(net.layers)):
            line = row(net.layers, index)
            matrix = row(net.weights, line[4] + unit - line[0])
            sums = turned_times(sums, matrix, line[1], skip(slopes, line[2]), line[3])
        sums = untangled(sums, slopes)
        if reader:
            values = load(skip(units, unit), sums)
            sums *= 1 - values * values
        store(skip(slopes, unit), sums)
        unit += rows_in(like, units)
    return unit


@kernel
def add_gradient(gradient: Row, net: Network, steps: int, first: int, apart: int) -> None:
    """Add the loss's gradient in the weights, over all lanes and the first `steps` of the slopes.

    The steps of the units that go with them lie `apart`, from `first` on.
    """
    units, slopes = row(net.units, first), row(net.slopes, 0)
    strides = net.slopes.shape[1], apart * net.units.shape[1]
    for index in range(len(net.layers)):
        line = row(net.layers, index)
        reads, writes = line[1], line[3]
        for j in range(0, writes, HIGH):
            for i in range(0, reads, WIDE):
                x, y = skip(units, line[0] + i), skip(slopes, line[2] + j)
                out = skip(gradient, line[4] + j * reads + i)
                for k in range(HIGH):
                    prefetch(skip(out, k * reads + 2 * WIDE), 1)
                outer_tile(out, reads, y, writes - j, x, reads - i, steps, strides)
