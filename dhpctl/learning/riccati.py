"""Linear-quadratic designs, many at once."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array
from dhpctl.native.kernels import bind, entry, kernel
from dhpctl.native.packs import row
from dhpctl.native.rows import add_row, transpose

DOUBLINGS = 40


class Linear(NamedTuple):
    """The plant x' = A x + B u with the cost per step [x; u]ᵀ H [x; u].

    Leading axes, if any, stack separate problems.
    """

    A: Array
    B: Array
    H: Array


def design(linear: Linear, discount: float) -> tuple[Array, Array]:
    """Return the optimal gain K, with u = K x, and the optimal cost matrix P.

    The structure-preserving doubling algorithm covers 2ᵏ steps in k iterations. Unlike a Schur
    method it copes with modes on the unit circle. Where no gain has a finite cost, K and P are NaN.
    """
    A, B, H = linear.A * discount**0.5, linear.B * discount**0.5, linear.H
    n = A.shape[-1]
    Q, N, R = H[..., :n, :n], H[..., n:, :n], H[..., n:, n:]
    cross = np.linalg.solve(R, N)
    P = _doubled(A - B @ cross, B @ np.linalg.solve(R, B.mT), Q - N.mT @ cross, most=1e15)
    lost = np.isnan(P[..., :1, :1])
    P = np.where(lost, 0, P + P.mT) / 2
    K = -np.linalg.solve(R + B.mT @ P @ B, N + B.mT @ P @ A)
    return np.where(lost, np.nan, K), np.where(lost, np.nan, P)


def closed_loop(linear: Linear, K: Array) -> tuple[Array, Array]:
    """Return the transition matrix and the matrix of the cost per step, under u = K x."""
    identity = np.broadcast_to(np.eye(K.shape[-1]), (*K.shape[:-2], K.shape[-1], K.shape[-1]))
    both = np.concatenate([identity, K], axis=-2)
    return linear.A + linear.B @ K, both.mT @ linear.H @ both


def cost_of(linear: Linear, K: Array, discount: float) -> Array:
    """Return P such that xᵀ P x is the cost of u = K x from x. It is NaN if that is endless."""
    F, P = closed_loop(linear, K)
    return _doubled(F * discount**0.5, np.zeros(F.shape[-2:]), P, most=1e150)


def _doubled(F: Array, G: Array, P: Array, most: float) -> Array:
    """Return the limit of P, or NaN where F grows beyond `most`."""
    shape = np.broadcast_shapes(F.shape, G.shape, P.shape)
    stack = np.empty((*shape[:-2], 7, *shape[-2:]))
    stack[..., 0, :, :], stack[..., 1, :, :], stack[..., 2, :, :] = F, G, P
    flat = stack.reshape(-1, 7, *shape[-2:])
    bind(_double_each, flat, most)(flat, most)
    return stack[..., 2, :, :].copy()


@partial(entry, nogil=True)
def _double_each(stack: Array, most: float) -> None:
    """With X = (I + G P)⁻¹, repeat P += Fᵀ P X F, G += F X G Fᵀ and F = F X F."""
    for each in stack:
        F, G, P, W, XF, XG, work = each[0], each[1], each[2], each[3], each[4], each[5], each[6]
        steered = _size(G) > 0
        for _ in range(DOUBLINGS):
            _set(XF, F, 1.0)
            if steered:
                _set(XG, G, 1.0)
                _product(W, G, P)
                _eliminate(W, XF, XG)
                _product(work, F, XG)
                transpose(row(XG, 0), row(F, 0), len(F), len(F))
                _product(W, work, XG)
                _add(G, W)
            _product(work, P, XF)
            transpose(row(XG, 0), row(F, 0), len(F), len(F))
            _product(W, XG, work)
            _add(P, W)
            _product(work, F, XF)
            _set(F, work, 1.0)
            if not (_size(F) < most and _size(P) < np.inf):
                _set(P, P, np.nan)
                break
            if _size(W) <= 1e-12 * _size(P):
                break


@kernel
def _set(out: Array, source: Array, factor: float) -> None:
    for i in range(out.size):
        row(out, 0)[i] = factor * row(source, 0)[i]


@kernel
def _add(out: Array, source: Array) -> None:
    add_row(out, 0, 1.0, source, 0, out.size)


@kernel
def _product(out: Array, left: Array, right: Array) -> None:
    for i in range(len(out)):
        for j in range(len(out)):
            row(out, i)[j] = 0
        for k in range(len(out)):
            add_row(out, i, row(left, i)[k], right, k, len(out))


@kernel
def _eliminate(W: Array, first: Array, second: Array) -> None:
    """Multiply two matrices by (I + W)⁻¹, by Gauss and Jordan's method with row pivots."""
    n = len(W)
    for i in range(n):
        row(W, i)[i] += 1
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            best = i if abs(row(W, i)[k]) > abs(row(W, best)[k]) else best
        pivot = row(W, best)[k]
        for matrix in (W, first, second):
            top, other = row(matrix, k), row(matrix, best)
            for j in range(n):
                other[j], top[j] = top[j], other[j] / pivot
        for i in range(n):
            factor = -row(W, i)[k] * (i != k)
            for matrix in (W, first, second):
                add_row(matrix, i, factor, matrix, k, n)


@kernel
def _size(matrix: Array) -> float:
    """Return the largest entry's size, or infinity if one is NaN."""
    size = 0.0
    for i in range(matrix.size):
        value = abs(row(matrix, 0)[i])
        size = max(size, value) if value < np.inf else np.inf
    return size
