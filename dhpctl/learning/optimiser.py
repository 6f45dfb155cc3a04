"""SOAP: Adam, run in the eigenbasis of each layer's gradient covariances (Vyas et al., 2024).

On networks this small the rotations cost little beside a batch, and they save most of the updates.
"""

import numpy as np
from numpy.typing import NDArray

from dhpctl.arrays import Singles
from dhpctl.native.kernels import entry
from functools import partial
import os

MOMENTUM = float(os.environ.get("B1", 0.9))
MEMORY = float(os.environ.get("B2", 0.99))


class Optimiser:
    """The moments of one network's gradient."""

    def __init__(self, layers: NDArray[np.int64], weights: Singles) -> None:
        self.layers, self.weights, self.count = layers, weights, 0
        self.moments = np.zeros((2, len(weights)), dtype=np.float32)
        sides = layers[:, [3, 1]].ravel()
        self._ends = np.cumsum(sides**2)
        self.squares = np.zeros((2, self._ends[-1]), dtype=np.float32)  # covariances, eigenvectors
        self._squares = [
            self.squares[:, end - side * side : end].reshape(2, side, side)
            for side, end in zip(sides, self._ends, strict=True)
        ]
        for _, basis in self._squares:
            np.fill_diagonal(basis, 1)
        self._due = 1
        self.size = 0.0

    def step(self, gradient: Singles, rate: float) -> None:
        """Move the weights against `gradient`."""
        self.count += 1
        self.size = _step(self.layers, self.weights, gradient, self.moments, self.squares, self.count, rate, self.size, MOMENTUM, MEMORY)
        if self.count >= self._due:
            self._due += min(4 + self.count // 2, 50)
            for covariance, basis in self._squares:
                turned = np.linalg.eigh(covariance)[1].T
                basis[:] = turned
            if self.count == 1:
                pass


@partial(entry, _nrt=True)
def _step(layers, weights, gradient, moments, squares, count, rate, usual, b1, b2):
    size = 0.0
    for value in gradient:
        size += value * value
    size = size**0.5
    if not 0 < size < 1e30:
        return usual
    if count == 1 or usual == 0:
        usual = size
    # One wild batch must not swamp the moments.
    shrink = np.float32(1 / max(size / 2, usual))
    usual += 0.1 * (min(size, 2 * usual) - usual)
    fast, slow = np.float32(max(1 - b1, 1 / count)), np.float32(max(1 - b2, 1 / count))
    step = np.float32(rate * min(count / 5, 1.0))
    at = 0
    for index in range(len(layers)):
        reads, writes, first = layers[index, 1], layers[index, 3], layers[index, 4]
        last, middle = first + reads * writes, at + writes * writes
        end = middle + reads * reads
        G, W = gradient[first:last], weights[first:last]
        mean, square = moments[0, first:last], moments[1, first:last]
        for i in range(len(G)):
            G[i] *= shrink
            mean[i] += fast * (G[i] - mean[i])
        matrix = G.reshape(writes, reads)
        left, right = squares[1, at:middle].reshape(writes, writes), squares[1, middle:end].reshape(reads, reads)
        turned = (left @ matrix @ right.T).reshape(-1)
        move = left @ mean.reshape(writes, reads) @ right.T
        flat = move.reshape(-1)
        for i in range(len(G)):
            square[i] += slow * (turned[i] * turned[i] - square[i])
            flat[i] /= max(np.sqrt(square[i]), abs(flat[i])) + np.float32(1e-7)
        change = (left.T @ move @ right).reshape(-1)
        for i in range(len(G)):
            W[i] -= step * change[i]
        _blend(squares[0, at:middle], (matrix @ matrix.T).reshape(-1), slow)
        _blend(squares[0, middle:end], (matrix.T @ matrix).reshape(-1), slow)
        at = end
    return usual

from dhpctl.native.kernels import kernel

@kernel
def _blend(mean, new, share):
    for i in range(len(mean)):
        mean[i] += share * (new[i] - mean[i])
