"""SOAP: Adam, run in the eigenbasis of each layer's gradient covariances (Vyas et al., 2024).

On networks this small the rotations cost little beside a batch, and they save most of the updates.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dhpctl.arrays import Singles
from dhpctl.learning.network import Network
from dhpctl.native.dense import LOWER, PLAIN, TURNED, gemm, spacious
from dhpctl.native.kernels import bind, entry, kernel
from dhpctl.native.packs import Row, row
from dhpctl.native.pinning import pin
from dhpctl.native.rows import transpose

MOMENTUM = 0.9
MEMORY = 0.99
WARM_UP = 5
#: One gradient alone gives poor eigenbases.
FIRST_RENEWAL = 3

#: A layer's writes and reads, and where its weights and its two square matrices start.
_Layer = tuple[int, int, int, int, int]


class Moments(NamedTuple):
    """A network's weights and gradient, and running averages of that gradient.

    `mean` and `square` are in the eigenbases, and transposed. `covariance` and `basis` hold two
    square matrices for each layer: of its outputs, then its inputs.
    """

    layers: NDArray[np.int64]
    weights: Singles
    gradient: Singles
    mean: Singles
    square: Singles
    covariance: Singles  # only its lower triangle counts
    basis: Singles  # an eigenvector to a row
    turned: Singles  # to a column, for the outputs only
    usual: Singles  # the gradient's length
    work: Singles


class Optimiser:
    """Moves one network's weights against its gradient, which is the sum of `parts`."""

    def __init__(self, net: Network, parts: Sequence[Singles], gain: float) -> None:
        (self._gradient, *self._others), self._gain = parts, gain
        sides = net.layers[:, [3, 1]].ravel()
        mean, square = spacious(2 * len(net.weights)).reshape(2, -1)
        squares = spacious(3 * int(sides @ sides)).reshape(3, -1)
        squares[1:] = np.hstack([np.eye(side).ravel() for side in sides.tolist()])
        usual = np.zeros(1, dtype=np.float32)
        work = spacious(3 * int(np.max(sides[::2] * sides[1::2]))).reshape(3, -1)
        averages = mean, square, squares[0], squares[1], squares[2], usual
        self._moments = pin(Moments(net.layers, net.weights, self._gradient, *averages, work))
        self._step = bind(_step, self._moments, 0, 0.0, True)
        self.count, self._due = 0, FIRST_RENEWAL
        #: With `count`, all that the optimiser remembers.
        self.lasting = {"mean": mean, "square": square, "squares": squares[:2], "usual": usual}

    def go_on_from(self, count: int) -> None:
        """Count as if this many steps had been taken."""
        bind(_turn_bases, self._moments)(self._moments)
        self.count, self._due = count, FIRST_RENEWAL
        while self._due <= count:
            self._due += min(5 + self._due, 50)

    def step(self, pace: float) -> None:
        """Take one step at `pace` times the gain, and now and then renew the eigenbases."""
        for other in self._others:
            self._gradient += other
        self.count += 1
        if renew := self.count >= self._due:
            self._due += min(5 + self.count, 50)
        self._step(self._moments, self.count, pace * self._gain, renew)


@partial(entry, _nrt=True, nogil=True)
def _step(m: Moments, count: int, rate: float, renew: bool) -> None:
    if not _normalise(m.gradient, m.usual):
        return
    rate *= min(count / WARM_UP, 1)
    shares = max(1 - MOMENTUM, 1 / count), max(1 - MEMORY, 1 / count)
    for index in range(len(m.layers)):
        _step_layer(m, _layer(m, index), rate, shares)
        if renew:
            _renew(m, _layer(m, index))


@kernel
def _layer(m: Moments, index: int) -> _Layer:
    left = 0
    for line in m.layers[:index]:
        left += line[3] * line[3] + line[1] * line[1]
    writes = m.layers[index, 3]
    return writes, m.layers[index, 1], m.layers[index, 4], left, left + writes * writes


@kernel
def _step_layer(m: Moments, layer: _Layer, rate: float, shares: tuple[float, float]) -> None:
    """Take Adam's step in a layer's eigenbases, and update its covariances."""
    writes, reads, first, left, right = layer
    gradient, flipped, move = row(m.gradient, first), row(m.work, 1), row(m.work, 2)
    transpose(flipped, gradient, writes, reads)
    _rotate(m, layer, move, flipped)
    _adam(move, row(m.mean, first), row(m.square, first), reads * writes, shares)
    _rotate_back(m, layer, row(m.weights, first), move, (1.0, -rate))
    blend = 1 - shares[1], shares[1]
    gemm(row(m.covariance, left), gradient, flipped, (writes, reads, writes), blend, LOWER)
    gemm(row(m.covariance, right), flipped, gradient, (reads, writes, reads), blend, LOWER)


@kernel
def _rotate(m: Moments, layer: _Layer, out: Row, flipped: Row) -> None:
    """Write a transposed matrix in the eigenbases. This way the large basis is read in order."""
    writes, reads, _, left, right = layer
    half, anew = row(m.work, 0), (0.0, 1.0)
    gemm(half, row(m.basis, right), flipped, (reads, reads, writes), anew, PLAIN)
    gemm(out, half, row(m.turned, left), (reads, writes, writes), anew, PLAIN)


@kernel
def _rotate_back(
    m: Moments, layer: _Layer, out: Row, rotated: Row, shares: tuple[float, float]
) -> None:
    """Undo `_rotate` and the transposing, and blend the result into `out`."""
    writes, reads, _, left, right = layer
    half = row(m.work, 0)
    gemm(half, rotated, row(m.basis, left), (reads, writes, writes), (0.0, 1.0), PLAIN)
    gemm(out, half, row(m.basis, right), (writes, reads, reads), shares, TURNED)


@partial(kernel, _nrt=True)
def _renew(m: Moments, layer: _Layer) -> None:
    """Take a layer's eigenbases from its covariances, and carry its mean over to them."""
    writes, reads, first, left, right = layer
    mean, flipped, plain = row(m.mean, first), row(m.work, 1), row(m.work, 2)
    _rotate_back(m, layer, plain, mean, (0.0, 1.0))
    for start, side in ((left, writes), (right, reads)):
        vectors = np.linalg.eigh(m.covariance[start : start + side * side].reshape(side, side))[1]
        for i in range(side):
            for j in range(side):
                m.basis[start + i * side + j] = vectors[j, i]
    _turn_bases(m)
    transpose(flipped, plain, writes, reads)
    _rotate(m, layer, mean, flipped)


@entry
def _turn_bases(m: Moments) -> None:
    for index in range(len(m.layers)):
        writes, _, _, left, _ = _layer(m, index)
        transpose(row(m.turned, left), row(m.basis, left), writes, writes)


@partial(kernel, fastmath={"reassoc"})
def _normalise(gradient: Singles, usual: Singles) -> bool:
    """Scale the gradient to about 1, at most 2: one wild batch must not swamp the averages."""
    length = 0.0
    for i in range(len(gradient)):
        length += gradient[i] * gradient[i]
    length = np.sqrt(length)
    if not 1e-15 < length < 1e15:
        return False
    before = usual[0] if usual[0] else length
    usual[0] = before + 0.1 * (min(length, 2 * before) - before)
    factor = np.float32(1 / max(length / 2, before))
    for i in range(len(gradient)):
        gradient[i] *= factor
    return True


@kernel
def _adam(move: Row, mean: Row, square: Row, size: int, shares: tuple[float, float]) -> None:
    """Average the gradient in `move`. Leave there its mean over its root mean square, within ±1."""
    for i in range(size):
        mean[i] += np.float32(shares[0]) * (move[i] - mean[i])
        square[i] += np.float32(shares[1]) * (move[i] * move[i] - square[i])
        move[i] = mean[i] / (max(np.sqrt(square[i]), abs(mean[i])) + np.float32(1e-7))
