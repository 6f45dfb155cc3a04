"""Finding a delay that the scenario does not declare, by filtering the last periods under each."""

from functools import cache, partial

import numpy as np

from dhpctl.adaptation import kalman
from dhpctl.adaptation.estimation import Estimation
from dhpctl.adaptation.observer import KEPT, NEW_EPISODE, Observer, observe
from dhpctl.arrays import Array
from dhpctl.learning.policy import MAX_DELAY, Policy
from dhpctl.native.kernels import bind
from dhpctl.native.pinning import pin

#: The fewest periods that can show a delay, after those in which the filter finds its feet.
LEAST, SKIPPED = 6, 3
#: The most that are used, and the delays that are tried first.
MOST, COARSE = 32, (0, 2, 5, 9, 14, 19)
#: Another delay must leave at most this share of the squared error in some observation, and
#: far less unless what it leaves is like noise.
CLEAR = 0.2


def recent_lines(observer: Observer) -> Array:
    """Return a copy of the kept periods since the last gap or reset, oldest first."""
    joined = int(observer.joined[0])
    return observer.recent[np.arange(max(joined - KEPT, 0) + 1, joined + 1) % KEPT]


def spare(policy: Policy) -> Policy:
    """Return a copy of what a filter shares with a policy, with no lateness."""
    rollout = policy.rollout._replace(constants=policy.rollout.constants.copy())
    own = policy.observation.copy(), policy.issued.copy(), 0 * policy.lateness
    return Policy(rollout, policy.conversions, *own)


def better_lateness(
    estimation: Estimation, policy: Policy, lines: Array, since: int, lateness: int, theta: Array
) -> int | None:
    """Return the lateness under which the model as written explains the last `since` lines.

    It must leave little but noise, and beat the present `lateness`: as written, with any constant
    or drifting error excused, and with the corrected parameters `theta`. A wrong delay is worse
    than none, so a shorter one has the same excuse.
    """
    room = (len(lines) - SKIPPED - LEAST) // 2
    if room < 0:
        return None
    shifts = range(-min(lateness, room), min(MAX_DELAY - lateness, room) + 1)
    end = len(lines) + shifts[0]
    first = max(shifts[-1], min(len(lines) - min(since, MOST), end - LEAST) - SKIPPED)
    trial = _Trial(estimation, policy, lines, range(first, end))
    written = cache(partial(trial.innovations, parameters=estimation.problem.values))
    present = np.mean(np.square([_detrended(written(0)), trial.innovations(0, theta)]), axis=1)

    def errors_at(shift: int) -> Array:
        return written(shift) if shift >= 0 else _detrended(written(shift))

    def ratios_at(shift: int) -> Array:
        size = np.mean(errors_at(shift) ** 2, axis=0) + trial.floor
        return np.asarray(size / (present.min(axis=0) + trial.floor))

    def misfit(shift: int) -> float:
        return float(np.log(ratios_at(shift)).sum())

    best = min((each for each in shifts if abs(each) in (*COARSE, lateness)), key=misfit)
    while (better := min({best - 1, best, best + 1} & set(shifts), key=misfit)) != best:
        best = better
    ratios = ratios_at(best)
    errors = errors_at(best)[:, np.argmin(ratios)]
    white = errors[1:] @ errors[:-1] < 0.3 * errors @ errors and len(errors) > 2 * LEAST
    clear = CLEAR if white or best < 0 else CLEAR**3
    return lateness + best if max(ratios.min(), ratios.prod()) < clear else None


def _detrended(errors: Array) -> Array:
    time = np.linspace(-1, 1, len(errors))
    return np.asarray(errors - errors.mean(axis=0) - np.outer(time, time @ errors) / (time @ time))


class _Trial:
    """A filter on a `spare` policy, which learns nothing."""

    def __init__(self, estimation: Estimation, policy: Policy, lines: Array, rows: range) -> None:
        self._observer = estimation.observer(policy)
        self._lines, self._rows, self._pinned = lines, rows, pin(self._observer)
        self._step = bind(observe, self._pinned, True)
        self.floor = kalman.SLACK * self._observer.filter.wander[: len(policy.observation)].min()

    def innovations(self, shift: int, parameters: Array) -> Array:
        """Return each period's errors, were actions felt `shift` periods later."""
        o, f = self._observer, self._observer.filter
        f.constants[:, : len(parameters)], o.follows[0] = parameters, NEW_EPISODE
        pinned, count = self._pinned, len(o.measured)
        step, innovations = self._step, []
        for row in self._rows:
            o.measured[:] = self._lines[row, :count]
            o.issued[MAX_DELAY] = self._lines[row - shift, count:]
            step(pinned, False)
            innovations.append(f.sensing.values[len(f.sensing.rows) :].copy())
        return np.asarray(np.clip(np.nan_to_num(innovations[SKIPPED:], nan=1e3), -1e3, 1e3))
