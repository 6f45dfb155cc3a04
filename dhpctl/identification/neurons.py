"""A layer of tanh units beside a linear model, fitted to what that leaves unexplained.

For given units the outputs' weights are a linear solve, so Levenberg-Marquardt moves only the
units (variable projection: Golub and Pereyra, 1973). Weight decay keeps them as gentle as the
samples allow.
"""

from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array

UNITS = 16
STEPS = 10
#: A row with this many times the error that nine in ten stay under has its weight halved.
WILD = 2.0
#: The units are moved to suit about this many rows times features, however many there are.
EFFORT = 12_000


class _Solved(NamedTuple):
    units: Array
    slopes: Array  # of each unit's output, weighted
    columns: Array
    gram: Array
    outputs: Array
    errors: Array
    loss: float


def outputs_of(features: Array, hidden: Array, neural: Array) -> Array:
    """Return what a layer, as `Layer.weights` gives it, predicts."""
    inputs = np.column_stack([features, np.ones(len(features))])
    return np.asarray(np.hstack([inputs, np.tanh(inputs @ hidden)]) @ neural)


class Layer:
    """Units that are trained under ever less decay, each time from where they were.

    Each output counts by its own size, or by `floor` if that is more.
    """

    def __init__(self, features: Array, wanted: Array, weights: Array, floor: Array) -> None:
        share = weights / weights.sum()
        self._middle = share @ features
        self._size = np.sqrt(share @ (features - self._middle) ** 2) + 1e-3
        self._inputs = np.column_stack(
            [(features - self._middle) / self._size, np.ones(len(share))]
        )
        self._unit = np.hypot(np.sqrt(share @ wanted**2), floor)
        self._share, self._root, self._wanted = share, np.sqrt(share)[:, None], wanted / self._unit
        width = self._inputs.shape[1]
        self._units = np.random.default_rng(0).normal(0, 0.5 / np.sqrt(width), (width, UNITS))
        self._units[-1] = np.linspace(-1, 1, UNITS)
        self._decay = 1.0

    def train(self, decay: float) -> None:
        """Lower the weighted squared error, plus `decay` times the squares of the weights."""
        self._decay, damping, width = decay, 100 * decay, self._inputs.shape[1]
        rows = slice(None, None, -(-self._inputs.size // max(EFFORT, 300 * width)))
        decayed = decay * np.repeat(np.arange(width) < width - 1, UNITS)
        inputs, now = self._inputs[rows], self._solve(self._units, rows)
        for _ in range(STEPS):
            out = now.outputs[width:]
            moves = (inputs[:, :, None] * now.slopes[:, None, :]).reshape(len(inputs), -1)
            overlap = now.columns.T @ moves
            curvature = moves.T @ moves - overlap.T @ np.linalg.solve(now.gram, overlap)
            curvature *= np.tile(out @ out.T, (width, width))
            pull = (inputs.T @ (now.slopes * (now.errors @ out.T))).ravel()
            pull -= decayed * now.units.ravel()
            for _ in range(6):
                step = np.linalg.solve(curvature + np.diag(decayed + damping), pull)
                tried = self._solve(now.units + step.reshape(width, UNITS), rows)
                damping *= 0.25 if tried.loss < now.loss else 6
                if tried.loss < now.loss:
                    now = tried
                    break
        self._units = now.units
        # No smooth layer fits a collision, and trying would spoil it everywhere.
        sizes = np.linalg.norm(self._solve(now.units, slice(None)).errors / self._root, axis=1)
        wild = sizes / (WILD * np.quantile(sizes, 0.9) + 1e-30)
        self._root = np.sqrt(self._share / (1 + wild**2))[:, None]

    def weights(self) -> tuple[Array, Array]:
        """Return the units' weights on [features; 1], and the outputs' on [features; 1; units]."""
        outputs, width = self._solve(self._units, slice(None)).outputs, self._inputs.shape[1]
        raw = np.diag(np.append(1 / self._size, 1))
        raw[-1, :-1] = -self._middle / self._size
        return raw @ self._units, np.vstack([raw @ outputs[:width], outputs[width:]]) * self._unit

    def _solve(self, units: Array, rows: slice) -> _Solved:
        inputs, root = self._inputs[rows], self._root[rows] / np.linalg.norm(self._root[rows])
        active, width = np.tanh(inputs @ units), inputs.shape[1]
        columns, wanted = root * np.hstack([inputs, active]), root * self._wanted[rows]
        gram = columns.T @ columns + np.diag(np.repeat([1e-8, self._decay], [width, UNITS]))
        outputs = np.linalg.solve(gram, columns.T @ wanted)
        errors = wanted - columns @ outputs
        sizes = (outputs[width:] ** 2).sum() + (units[:-1] ** 2).sum()
        loss = float((errors**2).sum() + self._decay * sizes)
        return _Solved(units, root * (1 - active**2), columns, gram, outputs, errors, loss)
