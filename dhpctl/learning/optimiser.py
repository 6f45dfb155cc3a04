"""SOAP: Adam, run in the eigenbasis of each layer's gradient covariances (Vyas et al., 2024).

On networks this small the rotations cost little beside a batch, and they save most of the updates.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dhpctl.arrays import Singles
from dhpctl.learning.network import Network
from dhpctl.native.kernels import bind, entry, kernel
from dhpctl.native.pinning import pin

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
    covariance: Singles
    basis: Singles  # an eigenvector to a row
    usual: Singles  # the gradient's length


class Optimiser:
    """Moves one network's weights against its gradient."""

    def __init__(self, net: Network) -> None:
        sides = net.layers[:, [3, 1]].ravel()
        mean, square = np.zeros((2, len(net.weights)), dtype=np.float32)
        squares = np.zeros((2, np.sum(sides**2)), dtype=np.float32)
        squares[1] = np.hstack([np.eye(side).ravel() for side in sides.tolist()])
        usual = np.zeros(1, dtype=np.float32)
        self._moments = pin(
            Moments(
                net.layers, net.weights, net.gradient, mean, square, squares[0], squares[1], usual
            )
        )
        self._step = bind(_step, self._moments, 0, 0.0, True)
        self.count, self._due = 0, FIRST_RENEWAL
        #: With `count`, all that the optimiser remembers.
        self.lasting = {"mean": mean, "square": square, "squares": squares, "usual": usual}

    def go_on_from(self, count: int) -> None:
        """Count as if this many steps had been taken."""
        self.count, self._due = count, FIRST_RENEWAL
        while self._due <= count:
            self._due += min(5 + self._due, 50)

    def step(self, rate: float) -> None:
        """Take one step, and now and then renew the eigenbases."""
        self.count += 1
        if renew := self.count >= self._due:
            self._due += min(5 + self.count, 50)
        self._step(self._moments, self.count, rate * min(self.count / WARM_UP, 1), renew)


@partial(entry, _nrt=True, nogil=True)
def _step(m: Moments, count: int, rate: float, renew: bool) -> None:
    if not _normalise(m.gradient, m.usual):
        return
    _blend(m.mean, m.gradient, max(1 - MOMENTUM, 1 / count))
    share, at = max(1 - MEMORY, 1 / count), 0
    for index in range(len(m.layers)):
        reads, writes, first = m.layers[index, 1], m.layers[index, 3], m.layers[index, 4]
        last, middle = first + reads * writes, at + writes * writes
        end = middle + reads * reads
        gradient = m.gradient[first:last].reshape(writes, reads)
        left = m.basis[at:middle].reshape(writes, writes)
        right = m.basis[middle:end].reshape(reads, reads)
        move = left @ m.mean[first:last].reshape(writes, reads) @ right.T
        _adam(
            move.reshape(-1), (left @ gradient @ right.T).reshape(-1), m.square[first:last], share
        )
        _subtract(m.weights[first:last], (left.T @ move @ right).reshape(-1), rate)
        _blend(m.covariance[at:middle], (gradient @ gradient.T).reshape(-1), share)
        _blend(m.covariance[middle:end], (gradient.T @ gradient).reshape(-1), share)
        if renew:
            _renew(left, m.covariance[at:middle].reshape(writes, writes))
            _renew(right, m.covariance[middle:end].reshape(reads, reads))
        at = end


@partial(kernel, _nrt=True)
def _renew(basis: Singles, covariance: Singles) -> None:
    vectors = np.linalg.eigh(covariance)[1]
    for i in range(len(basis)):
        for j in range(len(basis)):
            basis[i, j] = vectors[j, i]


@partial(kernel, fastmath={"reassoc"})
def _normalise(gradient: Singles, usual: Singles) -> bool:
    """Scale the gradient to about 1, at most 2: one wild batch must not swamp the averages."""
    length = 0.0
    for value in gradient:
        length += value * value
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
def _adam(move: Singles, gradient: Singles, square: Singles, share: float) -> None:
    """Divide the mean gradient in `move` by its root mean square, to a size of at most 1."""
    for i in range(len(move)):
        square[i] += np.float32(share) * (gradient[i] * gradient[i] - square[i])
        move[i] /= max(np.sqrt(square[i]), abs(move[i])) + np.float32(1e-7)


@kernel
def _blend(mean: Singles, new: Singles, share: float) -> None:
    for i in range(len(mean)):
        mean[i] += np.float32(share) * (new[i] - mean[i])


@kernel
def _subtract(weights: Singles, change: Singles, rate: float) -> None:
    for i in range(len(weights)):
        weights[i] -= np.float32(rate) * change[i]
