"""The vector kernels against NumPy, at sizes that leave every kind of remainder."""

from itertools import chain

import numba
import numpy as np
import pytest

from dhpctl.learning import optimiser
from dhpctl.learning.network import add_gradient, backward, forward, layout, matrices, network
from dhpctl.native.dense import LOWER, PLAIN, TURNED, gemm, spacious
from dhpctl.native.packs import lanes, row
from dhpctl.native.pinning import pin

STEPS = 3


@numba.njit(_nrt=False)
def ahead(net):
    for t in range(STEPS):
        forward(net, t)


@numba.njit(_nrt=False)
def back(net, gradient):
    for t in range(STEPS):
        backward(net, t, row(net.slopes, t), 1)
    add_gradient(row(gradient, 0), net, STEPS, 0, 1)


@numba.njit(_nrt=False)
def multiply(out, a, b, form):
    gemm(row(out, 0), row(a, 0), row(b, 0), (len(out), len(b), b.shape[1]), (0.5, -2.0), form)


def random_network(rng, width):
    sizes = rng.integers(1, 42, rng.integers(2, 5)).tolist()
    net = network(layout(sizes, shortcuts=True), STEPS + 1, width)
    net.weights[:] = rng.normal(0, 0.2, len(net.weights))
    return net


@pytest.mark.parametrize("width", [1, 16, 32])
def test_a_network_forwards_and_backwards(width):
    rng = np.random.default_rng(width)
    for _ in range(60):
        net = random_network(rng, width)
        units, slopes = lanes(net.units)[:STEPS], lanes(net.slopes)[:STEPS]
        units[:, 1:], slopes[:] = rng.normal(size=units[:, 1:].shape), rng.normal(size=slopes.shape)
        wanted = units.astype(float)
        layers = list(zip(net.layers[:, 2], matrices(net.layers, net.weights), strict=True))
        for first, matrix in layers:
            sums = matrix @ wanted[:, :first]
            wanted[:, first : first + len(matrix)] = sums if first == net.output else np.tanh(sums)
        ahead(pin(net))
        np.testing.assert_allclose(units, wanted, atol=1e-3)
        if width == 1:
            continue
        wanted, gradients = slopes.astype(float), []
        wanted[:, : net.output] = 0
        for first, matrix in reversed(layers):
            own = slice(first, first + len(matrix))
            wanted[:, own] *= 1 if first == net.output else 1 - units[:, own] ** 2
            wanted[:, :first] += matrix.T @ wanted[:, own]
            gradients.insert(0, np.einsum("tjl,til->ji", wanted[:, own], units[:, :first]).ravel())
        gradient = np.ones_like(net.weights)
        back(pin(net), gradient)
        np.testing.assert_allclose(slopes[:, 1:], wanted[:, 1:], atol=1e-4)
        np.testing.assert_allclose(gradient, 1 + np.hstack(gradients), atol=1e-3)


@pytest.mark.parametrize("form", [PLAIN, TURNED, LOWER])
def test_a_product_writes_its_matrix_and_nothing_else(form):
    rng = np.random.default_rng(0)
    for rows, depth, columns in rng.integers(1, 80, (200, 3)):
        columns = rows if form == LOWER else columns
        a, b, around = (
            rng.normal(size=shape).astype(np.float32)
            for shape in ((rows, depth), (depth, columns), (rows + 40, columns))
        )
        wanted = around.astype(float)
        wanted[20:-20] = 0.5 * wanted[20:-20] - 2 * a @ b
        roomy = spacious(b.size).reshape(b.shape)
        roomy[:] = b
        multiply(around[20:-20], a.T.copy() if form == TURNED else a, roomy, form)
        if form == LOWER:
            for each in (around, wanted):
                each[20:-20] = np.tril(each[20:-20])
        np.testing.assert_allclose(around, wanted, atol=1e-3)


def pairs(flat, layers):
    """Cut the optimiser's square matrices into a pair for each layer."""
    sides = layers[:, [3, 1]].ravel()
    parts = np.split(flat.astype(float), np.cumsum(sides**2)[:-1])
    squares = [each.reshape(side, side) for each, side in zip(parts, sides, strict=True)]
    return list(zip(squares[::2], squares[1::2], strict=True))


def test_the_optimiser_takes_adams_steps_in_eigenbases_that_it_renews():
    rng = np.random.default_rng(0)
    for _ in range(10):
        net = random_network(rng, 1)
        parts = spacious(2 * len(net.weights)).reshape(2, -1)
        soap = optimiser.Optimiser(net, list(parts), 0.02)
        means = [np.zeros(each.shape) for each in matrices(net.layers, net.weights)]
        squares = [each.copy() for each in means]
        covariances = pairs(soap.lasting["squares"][0], net.layers)
        for count in range(1, 120):
            before = matrices(net.layers, net.weights.astype(float))
            bases = pairs(soap.lasting["squares"][1], net.layers)
            parts[:] = rng.normal(size=parts.shape)
            gradient = parts.sum(axis=0, dtype=float)
            length = np.linalg.norm(gradient)
            gradient /= max(length / 2, soap.lasting["usual"][0] or length)
            soap.step(0.5)
            share, found = max(0.01, 1 / count), matrices(net.layers, net.weights)
            for k, new in enumerate(matrices(net.layers, gradient)):
                left, right = bases[k]
                means[k] += max(0.1, 1 / count) * (new - means[k])
                squares[k] += share * ((left @ new @ right.T) ** 2 - squares[k])
                move = left @ means[k] @ right.T
                move /= np.maximum(np.sqrt(squares[k]), abs(move)) + 1e-7
                wanted = before[k] - 0.01 * min(count / 5, 1) * left.T @ move @ right
                np.testing.assert_allclose(found[k], wanted, atol=1e-5)
                for each, product in zip(covariances[k], (new @ new.T, new.T @ new), strict=True):
                    each += share * (product - each)
            if count == 109:  # a renewal
                own = (chain(*pairs(each, net.layers)) for each in soap.lasting["squares"])
                for wanted, kept, basis in zip(chain(*covariances), *own, strict=True):
                    np.testing.assert_allclose(np.tril(kept), np.tril(wanted), atol=1e-6)
                    sizes = np.diag(np.linalg.eigvalsh(wanted))
                    np.testing.assert_allclose(basis @ wanted @ basis.T, sizes, atol=1e-6)
