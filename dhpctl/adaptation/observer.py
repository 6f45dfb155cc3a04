"""Each period's estimate: from what the plant sent to the state that the actor is given."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dhpctl.adaptation import kalman, monitor, rival
from dhpctl.adaptation.anchor import Anchor, rebalance
from dhpctl.adaptation.kalman import Filter
from dhpctl.adaptation.rival import Rival
from dhpctl.arrays import Array, Flags, Learned
from dhpctl.learning.policy import MAX_DELAY
from dhpctl.native.compiler import call
from dhpctl.native.kernels import entry, inline, kernel, part
from dhpctl.native.packs import row

#: What `observe` reports, as bits: a value was not finite; the plant has changed; the model has
#: moved far enough since the last design to want another.
REFUSED, CHANGED, MOVED = 1, 2, 4
#: How the next observation follows the last.
NEXT, AFTER_GAP, NEW_EPISODE = 0, 1, 2
#: The periods that are filtered again after a change, at most, and those that are kept.
RECENT, KEPT = 24, 96
#: A drift may carry a plant this many half-ranges away without ending a long rest.
CREEP = 0.1
#: No drift moves a steady action this many in a period. A wrong gain does, and offsets alone would
#: chase it to a limit and stay there.
LURCH = 0.1


class Observer(NamedTuple):
    """A filter, and how it is joined to the plant and the policy.

    `parameters` is the model's current p: its own, the inputs, then `prior` times θ. A move of
    1 / `touchiness` from `designed` in any of them calls for a new design.
    """

    filter: Filter
    anchor: Anchor
    rival: Rival
    measured: Array  # the observations, then the inputs
    credible: Array  # how large they can really be
    restless: Array  # what turns each state's error into half-ranges; 0 for one that may drift
    wraps: Flags
    issued: Array  # this and `lateness` are the policy's
    lateness: NDArray[np.int64]
    estimate: Array  # what the policy reads
    hidden: bool  # whether any state is not measured
    anchored: bool  # whether the steady point is followed even while θ sleeps
    named: int  # a routine that gives the named parameters
    readings: Array  # those, and the root mean square of the latest innovations
    parameters: Array
    prior: Array
    designed: Array
    touchiness: Array
    recent: Array  # a ring of the last periods' `measured`, and the action that the plant felt
    joined: NDArray[np.int64]  # how many periods in a row have followed with no gap or reset
    run: NDArray[np.int64]  # and how many of them plausibly
    follows: NDArray[np.int64]
    awake: NDArray[np.int64]  # whether θ is being estimated

    def lasting(self) -> Learned:
        """Return the arrays that outlast an episode, by their names in a checkpoint."""
        f = self.filter
        kept = {"parameters": self.parameters, "awake": self.awake, "lead": self.rival.lead}
        kept |= {"theta": f.theta, "covariance": f.covariance}
        return kept | {"noise": f.monitor.channels, "watched": f.monitor.periods}


@entry
def observe(o: Observer, learn: bool) -> int:
    """Write the estimate of the state; with `learn`, also follow the model's errors."""
    f = o.filter
    wild = False
    for i in range(len(o.measured)):
        if not math.isfinite(o.measured[i]):
            return REFUSED
        wild |= abs(o.measured[i]) > o.credible[i]
    if wild:  # it is acted on, but nothing of it is kept
        for i in range(len(f.state)):
            o.estimate[i] = f.state[i] if f.source[i] < 0 else o.measured[f.source[i]]
        o.follows[0] = NEW_EPISODE
        return 0
    learn = learn and not monitor.deafened(f.monitor)
    news = _filter(o, learn)
    # Measured states are smoothed only while the model is predicting them well.
    filtered = o.hidden or (learn and o.run[0] > RECENT and monitor.calm(f.monitor))
    for i in range(len(f.state)):
        o.estimate[i] = f.state[i] if filtered else o.measured[f.source[i]]
    if o.awake[0] or o.anchored:
        _publish(o, o.measured)
        if rebalance(o.anchor, f.constants, len(f.state)) > LURCH:
            kalman.note_rest(f, False)
        for i in range(len(o.parameters)):
            if abs(o.parameters[i] - o.designed[i]) * o.touchiness[i] > 1:
                news |= MOVED
    readings = row(o.readings, 0)
    call(o.named, readings, readings, readings, row(f.constants, 0), readings)
    return news


@part
def _filter(o: Observer, learn: bool) -> int:
    f, n, everything = o.filter, len(o.filter.state), len(o.filter.covariance)
    size = everything if learn and o.awake[0] else n
    if o.awake[0] and not learn:
        kalman.detach(f)
    sound, changed = o.follows[0] == NEXT, False
    o.joined[0] = o.joined[0] + 1 if sound else 1
    applied = o.issued[MAX_DELAY - o.lateness[0]]
    contested = sound and size > n
    if contested:
        rival.predict(o.rival, f, applied, len(o.parameters) - len(o.prior))
    if sound:
        kalman.predict(f, applied, size)
    for i in range(n):
        if o.follows[0] == NEW_EPISODE or not abs(f.state[i]) < 1e100:
            steady = f.constants[0, o.anchor.at + i]
            f.state[i], sound = steady if f.source[i] < 0 else o.measured[f.source[i]], False
    o.follows[0] = NEXT
    _publish(o, o.measured)
    kalman.measure(f, o.measured)
    if sound:
        sound, changed = _watch(o, size)
    if contested:
        rival.judge(o.rival, f, o.measured)
        if o.rival.lead[0] >= (1 if changed else rival.LEAD):
            rival.take_over(o.rival, f)
            _publish(o, o.measured)
            sound = False
    _remember(o, applied, sound)
    kalman.note_rest(f, o.joined[0] > 1 and _at_rest(o))
    if size > n and kalman.settled(f):
        monitor.fade(f.monitor)
    back = monitor.acknowledge(f.monitor) if changed else 0
    if changed and learn:
        o.awake[0] = 1
        kalman.doubt_theta(f)
        kalman.doubt_state(f)
        _replay(o, min(back, o.run[0] - 1, RECENT - 1))
        return CHANGED
    if changed or not sound:  # believe the sensors, and learn nothing from this pair
        kalman.doubt_state(f)
        size = n
    kalman.update(f, size)
    return 0


@part
def _watch(o: Observer, size: int) -> tuple[bool, bool]:
    """Return whether this period's innovations are plausible, and whether they confirm a change."""
    f, plausible, changed, missed = o.filter, True, False, 0.0
    for i in range(len(f.observed_scale)):
        innovation, expected = kalman.innovation(f, i), kalman.spread(f, i, size, False)
        missed += innovation * innovation
        plausible &= innovation * innovation < min(monitor.SURPRISE**2 * expected, 1)
        if math.isfinite(innovation + expected):
            reading = o.measured[i] / f.observed_scale[i]
            changed |= monitor.watch(f.monitor, i, reading, innovation, expected)
    f.monitor.periods[0] += 1
    o.readings[len(o.readings) - 1] = math.sqrt(missed / len(f.observed_scale))
    return plausible, changed


@inline
def _at_rest(o: Observer) -> bool:
    f, furthest = o.filter, 0.0
    for i in range(len(f.state)):
        error = f.state[i] - f.constants[0, o.anchor.at + i]
        if o.wraps[i]:
            error -= 2 * math.pi * math.floor(error / (2 * math.pi) + 0.5)
        furthest = max(furthest, abs(error) * o.restless[i])
    return furthest < max(monitor.stillness(f.monitor), CREEP * kalman.settled(f))


@inline
def _remember(o: Observer, applied: Array, sound: bool) -> None:
    o.run[0] = o.run[0] + 1 if sound else 1
    line, count = o.recent[o.joined[0] % KEPT], len(o.measured)
    for i in range(len(line)):
        line[i] = o.measured[i] if i < count else applied[i - count]


@part
def _replay(o: Observer, periods: int) -> None:
    """Filter the last `periods` again with θ in doubt: they hold the first news of a change."""
    f = o.filter
    for back in range(periods, -1, -1):
        line = o.recent[(o.joined[0] - back) % KEPT]
        if back < periods:
            kalman.predict(f, line[len(o.measured) :], len(f.covariance))
        _publish(o, line)
        kalman.measure(f, line)
        kalman.update(f, len(f.covariance) if back < periods else len(f.state))
        _publish(o, line)


@kernel
def _publish(o: Observer, measured: Array) -> None:
    """Put the inputs and θ among the constants that every routine reads."""
    observed, first = len(o.filter.observed_scale), len(o.parameters) - len(o.prior)
    inputs = len(o.measured) - observed
    for i in range(inputs):
        o.parameters[first - inputs + i] = measured[observed + i]
    for i in range(len(o.prior) * o.awake[0]):
        o.parameters[first + i] = o.prior[i] * o.filter.theta[i]
    for i in range(first - inputs, first + len(o.prior) * o.awake[0]):
        row(o.filter.constants, 0)[i] = o.parameters[i]
