"""Choosing a model. Everything that it gains must earn its place on held-out rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array, Flags
from dhpctl.identification import regression
from dhpctl.identification.fit import Fit
from dhpctl.identification.neurons import Layer, outputs_of
from dhpctl.identification.regression import advantage, held_out, predicted, ridge, spread
from dhpctl.identification.samples import Frame, Samples, Structure, Table
from dhpctl.learning.policy import MAX_DELAY

#: The histories that are tried, as (lags, action lags). History may take this many states.
HISTORIES, MAX_HISTORY = ((0, 1), (1, 0), (1, 1), (2, 2), (3, 3), (4, 4)), 24
#: The weight decays that are tried on tanh units, in turn.
DECAYS = (1e-2, 1e-3, 1e-4, 2e-5, 4e-6, 1e-6)
MAX_ROWS = 4096
#: Errors under this share of a channel's typical change are as good as none.
NEGLIGIBLE = 0.005
#: A larger model must save this share of the error.
WORTHWHILE = 0.03
#: What `advantage` gives for about a third of the error.
DECISIVE = 1.5


class Fitted(NamedTuple):
    """A model, and its held-out errors in the form of `Fit.errors`."""

    fit: Fit
    errors: Array


class _Trial(NamedTuple):
    structure: Structure
    table: Table
    features: Array
    weights: Array
    errors: Array
    decays: int = 0  # how many the units have been through


def fit_model(frame: Frame, samples: Samples, neural: bool = True) -> Fitted | None:
    """Return the simplest model that the samples support, or None if they support none."""
    kept = frame.lively(samples, MAX_ROWS)
    search = _Search(frame, samples.rows(kept))
    plain = search.plainest()
    if plain is None:
        return None
    plain = search.without_idle_channels(search.localised(plain))
    remembering = search.with_history(plain)
    if neural:
        # History can mimic a nonlinearity, so it must also beat units that have none.
        rival = search.with_units(plain)
        if remembering is not plain:
            rival = search.best(rival, [search.with_units(remembering)], search.bar(plain))
        remembering = rival
    fit = search.finish(remembering)
    errors = fit.errors(frame, samples)
    errors[kept] = np.where(np.isnan(remembering.errors), errors[kept], remembering.errors)
    return Fitted(fit, errors)


def error_floor(frame: Frame, samples: Samples) -> Array:
    """Return the error of each observation that is as good as none. Rounding raises it."""
    everything = Structure(tuple(range(frame.observations)))
    changes = np.abs(frame.table(samples, everything).changes)
    smallest = np.where(changes > 0, changes, np.inf).min(axis=0, initial=np.inf)
    typical = spread(changes) if len(changes) else 0
    return np.asarray(np.hypot(NEGLIGIBLE * typical, np.nan_to_num(smallest, posinf=0) / 4) + 1e-9)


def _follows_one(column: Array, others: Array) -> bool:
    """Return whether a channel is mostly a smooth function of one other, as a cosine is of a sine."""
    for other in others.T if len(column) >= 12 else ():
        near = np.abs(other - np.median(other)).argsort()[: 3 * len(other) // 4]
        powers = np.vander(other[near] / (np.abs(other[near]).max() + 1e-30), 7)
        left = column[near] - powers @ np.linalg.lstsq(powers, column[near])[0]
        if np.abs(left).max() <= 2e-3 * np.ptp(column[near]) + 1e-12:
            return True
    return False


class _Search:
    def __init__(self, frame: Frame, samples: Samples) -> None:
        self.frame, self.samples, self.floor = frame, samples, error_floor(frame, samples)
        self.levels = frame.apart(samples.measured, frame.centre)[:, : frame.observations]
        self.pairs = int((samples.run > 0).sum())
        self.nearness = np.ones(len(samples.run))

    def plainest(self) -> _Trial | None:
        """Try every channel that is neither constant nor told by more important ones."""
        frame, channels = self.frame, list[int]()
        centred = self.levels - self.levels.mean(axis=0) if self.pairs else self.levels[:0]
        for index in np.lexsort([~frame.needed, ~frame.weighted]).tolist():
            column, others = centred[:, index], centred[:, channels]
            left = column - others @ np.linalg.lstsq(others, column)[0]
            summed = np.linalg.norm(left) <= 1e-6 * np.linalg.norm(column) + 1e-12
            if not summed and (frame.needed[index] or not _follows_one(column, others)):
                channels.append(index)
        if not frame.needed[channels].any():
            return None
        return self.trial(Structure(tuple(sorted(channels))), spare=1.2)

    def trial(self, structure: Structure, spare: float = 3.0) -> _Trial | None:
        """Fit linearly, if there are `spare` rows for each coefficient."""
        table = self.frame.table(self.samples, structure)
        features = np.column_stack(self.frame.features(structure, table.causes))
        if len(features) < max(spare * (features.shape[1] + 1) + 2, self.pairs / 3):
            return None
        weights = nearness = self.nearness[table.rows]
        for _ in range(2):
            left = table.changes - predicted(features, ridge(features, table.changes, weights))
            weights = nearness * regression.trust(left, self.floor[list(structure.channels)])
        errors = self._placed(structure, table, held_out(features, table.changes, weights))
        return _Trial(structure, table, features, weights, errors)

    def best(self, first: _Trial, others: Iterable[_Trial | None], bar: float = WORTHWHILE) -> _Trial:
        """Return the last that is better, by `bar`, than the best before it."""
        for other in others:
            if other and advantage(other.errors, first.errors, self.floor) > bar:
                first = other
        return first

    def bar(self, plain: _Trial) -> float:
        """Return what history must save. Where little is left to explain, it can fit anything."""
        left = plain.errors[np.ix_(plain.table.rows, plain.structure.channels)]
        unexplained = (plain.weights @ np.abs(left)) / (plain.weights @ np.abs(plain.table.changes))
        return DECISIVE if unexplained.max() < 0.1 else WORTHWHILE

    def localised(self, trial: _Trial) -> _Trial:
        """Weight rows for a linear model whose error grows with the distance from the centre.

        The distance at which it starts to grow is the likeliest, given the held-out errors.
        """
        channels, rows = list(trial.structure.channels), trial.table.rows
        levels = self.levels[:, channels]
        centre = np.where(self.frame.weighted[channels], 0, np.median(levels, axis=0))
        # Both ends of a step count, so that a hard push from rest is far too.
        start = levels[rows - 1] - centre
        end = start + trial.table.changes - trial.errors[np.ix_(rows, channels)]
        distance = np.zeros(len(levels))
        distance[rows] = (start**2 + end**2).sum(axis=1)
        ranked, options = np.sort(distance[rows]) + 1e-12, []
        needed = trial.features.shape[1]
        radii = ranked[[max(int(share * len(rows)), needed) for share in (0.7, 0.3, 0.1)]]
        for radius in (np.inf, *np.unique(radii)):
            self.nearness = 1 / (1 + (distance / radius) ** 3)
            other = self.trial(trial.structure, spare=0) or trial
            sizes = np.hypot(other.errors[np.ix_(rows, channels)], self.floor[channels])
            weights = self.nearness[rows]
            unlikely = np.log(np.sqrt(weights) @ sizes).mean() - np.log(weights).mean() / 2
            options.append((unlikely + WORTHWHILE * (radius < np.inf), other, self.nearness))
        _, trial, self.nearness = min(options, key=lambda option: option[0])
        return trial

    def without_idle_channels(self, trial: _Trial) -> _Trial:
        """Drop each channel that need not be predicted, and helps to predict no other."""
        if self.pairs < 10 * len(trial.structure.channels):  # too soon to say
            return trial
        for index in reversed(trial.structure.channels):
            others = Structure(tuple(each for each in trial.structure.channels if each != index))
            without = None if self.frame.needed[index] else self.trial(others, spare=0)
            if without and self._gain_of_most_helped(trial, without) < 0:
                trial = without
        return trial

    def _gain_of_most_helped(self, trial: _Trial, without: _Trial) -> float:
        floor = self.floor / 10
        return max(
            advantage(trial.errors[:, [i]], without.errors[:, [i]], floor[[i]])
            for i in without.structure.channels
        )

    def with_history(self, trial: _Trial) -> _Trial:
        """Look for a delay and for history, each in the light of the other."""
        base, m = trial.structure, self.frame.actions
        if (np.nan_to_num(spread(trial.errors[trial.table.rows])) < self.floor).all():
            return trial
        n = len(base.channels)
        histories = [(a, b) for a, b in HISTORIES if a * n + b * m <= max(MAX_HISTORY, n + m)]
        delays = {0, self._delay(base), self._delay(base._replace(lags=1))}
        options = [
            Structure(base.channels, lags, action_lags, delay)
            for lags, action_lags in [(0, 0), *histories]
            for delay in sorted(delays | {max(each - action_lags, 0) for each in delays})
        ]
        return self.best(trial, map(self.trial, options[1:]), self.bar(trial))

    def _delay(self, structure: Structure) -> int:
        """Return the delay under which a quick fit does best."""
        longest = min(MAX_DELAY, int(np.median(self.samples.run)) // 2, self.pairs // 8)
        rows, sizes = self.samples.run > max(longest, structure.lags), []
        for delay in range(longest + 1):
            table = self.frame.table(self.samples, structure._replace(delay=delay))
            causes, changes = table.causes[rows[table.rows]], table.changes[rows[table.rows]]
            if len(causes) < 2 * causes.shape[1]:
                return 0
            features = np.column_stack(self.frame.features(structure, causes))
            weights = self.nearness[rows]
            left = changes - predicted(features, ridge(features, changes, weights))
            sizes.append(np.log(weights @ left**2 + 1e-30).sum())
        return int(np.argmin(sizes))

    def with_units(self, trial: _Trial) -> _Trial:
        """Add tanh units, and free them from decay for as long as that helps."""
        structure, table, features = trial[:3]
        left = trial.errors[np.ix_(table.rows, structure.channels)]
        exact = np.quantile(np.abs(left), 0.95, axis=0) < 2 * self.floor[list(structure.channels)]
        if exact.all() or len(features) < 60 + 4 * features.shape[1]:
            return trial
        held = regression.folds(len(left)) % 3 == np.arange(3)[:, None]
        layers, tried = [self._layer(trial, ~out) for out in held], list[tuple[float, int, Array]]()
        for count, decay in enumerate(DECAYS, start=1):
            errors = np.zeros_like(left)
            for out, (layer, linear, unit) in zip(held, layers, strict=True):
                layer.train(decay)
                errors[out] = table.changes[out] - predicted(features[out], linear)
                errors[out] -= unit * outputs_of(features[out], *layer.weights())
            sizes = np.linalg.norm(errors / unit, axis=1)
            tried.append((np.log(sizes + 0.01).mean(), count, errors))
            if min(tried)[1] < count - 2:
                break
        _, count, errors = min(tried)
        grown = trial._replace(errors=self._placed(structure, table, errors), decays=count)
        return self.best(trial, [grown])

    def _layer(self, trial: _Trial, rows: Flags | slice) -> tuple[Layer, Array, Array]:
        """Return a layer for some rows, the linear fit beside it, and the unit of its outputs."""
        features, changes = trial.features[rows], trial.table.changes[rows]
        linear, weights = ridge(features, changes, trial.weights[rows]), np.sqrt(trial.weights[rows])
        left = changes - predicted(features, linear)
        floor = self.floor[list(trial.structure.channels)]
        unit = np.hypot(np.sqrt(weights @ left**2 / weights.sum()), floor)
        return Layer(features, left / unit, weights), linear, unit

    def finish(self, trial: _Trial) -> Fit:
        """Fit the chosen model to every row."""
        frame, (structure, table, features, weights, errors, count) = self.frame, trial
        channels, width = list(structure.channels), features.shape[1]
        floor, left = self.floor[channels], errors[np.ix_(table.rows, channels)]
        linear = ridge(features, table.changes, weights)
        hidden, neural = np.zeros((width + 1, 0)), np.zeros((0, len(channels)))
        if count:
            layer, _, unit = self._layer(trial, slice(None))
            for decay in DECAYS[:count]:
                layer.train(decay)
            hidden, neural = layer.weights()
            neural = neural * unit
        share = weights / weights.sum()
        error = np.sqrt(share @ left**2)
        levels = self.levels[:, channels]
        return Fit(
            np.array(channels),
            np.array(structure[1:]),
            linear,
            np.array([features.min(axis=0), features.max(axis=0)]),
            hidden,
            neural,
            outputs=np.flatnonzero(frame.needed | np.isin(range(frame.observations), channels)),
            readout=ridge(levels, self.levels, np.ones(len(levels))),
            error=error,
            movement=np.sqrt(share @ table.changes**2) + floor,
            visited=np.quantile(levels, [0.03, 0.97], axis=0),
            evidence=self._evidence(trial, np.hypot(error, floor / 10)),
        )

    def _evidence(self, trial: _Trial, error: Array) -> Array:
        """Return how plainly each action shows in the channel that it moves most."""
        structure, table, features, weights = trial[:4]
        m, last = self.frame.actions, self.frame.states(structure)

        def misfit(columns: Array) -> Array:
            left = table.changes - predicted(columns, ridge(columns, table.changes, weights))
            return np.asarray(weights @ (left / error) ** 2)

        first, whole = last - m * structure.action_lags, misfit(features)
        lacking = [np.delete(features, range(first + j, last + m, m), axis=1) for j in range(m)]
        return np.sqrt([max((misfit(each) - whole).max(), 0) for each in lacking])

    def _placed(self, structure: Structure, table: Table, errors: Array) -> Array:
        placed = np.full(self.levels.shape, np.nan)
        placed[np.ix_(table.rows, structure.channels)] = errors
        return placed
