"""Weighted ridge regression, folds, and the comparison of two models."""

import numpy as np

from dhpctl.arrays import Array, Flags, Indices

#: An error of this many standard deviations halves a row's weight.
OUTLIER = 3.0


def ridge(features: Array, changes: Array, weights: Array) -> Array:
    """Return the coefficients, with the intercept in the last row.

    Each output is shrunk by its own noise, under the prior that no feature explains more than a
    few times that output's size.
    """
    share = weights / weights.sum()
    middle, mean = share @ features, share @ changes
    x, y = features - middle, changes - mean
    size = np.sqrt(share @ x**2) + 1e-6
    x = x / size
    weighted = x.T * share
    spectrum, axes = np.linalg.eigh(weighted @ x)
    along, variance = axes.T @ (weighted @ y), share @ y**2 + 1e-30
    spectrum, count = np.maximum(spectrum, 0)[:, None], 1 / (share @ share)
    unexplained = np.maximum(1 - (along**2 / (spectrum + 1e-9)).sum(axis=0) / variance, 0)
    shrink = unexplained / (9 * max(count - x.shape[1], 1)) + 1e-9
    slopes = axes @ (along / (spectrum + shrink)) / size[:, None]
    return np.vstack([slopes, mean - middle @ slopes])


def predicted(features: Array, coefficients: Array) -> Array:
    """Apply what `ridge` returned."""
    return np.asarray(features @ coefficients[:-1] + coefficients[-1])


def folds(count: int, window: int, parts: int) -> Flags:
    """Return a row of flags for each fold. Neighbours are alike, so they are held out together."""
    block = min(max(count // 48, 2 * window - 1), count // parts)
    return np.asarray(np.arange(count) // block % parts == np.arange(parts)[:, None])


def averaged(values: Array, spans: Indices) -> Array:
    """Return each row's mean with those before it, `spans` rows in all."""
    if spans.max() == 1:
        return values
    sums, ends = np.cumsum(np.vstack([0 * values[0], values]), axis=0), np.arange(len(spans)) + 1
    return np.asarray((sums[ends] - sums[ends - spans]) / spans[:, None])


def spread(values: Array) -> Array:
    """Return each column's standard deviation about 0, unmoved by a fifth of wild rows."""
    return np.asarray(np.quantile(np.abs(values), 0.8, axis=0) / 1.28)


def trust(errors: Array, floor: Array) -> Array:
    """Return a weight for each row that falls as its errors stand out: an end stop, or a knock."""
    size = np.mean((errors / np.hypot(spread(errors), floor)) ** 2, axis=1)
    return np.asarray(1 / (1 + size / OUTLIER**2) ** 2)


def advantage(errors: Array, others: Array, floor: Array) -> float:
    """Return about the share of error that one model saves over another, less two standard errors.

    Both are by row and observation, and NaN where a model says nothing. Errors under `floor`
    count as none, and large ones count by their logarithm, so no few rows decide.
    """
    known = np.isfinite(errors) & np.isfinite(others)
    columns = known.any(axis=0)
    rows = known[:, columns].all(axis=1) & columns.any()
    if rows.sum() < 4:
        return -np.inf
    both = np.array([errors, others])[:, rows][:, :, columns]
    unit = np.hypot(np.minimum(*map(spread, both)), floor[columns])
    mine, theirs = np.log1p((both / (2 * unit)) ** 2).mean(axis=2)
    saved = 3 * (theirs - mine)
    return float(saved.mean() - 2 * saved.std() / np.sqrt(len(saved)))
