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
from dhpctl.native.dense import gemm, spacious
from dhpctl.native.kernels import bind, entry, kernel
from dhpctl.native.packs import Row, row, skip
from dhpctl.native.pinning import pin
from dhpctl.native.rows import transpose

MOMENTUM = 0.9
MEMORY = 0.99
WARM_UP = 5
#: One gradient alone gives poor eigenbases.
FIRST_RENEWAL = 3


class Moments(NamedTuple):
    """A network's weights and gradient, and running averages of that gradient.

    `covariance` and `basis` hold two square matrices for each layer: of its outputs, then inputs.
    """

    layers: NDArray[np.int64]
    weights: Singles
    gradient: Singles
    mean: Singles
    square: Singles  # in the eigenbasis
    covariance: Singles  # only its lower triangle counts
    basis: Singles  # an eigenvector to a row
    turned: Singles  # and to a column
    usual: Singles  # the gradient's length
    work: Singles


class Optimiser:
    """Moves one network's weights against its gradient, which is the sum of those in `nets`."""

    def __init__(self, nets: Sequence[Network], gain: float) -> None:
        net, *others = nets
        self._gradient, self._others, self._gain = net.gradient, [x.gradient for x in others], gain
        sides = net.layers[:, [3, 1]].ravel()
        mean, square = spacious(2 * len(net.weights)).reshape(2, -1)
        squares = spacious(3 * int(sides @ sides)).reshape(3, -1)
        squares[1:] = np.hstack([np.eye(side).ravel() for side in sides.tolist()])
        usual = np.zeros(1, dtype=np.float32)
        work = spacious(4 * int(np.max(sides[::2] * sides[1::2])))
        averages = mean, square, squares[0], squares[1], squares[2], usual
        self._moments = pin(Moments(net.layers, net.weights, net.gradient, *averages, work))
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
    _blend(m.mean, m.gradient, max(1 - MOMENTUM, 1 / count))
    at = 0
    for index in range(len(m.layers)):
        _step_layer(m, index, at, rate * min(count / WARM_UP, 1), max(1 - MEMORY, 1 / count))
        for side in (m.layers[index, 3], m.layers[index, 1]):
            if renew:
                _renew(m, at, side)
            at += side * side
    if renew:
        _turn_bases(m)


@partial(kernel, _nrt=True)
def _renew(m: Moments, at: int, side: int) -> None:
    vectors = np.linalg.eigh(m.covariance[at : at + side * side].reshape(side, side))[1]
    for i in range(side):
        for j in range(side):
            m.basis[at + i * side + j] = vectors[j, i]


@kernel
def _step_layer(m: Moments, index: int, at: int, rate: float, share: float) -> None:
    """Take Adam's step in the eigenbases that start at `at`, and update their covariances."""
    reads, writes, first = m.layers[index, 1], m.layers[index, 3], m.layers[index, 4]
    size, then, anew = reads * writes, at + writes * writes, (0.0, 1.0)
    gradient, half, move = row(m.gradient, first), row(m.work, 0), row(m.work, 2 * size)
    on_left, on_right = (writes, writes, reads), (writes, reads, reads)
    gemm(half, row(m.basis, at), row(m.mean, first), on_left, anew, False)
    gemm(skip(half, size), row(m.basis, at), gradient, on_left, anew, False)
    gemm(move, half, row(m.turned, then), (2 * writes, reads, reads), anew, False)
    _adam(move, skip(move, size), row(m.square, first), size, share)
    gemm(half, row(m.turned, at), move, on_left, anew, False)
    gemm(row(m.weights, first), half, row(m.basis, then), on_right, (1.0, -rate), False)
    transpose(half, gradient, writes, reads)
    gemm(row(m.covariance, at), gradient, half, (writes, reads, writes), (1 - share, share), True)
    gemm(row(m.covariance, then), half, gradient, (reads, writes, reads), (1 - share, share), True)


@entry
def _turn_bases(m: Moments) -> None:
    at = 0
    for index in range(len(m.layers)):
        for side in (m.layers[index, 3], m.layers[index, 1]):
            transpose(row(m.turned, at), row(m.basis, at), side, side)
            at += side * side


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
def _adam(move: Row, gradient: Row, square: Row, size: int, share: float) -> None:
    """Divide the mean gradient in `move` by its root mean square, to a size of at most 1."""
    for i in range(size):
        square[i] += np.float32(share) * (gradient[i] * gradient[i] - square[i])
        move[i] /= max(np.sqrt(square[i]), abs(move[i])) + np.float32(1e-7)


@kernel
def _blend(mean: Singles, new: Singles, share: float) -> None:
    for i in range(len(mean)):
        mean[i] += np.float32(share) * (new[i] - mean[i])
