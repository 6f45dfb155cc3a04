"""Linear algebra as statements, since neither C nor ONNX has any."""

import numpy as np

from dhpctl.export.script import Value
from dhpctl.learning.riccati import DOUBLINGS

#: Sign iterations that tell apart eigenvalues down to 1e-14 of the largest.
SIGN_STEPS = 85


def solve(A: Value, B: Value) -> Value:
    """Return X with the least ‖A X − B‖, by modified Gram-Schmidt. A has full column rank."""
    s, count = A.script, A.columns + B.columns
    # Each line is a column of [A B], and then how much of each of A's columns it holds.
    lines = s.variable(s.beside(s.below(A.T, B.T), np.eye(count, A.columns)))
    own = np.arange(lines.columns) < A.rows
    with s.repeat(A.columns) as (index, _):
        line = lines.row(index)
        overlap = lines @ (line * own).T
        later = index < np.arange(count)[:, None]
        lines.set(lines - later * overlap / overlap.row(index) * line)
    return -lines[A.columns :, A.rows :].T


def power(A: Value, exponent: int) -> Value:
    """Return a matrix to a power of at least 1."""
    if exponent == 1:
        return A
    even = power(A @ A, exponent // 2)
    return even @ A if exponent % 2 else even


def convex(H: Value) -> Value:
    """Return the symmetric part of H without its negative eigenvalues, by its matrix sign."""
    H = (H + H.T) / 2
    sign = H.script.variable(H / abs(H).sums().max().at_least(1e-30))
    with H.script.repeat(SIGN_STEPS):
        step = 1.5 * sign - 0.5 * (sign @ sign @ sign)
        sign.set((step + step.T) / 2)
    return (H + H @ sign) / 2


def riccati(A: Value, B: Value, H: Value, discount: float) -> tuple[Value, Value]:
    """Return K and P as `learning.riccati.design` does."""
    s, n, loss = A.script, A.rows, 1 - discount**0.5
    A, B = A - loss * A, B - loss * B  # onnxruntime drops a factor that is 1 in single precision
    Q, N, R = H[:n, :n], H[n:, :n], H[n:, n:]
    cross = solve(R, N)
    F, G, P = map(s.variable, (A - B @ cross, B @ solve(R, B.T), Q - N.T @ cross))
    with s.repeat(DOUBLINGS) as (_, going):
        solved = solve(np.eye(n) + G @ P, s.beside(F, G))
        change = F.T @ P @ solved[:, :n]
        G.set(G + F @ solved[:, n:] @ F.T)
        F.set(F @ solved[:, :n])
        held = (abs(F) < 1e15).all()
        P.set(held.where(P + change, np.nan))
        going.set(held & (abs(change).max() > 1e-12 * abs(P).max()))
    P = (P + P.T) / 2
    return -solve(R + B.T @ P @ B, N + B.T @ P @ A), P


def total_cost(A: Value, B: Value, H: Value, K: Value, discount: float) -> Value:
    """Return the trace of `learning.riccati.cost_of`."""
    s = A.script
    both = s.below(np.eye(A.rows), K)
    F, P = s.variable((A + B @ K) * discount**0.5), s.variable(both.T @ H @ both)
    with s.repeat(DOUBLINGS) as (_, going):
        P.set(P + F.T @ P @ F)
        F.set(F @ F)
        going.set((abs(F) > 1e-8).max())
    trace = P.rearranged(np.diag).sums()
    return trace.finite().where(trace, np.nan)
