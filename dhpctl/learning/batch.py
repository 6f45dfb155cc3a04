"""The kernels of mini-batch VGL(λ): one batch's gradients, and whole trials of an actor."""

import math
from typing import NamedTuple

from dhpctl.learning import heads
from dhpctl.learning.network import weight_gradient
from dhpctl.learning.rollouts import (
    LOST, Rollout, advance, choose, costate_target, distance, estimate, gate, keep, sense, within,
)
from dhpctl.native.kernels import entry, inline, kernel
from dhpctl.native.packs import Pack, Row, Tape, maximum, minimum, row, skip, total, where, zero

#: A rollout this close to the steady state (squared half-ranges) has arrived.
ARRIVED = 0.02**2


class Tuning(NamedTuple):
    discount: float
    trace: float
    horizon: float
    trust: float
    floor: float
    alpha: float
    leak: float
    restart: float
    huber: float
    decay: float


@entry
def gradients(r: Rollout, starts: Tape, index: int, age: Tape, tuning: Tuning) -> None:
    """Continue each lane for a window of steps, and write both networks' gradients."""
    steps = len(r.cost)
    _restart(r, row(starts, index), row(age, 0), tuning)
    for t in range(steps):
        choose(r, t)
        estimate(r, r.critic, t)
        advance(r, t)
        alive = within(r, t + 1, LOST)
        if total(1 - alive):
            keep(r, t + 1, alive)
    estimate(r, r.critic, steps)
    for i in range(r.state.shape[1]):
        row(r.target, steps)[i] = row(r.critic.value, steps)[i]
    for t in range(steps - 1, -1, -1):
        costate_target(r, t, tuning.discount, tuning.trace)
        _teach(r, t, tuning)
    weight_gradient(r.actor.net, steps)
    weight_gradient(r.critic.net, steps)


@inline
def _restart(r: Rollout, fresh: Row, age: Row, tuning: Tuning) -> None:
    """Begin where the last window ended, or afresh in lanes that arrived, were lost or are old."""
    steps = len(r.cost)
    going = (distance(r, steps) > tuning.restart) * (age[0] < tuning.horizon)
    age[0] = going * age[0] + steps
    state, last = row(r.state, 0), row(r.state, steps * r.substeps)
    for i in range(r.state.shape[1]):
        state[i] = where(going, last[i], fresh[i])
    sense(r, 0)


@inline
def _teach(r: Rollout, t: int, tuning: Tuning) -> None:
    n, m = r.state.shape[1], r.action.shape[1]
    target, said, scale = row(r.target, t), row(r.critic.value, t), row(r.critic.scale, 0)
    size = miss = zero(target)
    for i in range(n):
        a, b = said[i] * (1 / scale[i]), (target[i] - said[i]) * (1 / scale[i])
        size += a * a
        miss += b * b
    size, miss = math.sqrt(size) + tuning.floor, math.sqrt(miss)
    sound = miss < 1e15
    trusted = minimum(tuning.trust * size / miss, 1)
    weight = 1 / size
    if tuning.alpha == 0.5:
        weight = math.sqrt(weight)
    if tuning.alpha == 0:
        weight = weight * 0 + 1
    slope = row(r.scratch, 0)
    for i in range(n):
        target[i] = where(sound, said[i] + trusted * (target[i] - said[i]), 0)
        slope[i] = (said[i] - target[i]) * (1 / scale[i] ** 2) / size * minimum(tuning.huber * size / (miss * trusted), 1)
    hidden = 1 + r.features
    heads.teach(r.critic, t, slope, gate(r, t), hidden)
    wish, action, wanted = row(r.actor.value, t), row(r.action, t), row(r.action_slope, t)
    for j in range(m):
        over = wish[j] - action[j]
        push = where(sound, wanted[j] * trusted * weight, 0)
        inward = over * push > 0
        slope[j] = push * where(abs(over), inward * tuning.leak / (1 + tuning.decay * abs(over)), 1)
    heads.teach(r.actor, t, slope, gate(r, t), hidden)


@entry
def trials(r: Rollout, starts: Tape, detours: Tape, horizon: int, results: Tape) -> None:
    """Run the actor from each start until it arrives, fails or reaches the horizon.

    A row of `results` is the cost, whether it stayed within limits, the steps taken and the last
    state. A row of `detours` is a number of steps and, for each action, an offset that lasts so long.
    """
    n, m = r.state.shape[1], r.action.shape[1]
    state, later = row(r.state, 0), row(r.state, r.substeps)
    for block in range(len(starts)):
        result, last = row(results, block), skip(row(results, block), 3)
        for i in range(n):
            state[i] = last[i] = row(starts, block)[i]
        sense(r, 0)
        cost = steps = zero(state)
        going = safe = within(r, 0, 1e-6)
        for t in range(horizon):
            choose(r, 0)
            _detour(r, row(detours, block), t)
            advance(r, 0)
            cost += where(going, row(r.cost, 0)[n + m], 0)
            steps += going
            for i in range(n):
                last[i] = where(going, later[i], last[i])
            safe = where(going, within(r, 1, 1e-6), safe)
            going = going * safe * (distance(r, 1) > ARRIVED)
            if not total(going):
                break
            for i in range(n):
                state[i] = where(going, later[i], 0)
            sense(r, 0)
        result[0], result[1], result[2] = cost, safe, steps


@inline
def _detour(r: Rollout, detour: Row, t: int) -> None:
    m, action = r.action.shape[1], row(r.action, 0)
    bounds = skip(row(r.sensed, 0), r.features)
    for j in range(m):
        moved = minimum(maximum(action[j] + detour[1 + j], bounds[j]), bounds[m + j])
        action[j] = where(detour[0] > t, moved, action[j])
