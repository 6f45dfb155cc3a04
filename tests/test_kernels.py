"""The vector kernels against NumPy, at sizes that leave every kind of remainder."""

import numba
import numpy as np
import pytest

from dhpctl.learning import optimiser
from dhpctl.learning.network import backward, forward, layout, matrices, network, weight_gradient
from dhpctl.native.dense import gemm, spacious
from dhpctl.native.packs import lanes, row
from dhpctl.native.pinning import pin

STEPS = 3


@numba.njit(_nrt=False)
def ahead(net):
    for t in range(STEPS):
        forward(net, t)


@numba.njit(_nrt=False)
def back(net):
    for t in range(STEPS):
        backward(net, t, row(net.slopes, t), 1)
    weight_gradient(net, STEPS, 1)


@numba.njit(_nrt=False)
def multiply(out, a, b, lower):
    gemm(row(out, 0), row(a, 0), row(b, 0), (len(a), len(b), b.shape[1]), (0.5, -2.0), lower)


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
        back(pin(net))
        np.testing.assert_allclose(slopes[:, 1:], wanted[:, 1:], atol=1e-4)
        np.testing.assert_allclose(net.gradient, np.hstack(gradients), atol=1e-3)


@pytest.mark.parametrize("lower", [False, True])
def test_a_product_writes_its_matrix_and_nothing_else(lower):
    rng = np.random.default_rng(0)
    for rows, depth, columns in rng.integers(1, 80, (200, 3)):
        columns = rows if lower else columns
        a, b, around = (
            rng.normal(size=shape).astype(np.float32)
            for shape in ((rows, depth), (depth, columns), (rows + 40, columns))
        )
        wanted = around.astype(float)
        wanted[20:-20] = 0.5 * wanted[20:-20] - 2 * a @ b
        roomy = spacious(b.size).reshape(b.shape)
        roomy[:] = b
        multiply(around[20:-20], a, roomy, lower)
        if lower:
            for each in (around, wanted):
                each[20:-20] = np.tril(each[20:-20])
        np.testing.assert_allclose(around, wanted, atol=1e-3)


def test_the_optimiser_takes_adams_step_in_the_eigenbases():
    rng = np.random.default_rng(0)
    for _ in range(10):
        net = random_network(rng, 1)
        other = network(net.layers, 1, 1, net.weights)
        soap = optimiser.Optimiser([net, other], 0.02)
        for _ in range(120):
            before = {name: each.astype(float) for name, each in soap.lasting.items()}
            weights = net.weights.astype(float)
            net.gradient[:], other.gradient[:] = parts = rng.normal(size=(2, len(weights)))
            soap.step(0.5)
        gradient = parts.sum(axis=0) / before["usual"]
        mean = 0.9 * before["mean"] + 0.1 * gradient
        flat, at = (weights, gradient, mean, before["square"], net.weights), 0
        for old, new, mean, square, found in zip(
            *(matrices(net.layers, each) for each in flat), strict=True
        ):
            bases = []
            for product in (new @ new.T, new.T @ new):
                own, at = slice(at, at + product.size), at + product.size
                covariance, basis = before["squares"][:, own].reshape(2, *product.shape)
                kept = soap.lasting["squares"][0, own].reshape(product.shape)
                assert np.tril(kept) == pytest.approx(
                    np.tril(0.99 * covariance + 0.01 * product), abs=1e-6
                )
                bases.append(basis)
            left, right = bases
            move = left @ mean @ right.T
            square = 0.99 * square + 0.01 * (left @ new @ right.T) ** 2
            move /= np.maximum(np.sqrt(square), abs(move)) + 1e-7
            assert found == pytest.approx(old - 0.01 * left.T @ move @ right, abs=1e-5)
