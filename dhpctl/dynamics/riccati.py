"""Linear-quadratic designs, many at once."""

from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array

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
    method it solves a whole stack in one pass, and copes with modes on the unit circle. Where
    no gain has a finite cost, K and P are NaN.
    """
    A, B, H = linear.A * discount**0.5, linear.B * discount**0.5, linear.H
    n = A.shape[-1]
    Q, N, R = H[..., :n, :n], H[..., n:, :n], H[..., n:, n:]
    cross = np.linalg.solve(R, N)
    F, G, P = np.broadcast_arrays(A - B @ cross, B @ np.linalg.solve(R, B.mT), Q - N.mT @ cross)
    lost = np.zeros((*P.shape[:-2], 1, 1), dtype=bool)
    for _ in range(DOUBLINGS):
        solved = np.linalg.solve(np.eye(n) + G @ P, np.concatenate([F, G], axis=-1))
        change = F.mT @ P @ solved[..., :n]
        F, G, P = F @ solved[..., :n], G + F @ solved[..., n:] @ F.mT, P + change
        lost = lost | ~(_size(F) < 1e15)
        F, G, P = np.where(lost, 0, F), np.where(lost, 0, G), np.where(lost, 0, P)
        if (_size(change) <= 1e-12 * _size(P)).all():
            break
    P = (P + P.mT) / 2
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
    F = F * discount**0.5
    with np.errstate(all="ignore"):
        for _ in range(DOUBLINGS):
            P, F = P + F.mT @ P @ F, F @ F
            if not (_size(F) > 1e-8).any():
                break
    return np.where(np.isfinite(P), P, np.nan)


def _size(matrices: Array) -> Array:
    return np.asarray(np.abs(matrices).max(axis=(-2, -1), keepdims=True))
