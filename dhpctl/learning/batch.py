"""The kernels of mini-batch VGL(λ): one batch's gradients, and whole trials of an actor."""

from functools import partial
from typing import NamedTuple

from dhpctl.learning import heads, potential
from dhpctl.learning.network import weight_gradient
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
from dhpctl.native.packs import Pack, Row, Tape, minimum, row, skip, total, where, zero

#: In training, a rollout is abandoned this many half-ranges beyond a limit.
LOST = 0.25
#: A costate target is cut to this many times the length that its cost-to-go suggests.
TRUST = 24.0


class Share(NamedTuple):
    """The lanes that one thread works on, with its own gradients."""

    lanes: Rollout
    critic: Potential
    pool: Tape
    age: Tape

    def kept(self) -> dict[str, Tape]:
        """Return the tapes that one update leaves for the next."""
        last = {"state": self.lanes.state[-1:], "sensed": self.lanes.sensed[-1:]}
        return {"pool": self.pool, "age": self.age} | last


class Tuning(NamedTuple):
    """What changes from one problem, or one update, to the next."""

    discount: float
    trace: float  # from one of the critic's samples to the next
    lifetime: float  # steps after which a lane starts afresh
    failure: float  # for how many steps a lost lane's last cost is charged


@partial(entry, nogil=True)
def gradients(
    share: Share, index: int, discount: float, trace: float, lifetime: float, failure: float
) -> None:
    """Continue each lane for a window of steps, and write both networks' gradients.

    Fresh lanes start from step `index` of the pool. The other numbers are a `Tuning`.
    """
    r, critic = share.lanes, share.critic
    steps, samples = len(r.cost), len(critic.said) - 1
    _restart(r, row(share.pool, index), row(share.age, 0), lifetime)
    for t in range(steps):
        choose(r, t)
        advance(r, t)
        alive = within(r, t + 1, LOST)
        if total(1 - alive):
            keep(r, t + 1, alive)
            row(r.cost, t)[r.cost.shape[1] - 1] *= where(alive, 1, failure)
    _sweep(r, critic, discount, trace)
    weight_gradient(r.actor.net, 2 * samples, steps // samples // 2)
    weight_gradient(critic.net, 2 * samples, 1)


@inline
def _restart(r: Rollout, fresh: Row, age: Row, lifetime: float) -> None:
    """Begin where the last window ended, or afresh in lanes that arrived, were lost or are old."""
    steps = len(r.cost)
    going = (gate(r, steps) > 0.2) * (age[0] < lifetime)
    age[0] = going * age[0] + steps
    state, last = row(r.state, 0), row(r.state, steps * r.substeps)
    for i in range(r.state.shape[1]):
        state[i] = where(going, last[i], fresh[i])
    sense(r, 0)


@part
def _sweep(r: Rollout, critic: Potential, discount: float, trace: float) -> None:
    """Carry costates and values back through the window, leaving lessons in the networks.

    A step counts in inverse proportion to the root of its cost-to-go, so that near and far starts
    teach alike. No weighting of states moves the optimum.
    """
    steps, samples, n = len(r.cost), len(critic.said) - 1, r.state.shape[1]
    apart = steps // samples
    potential.estimate(critic, samples, r, steps)
    for i in range(n):
        row(r.target, steps)[i] = row(critic.said, samples)[i]
    value = row(critic.said, samples)[n]
    for t in range(steps - 1, -1, -1):
        costate_target(r, t, discount)
        value = minimum(step_cost(r, t) + discount * value, 1e9)
        target, size = row(r.target, t), potential.size(value)
        length = potential.length(critic, target)
        trusted = where(length < 1e15, minimum(TRUST * size / length, 1), 0)
        for i in range(n):
            target[i] = where(trusted, trusted * target[i], 0)
        if t % (apart // 2) == 0:  # neighbouring steps teach much the same
            _teach_actor(r, t, trusted / size)
        if t % apart == 0:
            potential.estimate(critic, t // apart, r, t)
            potential.teach(critic, t // apart, r, t, value)
            said = row(critic.said, t // apart)
            for i in range(n):
                target[i] = said[i] + trace * (target[i] - said[i])
            value = said[n] + trace * (value - said[n])


@part
def _teach_actor(r: Rollout, t: int, weight: Pack) -> None:
    """Leave the actor's lesson. A wish beyond a bound is pulled back if the optimum lies inside."""
    slope, slopes = row(r.scratch, 0), row(r.actor.net.slopes, t)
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
