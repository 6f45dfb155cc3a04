"""Fitting one candidate model, and finding its errors on rows that it did not see."""

from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array, Flags
from dhpctl.identification import regression
from dhpctl.identification.fit import Fit, placed
from dhpctl.identification.neurons import Layer, outputs_of
from dhpctl.identification.regression import predicted, ridge, spread
from dhpctl.identification.samples import Frame, Samples, Structure, Table
from dhpctl.learning import riccati

#: The weight decays that are tried on tanh units, in turn.
DECAYS = (1e-2, 1e-3, 1e-4, 2e-5, 4e-6, 1e-6)
#: Errors under this share of a channel's typical change are as good as none.
NEGLIGIBLE = 0.005


class Candidate(NamedTuple):
    """`features` and `changes` are what is fitted: the table's, averaged over the window."""

    structure: Structure
    table: Table
    features: Array
    changes: Array
    weights: Array
    linear: Array
    errors: Array  # in the form of `Fit.errors`
    decays: int = 0  # how many the units have been through

    @property
    def own_errors(self) -> Array:
        """The errors of the table's rows and the structure's channels."""
        return self.errors.take(self.table.rows, axis=0).take(self.structure.channels, axis=1)

    @property
    def unexplained(self) -> float:
        """The largest share of any channel's movement that the model misses."""
        moved = self.weights @ np.abs(self.table.changes) + 1e-30
        return float(np.max(self.weights @ np.abs(self.own_errors) / moved))


def error_floor(frame: Frame, samples: Samples) -> Array:
    """Return the error of each observation that is as good as none. Rounding raises it."""
    changes = np.abs(frame.table(samples, Structure(tuple(range(frame.observations)))).changes)
    smallest = np.where(changes > 0, changes, np.inf).min(axis=0, initial=np.inf)
    typical = spread(changes) if len(changes) else 0
    return np.asarray(np.hypot(NEGLIGIBLE * typical, np.nan_to_num(smallest, posinf=0) / 4) + 1e-9)


class Fitter:
    """Fits candidates to one set of samples. Each row counts by its `nearness`."""

    def __init__(self, frame: Frame, samples: Samples) -> None:
        self.frame, self.samples, self.floor = frame, samples, error_floor(frame, samples)
        self.levels = frame.apart(samples.measured, frame.centre)[:, : frame.observations]
        self.pairs = int((samples.run > 0).sum())
        self.nearness = np.ones(len(samples.run))

    def linear(self, structure: Structure, spare: float = 3.0) -> Candidate | None:
        """Fit linearly, if there are `spare` rows for each coefficient."""
        table = self.frame.table(self.samples, structure)
        raw = np.column_stack(self.frame.features(structure, table.causes))
        if len(raw) < max(spare * (raw.shape[1] + 1) + 2, self.pairs / 3, 6 * structure.window):
            return None
        spans = np.minimum(self.samples.run[table.rows] - structure.depth, structure.window)
        features, changes = (regression.averaged(each, spans) for each in (raw, table.changes))
        weights = given = self.nearness[table.rows] * (spans / structure.window) ** 2
        for _ in range(2):
            linear = ridge(features, changes, weights)
            left = (changes - predicted(features, linear)) * spans[:, None]
            weights = given * regression.trust(left, self.floor[list(structure.channels)])
        errors = np.zeros_like(changes)
        for out in regression.folds(len(raw), structure.window, 6):
            slopes = ridge(features[~out], changes[~out], weights[~out])
            errors[out] = table.changes[out] - predicted(raw[out], slopes)
        linear = ridge(features, changes, weights)
        errors = placed(self.levels.shape, structure, table.rows, errors, linear)
        return Candidate(structure, table, features, changes, weights, linear, errors)

    def neural(self, linear: Candidate) -> Candidate | None:
        """Add tanh units, and free them from decay for as long as that helps."""
        structure, table, features = linear[:3]
        floor = self.floor[list(structure.channels)]
        exact = np.quantile(np.abs(linear.own_errors), 0.95, axis=0) < 2 * floor
        if exact.all() or len(features) < 60 + 4 * features.shape[1]:
            return None
        raw = np.column_stack(self.frame.features(structure, table.causes))
        held, unit = regression.folds(len(raw), structure.window, 3), spread(linear.own_errors)
        layers, tried = (
            [self._layer(linear, ~out) for out in held],
            list[tuple[float, int, Array]](),
        )
        for count, decay in enumerate(DECAYS, start=1):
            errors = np.zeros_like(table.changes)
            for out, (layer, slopes) in zip(held, layers, strict=True):
                layer.train(decay)
                guess = predicted(raw[out], slopes) + outputs_of(raw[out], *layer.weights())
                errors[out] = table.changes[out] - guess
            errors = placed(self.levels.shape, structure, table.rows, errors, linear.linear)
            sizes = linear._replace(errors=errors).own_errors / np.hypot(unit, floor)
            tried.append((np.log(np.linalg.norm(sizes, axis=1) + 0.01).mean(), count, errors))
            if min(tried)[1] < count - 2:
                break
        _, count, errors = min(tried)
        return linear._replace(errors=errors, decays=count)

    def effort(self, candidate: Candidate) -> float:
        """Return the action that LQR would take, were each state at its usual size."""
        frame, structure = self.frame, candidate.structure
        size, n = frame.states(structure), len(structure.channels)
        motion = frame.motion(structure, candidate.linear[: size + frame.actions].T)
        costs = np.diag(np.repeat([1.0, 0.0, 1.0], [n, size - n, frame.actions]))
        gain = riccati.design(riccati.Linear(motion[:, :size], motion[:, size:], costs), 0.998)[0]
        pushes = np.abs(gain) @ spread(candidate.table.causes[:, :size])
        return float(np.nan_to_num(pushes.max(), nan=np.inf))

    def finish(self, chosen: Candidate) -> Fit:
        """Fit the chosen model to every row."""
        frame, (structure, _, features, changes, weights) = self.frame, chosen[:5]
        channels, share = list(structure.channels), weights / weights.sum()
        hidden, neural = np.zeros((features.shape[1] + 1, 0)), np.zeros((0, len(channels)))
        if chosen.decays:
            layer = self._layer(chosen, slice(None))[0]
            for decay in DECAYS[: chosen.decays]:
                layer.train(decay)
            hidden, neural = layer.weights()
        levels = self.levels[:, channels]
        return Fit(
            np.array(channels),
            np.array(structure[1:]),
            chosen.linear,
            np.array([features.min(axis=0), features.max(axis=0)]),
            hidden,
            neural,
            outputs=np.flatnonzero(frame.needed | np.isin(range(frame.observations), channels)),
            readout=ridge(levels, self.levels, np.ones(len(levels))),
            error=np.sqrt(share @ chosen.own_errors**2),
            movement=np.sqrt(share @ changes**2) + self.floor[channels],
            visited=np.quantile(levels, [0.03, 0.97], axis=0),
            evidence=self._evidence(chosen),
        )

    def _layer(self, candidate: Candidate, rows: Flags | slice) -> tuple[Layer, Array]:
        """Return a layer for some rows, and the linear fit beside it. Far rows count for more."""
        features, changes, weights = (each[rows] for each in candidate[2:5])
        slopes, floor = ridge(features, changes, weights), self.floor[list(candidate[0].channels)]
        left = changes - predicted(features, slopes)
        return Layer(features, left, np.sqrt(weights), floor / candidate[0].window), slopes

    def _evidence(self, candidate: Candidate) -> Array:
        """Return how plainly each action shows in the channel that it moves most."""
        structure, _, features, changes, weights = candidate[:5]
        m, last = self.frame.actions, self.frame.states(structure)

        def misfit(columns: Array) -> Array:
            left = changes - predicted(columns, ridge(columns, changes, weights))
            return np.asarray(weights @ left**2)

        first, whole = last - m * structure.action_lags, misfit(features)
        lacking = [np.delete(features, range(first + j, last + m, m), axis=1) for j in range(m)]
        noise = whole / weights.sum() + (self.floor[list(structure.channels)] / 10) ** 2
        gains = [((misfit(each) - whole) / noise).max() / structure.window for each in lacking]
        return np.sqrt(np.maximum(gains, 0))
