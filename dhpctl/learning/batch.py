"""The kernels of mini-batch VGL(λ): one batch's gradients, and whole trials of an actor."""

from functools import partial
from typing import NamedTuple

from dhpctl.arrays import Singles
from dhpctl.learning import heads, potential
from dhpctl.learning.network import add_gradient
from dhpctl.learning.potential import Potential
from dhpctl.learning.rollouts import (
    Rollout,
    advance,
    choose,
    costate_target,
    distance,
    gate,
    keep,
    sense,
    step_cost,
    within,
)
from dhpctl.native.kernels import entry, inline, part
from dhpctl.native.packs import Pack, Tape, minimum, row, skip, total, where, zero

#: In training, a rollout is abandoned this many half-ranges beyond a limit.
LOST = 0.25
#: A costate target is cut to this many times the length that its cost-to-go suggests.
TRUST = 24.0


class Room(NamedTuple):
    """Where one thread works, leaving nothing that lasts. The critic is asked at steps `apart`."""

    lanes: Rollout
    critic: Potential
    apart: int


class Share(NamedTuple):
    """Some of the lanes: their fresh starts, where their last window ended, and their gradients."""

    pool: Tape
    age: Tape
    state: Tape
    actor_gradient: Singles
    critic_gradient: Singles


class Tuning(NamedTuple):
    """What changes from one problem, or one update, to the next."""

    discount: float
    trace: float  # from one of the critic's samples to the next
    lifetime: float  # steps after which a lane starts afresh
    failure: float  # for how many steps a lost lane's last cost is charged
    phase: int  # the first step that teaches the actor


@partial(entry, nogil=True)
def gradients(
    room: Room,
    share: Share,
    index: int,
    discount: float,
    trace: float,
    lifetime: float,
    failure: float,
    phase: int,
) -> None:
    """Continue each lane for a window of steps, and write both networks' gradients.

    Fresh lanes start from step `index` of the pool. The other numbers are a `Tuning`.
    """
    r, steps = room.lanes, len(room.lanes.cost)
    _restart(r, share, index, lifetime)
    for t in range(steps):
        choose(r, t)
        advance(r, t)
        alive = within(r, t + 1, LOST)
        if total(1 - alive):
            keep(r, t + 1, alive)
            row(r.cost, t)[r.cost.shape[1] - 1] *= where(alive, 1, failure)
    for i in range(r.state.shape[1]):
        row(share.state, 0)[i] = row(r.state, steps * r.substeps)[i]
    for gradient in (share.actor_gradient, share.critic_gradient):
        for i in range(len(gradient)):
            gradient[i] = 0
    _sweep(room, share, discount, trace, phase)


@inline
def _restart(r: Rollout, share: Share, index: int, lifetime: float) -> None:
    """Begin where the last window ended, or afresh in lanes that arrived, were lost or are old."""
    state, age = row(r.state, 0), row(share.age, 0)
    for i in range(r.state.shape[1]):
        state[i] = row(share.state, 0)[i]
    sense(r, 0)
    going = (gate(r, 0) > 0.2) * (age[0] < lifetime)
    age[0] = going * age[0] + len(r.cost)
    for i in range(r.state.shape[1]):
        state[i] = where(going, state[i], row(share.pool, index)[i])
    sense(r, 0)


@part
def _sweep(room: Room, share: Share, discount: float, trace: float, phase: int) -> None:
    """Carry costates and values back through the window, and add up the lessons of its steps.

    A step counts in inverse proportion to the root of its cost-to-go, so that near and far starts
    teach alike. No weighting of states moves the optimum.
    """
    r, critic, apart = room.lanes, room.critic, room.apart
    steps, n, said = len(r.cost), r.state.shape[1], row(critic.said, 0)
    span = apart * (len(critic.net.units) // 2)  # the steps whose lessons there is room for
    potential.estimate(critic, 0, r, steps)
    for i in range(n):
        row(r.target, steps)[i] = said[i]
    value = said[n]
    for t in range(steps - 1, -1, -1):
        costate_target(r, t, discount)
        value = minimum(step_cost(r, t) + discount * value, 1e9)
        target, size = row(r.target, t), potential.size(value)
        length = potential.length(critic, target)
        trusted = where(length < 1e15, minimum(TRUST * size / length, 1), 0)
        for i in range(n):
            target[i] = where(trusted, trusted * target[i], 0)
        if t % (apart // 2) == phase:  # neighbouring steps teach much the same
            _teach_actor(r, t % span // (apart // 2), t, trusted / size)
        if t % apart == 0:
            potential.estimate(critic, t % span // apart, r, t)
            potential.teach(critic, t % span // apart, r, t, value)
            for i in range(n):
                target[i] = said[i] + trace * (target[i] - said[i])
            value = said[n] + trace * (value - said[n])
        if t % span == 0:
            lessons = 2 * min(span, steps - t) // apart
            add_gradient(row(share.actor_gradient, 0), r.actor.net, lessons, t + phase, apart // 2)
            add_gradient(row(share.critic_gradient, 0), critic.net, lessons, 0, 1)


@part
def _teach_actor(r: Rollout, lesson: int, t: int, weight: Pack) -> None:
    """Leave step `t`'s lesson. A wish beyond a bound is pulled back if the optimum lies inside."""
    slope, slopes = row(r.scratch, 0), row(r.actor.net.slopes, lesson)
    returning = zero(slope)
    wish, action, wanted = row(r.actor.value, t), row(r.action, t), row(r.action_slope, t)
    for j in range(r.action.shape[1]):
        over = wish[j] - action[j]
        push = where(weight, wanted[j] * weight, 0)
        slope[j] = push * where(abs(over), over * push > 0, 1) / (1 + 0.2 * abs(over))
        returning += over * push > 0
    if total(returning):
        heads.teach(r.actor, t, slope, gate(r, t), slopes, 1 + r.features)
    else:  # the costates have just taken the same way back
        pulled = heads.pulled(r.actor)
        for i in range(1 + r.features, r.actor.net.slopes.shape[1]):
            slopes[i] = where(weight, weight * pulled[i], 0)


@partial(entry, nogil=True)
def trials(r: Rollout, starts: Tape, horizon: int, arrived: float, results: Tape) -> None:
    """Run the actor from each start until it arrives, fails or reaches the horizon.

    It has arrived once its squared distance is under `arrived`. A step of `results` is the cost,
    whether it kept within limits, the steps taken, and then the last state.
    """
    n = r.state.shape[1]
    state, later = row(r.state, 0), row(r.state, r.substeps)
    for block in range(len(starts)):
        result, last = row(results, block), skip(row(results, block), 3)
        for i in range(n):
            state[i] = last[i] = row(starts, block)[i]
        sense(r, 0)
        cost = steps = zero(state)
        going = safe = zero(state) + 1
        for _ in range(horizon):
            choose(r, 0)
            advance(r, 0)
            cost += where(going, step_cost(r, 0), 0)
            steps += going
            for i in range(n):
                last[i] = where(going, later[i], last[i])
            safe = where(going, within(r, 1, 1e-6), safe)
            going = going * safe * (distance(r, 1) > arrived)
            if not total(going):
                break
            for i in range(n):
                state[i] = where(going, later[i], 0)
            sense(r, 0)
        result[0], result[1], result[2] = cost, safe, steps
