"""dhpctl's networks and their optimiser in JAX, in the two layouts that XLA runs fastest.

Slopes are written by hand. Automatic ones would repeat the critic's backward pass.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax, tree

FLAT = 4.97
MOMENTUM, MEMORY = 0.9, 0.99


def transposed(matrix: Array) -> Array:
    """Return a transposed copy. XLA would fold a plain transpose into a slower kind of product."""
    return lax.optimization_barrier(matrix.T)


class Looped:
    """Arrays are (row, lane), and steps are taken one by one. Best for small networks."""

    axis = 0

    def turn(self, matrix: Array) -> Array:
        """Return a matrix for `times`, or a (row, lane) array, as this layout holds it."""
        return matrix

    def times(self, matrix: Array, x: Array) -> Array:
        """Return M x in each lane."""
        return matrix @ x

    def outer(self, y: Array, x: Array) -> Array:
        """Return y xᵀ, summed over lanes."""
        return y @ x.T

    def each(self, function: Callable, steps: Any) -> Any:
        """Return a function's results for independent steps."""
        return lax.map(function, steps)

    def total(self, function: Callable, steps: Any, like: Any) -> Any:
        """Return the sum of a function's results for independent steps."""

        def add(sums: Any, step: Any) -> tuple[Any, None]:
            return tree.map(jnp.add, sums, function(step)), None

        return lax.scan(add, tree.map(jnp.zeros_like, like), steps)[0]


class Merged(Looped):
    """Arrays are (lane, row), and independent steps make one product. Best for large networks."""

    axis = 1

    def turn(self, matrix: Array) -> Array:
        return matrix.T

    def times(self, matrix: Array, x: Array) -> Array:
        return x @ matrix

    def outer(self, y: Array, x: Array) -> Array:
        return transposed(y) @ x

    def each(self, function: Callable, steps: Any) -> Any:
        results = function(tree.map(lambda x: lax.collapse(x, 0, 2), steps))
        return tree.map(lambda x: x.reshape(*tree.leaves(steps)[0].shape[:2], -1), results)

    def total(self, function: Callable, steps: Any, like: Any) -> Any:
        return function(tree.map(lambda x: lax.collapse(x, 0, 2), steps))


class Network(NamedTuple):
    """Weights, cut and turned for both passes. Each layer reads all that come before it."""

    biases: list[Array]
    ahead: list[Array]
    back: list[Array]


def network(layout: Looped, matrices: list[Array]) -> Network:
    """Return the network for each layer's (writes, 1 + reads) matrix."""
    ends = [1, *(matrix.shape[1] for matrix in matrices)]
    back = [
        jnp.concatenate([matrix[:, ends[i] : ends[i + 1]] for matrix in matrices[i:]]).T
        for i in range(len(matrices))
    ]
    biases, ahead = [each[:, :1] for each in matrices], [each[:, 1:] for each in matrices]
    return tree.map(layout.turn, Network(biases, ahead, back))


def _tanh(x: Array) -> Array:
    """Return the [7/6] Padé approximant, as dhpctl does."""
    x = jnp.clip(x, -FLAT, FLAT)
    s = x * x
    return x * (135135 + s * (17325 + s * (378 + s))) / (135135 + s * (62370 + s * (3150 + s * 28)))


def forward(layout: Looped, net: Network, inputs: Array) -> tuple[list[Array], Array]:
    """Return the inputs with the hidden layers, and the outputs."""
    units = [inputs]
    for bias, matrix in zip(net.biases, net.ahead, strict=True):
        sums = layout.times(matrix, jnp.concatenate(units, layout.axis)) + bias
        units.append(_tanh(sums))
    return units[:-1], sums


def backward(layout: Looped, net: Network, units: list[Array], slope: Array) -> list[Array]:
    """Return the slopes in the inputs and in each layer's sums. XLA drops any that go unused."""
    slopes = [slope]
    for index in reversed(range(len(units))):
        pull = layout.times(net.back[index], jnp.concatenate(slopes, layout.axis))
        slopes.insert(0, pull * (1 - units[index] ** 2) if index else pull)
    return slopes


def weight_gradient(layout: Looped, units: list[Array], slopes: list[Array]) -> list[Array]:
    """Return the gradient in each layer's matrix, from the slopes in its sums."""
    one = jnp.ones_like(lax.slice_in_dim(units[0], 0, 1, axis=layout.axis))
    reads = accumulate([one, *units], lambda *pair: jnp.concatenate(pair, layout.axis))
    return [layout.outer(y, x) for y, x in zip(slopes, list(reads)[1:], strict=True)]


def _eigenvectors(covariance: Array) -> Array:
    """Read the lower triangle only, which is all that dhpctl keeps."""
    return jnp.linalg.eigh(covariance, symmetrize_input=False)[1].T


class Layer(NamedTuple):
    """A layer's weights and SOAP's memory of it. Pairs are of its outputs, then its inputs."""

    weights: Array
    mean: Array  # in the eigenbases and transposed, as is the square
    square: Array
    covariances: tuple[Array, Array]
    bases: tuple[Array, Array]  # an eigenvector to a row

    def rotated(self, matrix: Array) -> Array:
        """Return a matrix in the eigenbases, transposed. XLA too is faster that way."""
        return self.bases[1] @ transposed(matrix) @ transposed(self.bases[0])

    def plain(self, matrix: Array) -> Array:
        """Undo `rotated`."""
        return transposed(matrix @ self.bases[0]) @ self.bases[1]

    def renewed(self) -> "Layer":
        """Return this with fresh eigenbases."""
        new = self._replace(bases=tuple(map(_eigenvectors, self.covariances)))
        return new._replace(mean=new.rotated(self.plain(self.mean)))


class Soap(NamedTuple):
    """A network's layers, and its gradient's usual length."""

    layers: list[Layer]
    usual: Array

    @property
    def matrices(self) -> list[Array]:
        """Each layer's weights."""
        return [layer.weights for layer in self.layers]

    def step(self, gradients: list[Array], count: Array, rate: float) -> "Soap":
        """Take Adam's step in each layer's eigenbasis."""
        length = jnp.sqrt(sum(jnp.sum(each * each) for each in gradients))
        factor = 1 / jnp.maximum(length / 2, self.usual)
        share, layers = jnp.maximum(1 - MEMORY, 1 / count), []
        for layer, raw in zip(self.layers, gradients, strict=True):
            gradient = factor * raw
            turned = layer.rotated(gradient)
            mean = layer.mean + (1 - MOMENTUM) * (turned - layer.mean)
            square = layer.square + share * (turned**2 - layer.square)
            move = mean / (jnp.maximum(jnp.sqrt(square), abs(mean)) + 1e-7)
            weights = layer.weights - rate * layer.plain(move)
            flipped = transposed(gradient)
            covariances = tree.map(
                lambda old, new: old + share * (new - old),
                layer.covariances,
                (gradient @ flipped, flipped @ gradient),
            )
            layers.append(Layer(weights, mean, square, covariances, layer.bases))
        return Soap(layers, self.usual + 0.1 * (jnp.minimum(length, 2 * self.usual) - self.usual))

    def renewed(self) -> "Soap":
        """Return this with fresh eigenbases."""
        return self._replace(layers=[layer.renewed() for layer in self.layers])
