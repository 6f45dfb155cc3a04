"""Finding a delay that the scenario does not declare, by filtering the last periods under each."""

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
#: Another delay must leave at most this share of the squared error in some observation.
CLEAR = 0.2


def recent_lines(observer: Observer) -> Array:
    """Return a copy of the kept periods since the last gap or reset, oldest first."""
    joined = int(observer.joined[0])
    return observer.recent[np.arange(max(joined - KEPT, 0) + 1, joined + 1) % KEPT]


def better_lateness(
    estimation: Estimation, policy: Policy, lines: Array, lateness: int, parameters: Array
) -> int | None:
    """Return the lateness under which the model as written explains `lines` clearly best.

    It must beat the present `lateness`, both as written and with the corrected `parameters`.
    """
    longest = min(MAX_DELAY - lateness, (len(lines) - SKIPPED - LEAST) // 2)
    if longest < 0:
        return None
    shifts = np.arange(-min(lateness, longest), longest + 1)
    rows = np.arange(longest, len(lines) + shifts[0])
    trial = _Trial(estimation, policy, lines, rows)
    written = np.array(
        [trial.misfit(shift, estimation.problem.values) for shift in shifts.tolist()]
    )
    best = int(np.argmin(np.log(written).sum(axis=1)))
    for present in (written[-shifts[0]], trial.misfit(0, parameters)):
        ratios = written[best] / present
        if not (ratios.min() < CLEAR and ratios.prod() < CLEAR):
            return None
    return lateness + int(shifts[best])


class _Trial:
    """A spare filter, which learns nothing."""

    def __init__(self, estimation: Estimation, policy: Policy, lines: Array, rows: Array) -> None:
        rollout = policy.rollout._replace(constants=policy.rollout.constants.copy())
        own = (each.copy() for each in (policy.observation, policy.issued, 0 * policy.lateness))
        self._observer = estimation.observer(Policy(rollout, policy.conversions, *own))  # type: ignore[arg-type]
        self._lines, self._rows = lines, rows

    def misfit(self, shift: int, parameters: Array) -> Array:
        """Return each observation's squared error, were actions felt `shift` periods later."""
        o, f = self._observer, self._observer.filter
        f.constants[:, : len(parameters)], o.follows[0] = parameters, NEW_EPISODE
        pinned, count = pin(o), len(o.measured)
        step, innovations = bind(observe, pinned, True), []
        for row in self._rows:
            o.measured[:] = self._lines[row, :count]
            o.issued[MAX_DELAY] = self._lines[row - shift, count:]
            step(pinned, False)
            innovations.append(f.sensing.values[len(f.sensing.rows) :].copy())
        squares = np.nan_to_num(np.square(innovations[SKIPPED:]), nan=1e9)
        return np.asarray(squares.mean(axis=0) + kalman.SLACK * f.wander[: len(f.state)].min())
