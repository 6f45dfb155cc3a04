"""Choosing a model. Everything that it gains must earn its place on held-out rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array
from dhpctl.identification.candidates import Candidate, Fitter
from dhpctl.identification.fit import Fit
from dhpctl.identification.regression import advantage, predicted, ridge
from dhpctl.identification.samples import Frame, Samples, Structure
from dhpctl.learning.policy import MAX_DELAY

#: The histories that are tried, as (lags, action lags). History may take this many states.
HISTORIES, MAX_HISTORY = ((0, 1), (1, 0), (1, 1), (2, 2), (3, 3), (4, 4)), 24
#: The windows over which noisy readings may be averaged for fitting.
WINDOWS = (3, 8, 16)
MAX_ROWS = 4096
#: A larger model must save this share of the error.
WORTHWHILE = 0.03
#: Shares of the movement left unexplained: too little to want history for; little enough for
#: exploring; and so much that history is wanted whatever it brings.
SLIGHT, ROUGHLY, GROSS = 0.03, 0.2, 0.6


class Fitted(NamedTuple):
    """A model, and its held-out errors in the form of `Fit.errors`."""

    fit: Fit
    errors: Array


def fit_model(frame: Frame, samples: Samples, rough: bool = False) -> Fitted | None:
    """Return the simplest model that the samples support, or None if they support none.

    A `rough` one is linear, and only good enough to explore with.
    """
    kept = frame.lively(samples, MAX_ROWS)
    fitter = Fitter(frame, samples.rows(kept))
    if (plain := _plainest(fitter)) is None:
        return None
    plain = _without_idle_channels(fitter, _localised(fitter, plain))
    if plain.unexplained > SLIGHT:
        plain = _with_delay_and_window(fitter, plain)
    chosen = plain if rough else _best(fitter, plain, [fitter.neural(plain)])
    wanting = chosen.unexplained > (ROUGHLY if rough else SLIGHT)
    if wanting and (remembering := _with_history(fitter, plain)) is not plain:
        # History can mimic a nonlinearity, so it must also beat units that have none.
        rival = _best(fitter, plain, [fitter.neural(plain)]) if rough else chosen
        if not rough:
            remembering = _best(fitter, remembering, [fitter.neural(remembering)])
        chosen = remembering if _best(fitter, rival, [remembering]) is remembering else chosen
    fit = fitter.finish(chosen)
    errors = fit.errors(frame, samples)
    errors[kept] = np.where(np.isnan(chosen.errors), errors[kept], chosen.errors)
    return Fitted(fit, errors)


def _best(fitter: Fitter, first: Candidate, others: Iterable[Candidate | None]) -> Candidate:
    """Return the last that is clearly better than the best before it."""
    for other in others:
        clearly = other and advantage(other.errors, first.errors, fitter.floor) > WORTHWHILE
        if other and clearly and not _mimics(fitter, other, first):
            first = other
    return first


def _mimics(fitter: Fitter, candidate: Candidate, simpler: Candidate) -> bool:
    """Return whether more history seems only to extrapolate what the simpler model misses.

    On smooth signals that predicts well, but it adds modes that actions barely reach, so the gain
    that steers it is far larger.
    """
    if fitter.frame.states(candidate.structure) <= fitter.frame.states(simpler.structure):
        return False
    left = simpler.unexplained
    return left < SLIGHT or (
        left < GROSS and fitter.effort(candidate) > 10 * fitter.effort(simpler) + 3
    )


def _plainest(fitter: Fitter) -> Candidate | None:
    """Try every channel that is neither constant nor told by more important ones."""
    frame, channels = fitter.frame, list[int]()
    if not fitter.pairs:
        return None
    centred = fitter.levels - fitter.levels.mean(axis=0)
    for index in np.lexsort([~frame.needed, ~frame.weighted]).tolist():
        column, others = centred[:, index], centred[:, channels]
        left = column - others @ np.linalg.lstsq(others, column)[0]
        summed = np.linalg.norm(left) <= 1e-6 * np.linalg.norm(column) + 1e-12
        if not summed and (frame.needed[index] or not _follows_one(column, others)):
            channels.append(index)
    if not frame.needed[channels].any():
        return None
    return fitter.linear(Structure(tuple(sorted(channels))), spare=1.2)


def _follows_one(column: Array, others: Array) -> bool:
    """Return whether a channel is mostly a smooth function of one other, as cosine is of sine."""
    for other in others.T if len(column) >= 12 else ():
        near = np.abs(other - np.median(other)).argsort()[: 3 * len(other) // 4]
        powers = np.vander(other[near] / (np.abs(other[near]).max() + 1e-30), 7)
        left = column[near] - powers @ np.linalg.lstsq(powers, column[near])[0]
        if np.abs(left).max() <= 2e-3 * np.ptp(column[near]) + 1e-12:
            return True
    return False


def _localised(fitter: Fitter, plain: Candidate) -> Candidate:
    """Weight rows for a linear model whose error grows with the distance from the centre.

    The distance at which it starts to grow is the likeliest, given the held-out errors.
    """
    channels, rows = list(plain.structure.channels), plain.table.rows
    levels, needed = fitter.levels[:, channels], plain.features.shape[1]
    centre = np.where(fitter.frame.weighted[channels], 0, np.median(levels, axis=0))
    start, distance = levels[rows - 1] - centre, np.zeros(len(levels))
    # Both ends of a step count, so that a hard push from rest is far too.
    distance[rows] = (start**2 + (start + plain.changes - plain.own_errors) ** 2).sum(axis=1)
    ranked, options = np.sort(distance[rows]) + 1e-12, []
    radii = ranked[[max(int(share * len(rows)), needed) for share in (0.7, 0.3, 0.1)]]
    for radius in (np.inf, *np.unique(radii)):
        fitter.nearness = 1 / (1 + (distance / radius) ** 3)
        other, weights = fitter.linear(plain.structure, spare=0) or plain, fitter.nearness[rows]
        sizes = np.hypot(other.own_errors, fitter.floor[channels])
        unlikely = np.log(np.sqrt(weights) @ sizes).mean() - np.log(weights).mean() / 2
        options.append((unlikely + WORTHWHILE * (radius < np.inf), other, fitter.nearness))
    _, plain, fitter.nearness = min(options, key=lambda option: option[0])
    return plain


def _without_idle_channels(fitter: Fitter, plain: Candidate) -> Candidate:
    """Drop each channel that need not be predicted, and helps to predict no other."""
    if fitter.pairs < 10 * len(plain.structure.channels):  # too soon to say
        return plain
    for index in reversed(plain.structure.channels):
        others = [each for each in plain.structure.channels if each != index]
        if fitter.frame.needed[index] or not (
            without := fitter.linear(Structure(tuple(others)), 0)
        ):
            continue
        # Under noise, a channel's help shows only in the long run.
        pairs = [(plain, without)]
        pairs += [[fitter.linear(each.structure._replace(window=8)) or each for each in pairs[0]]]  # type: ignore[list-item]
        helps = (
            advantage(kept.errors[:, [i]], dropped.errors[:, [i]], fitter.floor[[i]] / 10) > 0
            for kept, dropped in pairs
            for i in others
        )
        plain = plain if any(helps) else without
    return plain


def _with_delay_and_window(fitter: Fitter, plain: Candidate) -> Candidate:
    base = plain.structure
    delays = sorted({0, _delay(fitter, base)})
    options = [base._replace(delay=d, window=window) for window in (1, *WINDOWS) for d in delays]
    return _best(fitter, plain, map(fitter.linear, options[1:]))


def _with_history(fitter: Fitter, plain: Candidate) -> Candidate:
    """Look for history, and for the delay that suits it."""
    channels, m = plain.structure.channels, fitter.frame.actions
    n, delays = len(channels), {0, plain.structure.delay, _delay(fitter, Structure(channels, 1))}
    options = [
        Structure(channels, lags, action_lags, delay)
        for lags, action_lags in HISTORIES
        if lags * n + action_lags * m <= max(MAX_HISTORY, n + m)
        for delay in sorted(delays | {max(each - action_lags, 0) for each in delays})
    ]
    return _best(fitter, plain, map(fitter.linear, options))


def _delay(fitter: Fitter, structure: Structure) -> int:
    """Return the delay under which a quick fit does best."""
    frame, samples, sizes = fitter.frame, fitter.samples, []
    longest = min(MAX_DELAY, int(np.median(samples.run)) // 2, fitter.pairs // 8)
    rows = samples.run > max(longest, structure.lags)
    for delay in range(longest + 1):
        table = frame.table(samples, structure._replace(delay=delay))
        causes, changes = table.causes[rows[table.rows]], table.changes[rows[table.rows]]
        if len(causes) < 2 * causes.shape[1]:
            return 0
        features, weights = (
            np.column_stack(frame.features(structure, causes)),
            fitter.nearness[rows],
        )
        left = changes - predicted(features, ridge(features, changes, weights))
        sizes.append(np.log(weights @ left**2 + 1e-30).sum())
    return int(np.argmin(sizes))
