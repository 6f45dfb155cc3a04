"""Rolling the model forward under the actor, and carrying costates back along the way."""

from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array, Singles
from dhpctl.learning import heads
from dhpctl.learning.graph import Graph, Settings
from dhpctl.learning.heads import Head, Weights
from dhpctl.native.compiler import call
from dhpctl.native.kernels import inline, kernel, part
from dhpctl.native.packs import Pack, Tape, maximum, minimum, row, skip, tape, where


class Routines(NamedTuple):
    """The addresses of a graph's compiled routines."""

    sense: int  # e -> features, low, high, gate, distance, excess
    sense_back: int = 0  # e, slope in those -> slope in e
    advance: int = 0  # e, a -> e a substep later
    advance_back: int = 0  # e, a, slope in the later e -> slope in e and a
    cost: int = 0  # e, a -> slope of the cost in e and a, the cost


class Rollout(NamedTuple):
    """A model and an actor, with room for some steps of some lanes.

    `state` has a step for each substep. `target` is λ°, what the critic should have said, and
    `action_slope` is the slope of the whole future's cost in the action. Costates are measured
    from `steady_costate`, which is zero unless the cost pulls away from the steady state.
    """

    routines: Routines
    constants: Array
    substeps: int
    features: int
    steady_costate: Singles
    actor: Head
    state: Tape
    sensed: Tape
    action: Tape
    cost: Tape
    target: Tape
    action_slope: Tape
    scratch: Tape


def rollout(
    graph: Graph,
    routines: Routines,
    settings: Settings,
    actor: Weights,
    shape: tuple[int, int],
) -> Rollout:
    """Return a rollout of `shape`, which is (steps, lanes)."""
    (steps, width), n, m = shape, graph.states, graph.actions
    sensed = graph.features + 2 * m + 3
    return Rollout(
        routines,
        graph.constants(settings),
        settings.substeps,
        graph.features,
        steady_costate=np.zeros(n, dtype=np.float32),
        actor=actor.head(steps + 1, width),
        state=tape(steps * settings.substeps + 1, n, width),
        sensed=tape(steps + 1, sensed, width),
        action=tape(steps + 1, m, width),
        cost=tape(steps, n + m + 1, width),
        target=tape(steps + 1, n, width),
        action_slope=tape(steps, m, width),
        scratch=tape(4, sensed, width),
    )


@inline
def gate(r: Rollout, t: int) -> Pack:
    """Return the gate: 0 at the steady state, rising to 1."""
    return row(r.sensed, t)[r.sensed.shape[1] - 3]  # type: ignore[no-any-return]


@inline
def distance(r: Rollout, t: int) -> Pack:
    """Return the squared distance from the steady state."""
    return row(r.sensed, t)[r.sensed.shape[1] - 2]  # type: ignore[no-any-return]


@inline
def step_cost(r: Rollout, t: int) -> Pack:
    """Return the cost of step `t`."""
    return row(r.cost, t)[r.cost.shape[1] - 1]  # type: ignore[no-any-return]


@inline
def within(r: Rollout, t: int, slack: float) -> Pack:
    """Return 1 where the state is finite and under `slack` beyond its limits, else 0."""
    return (row(r.sensed, t)[r.sensed.shape[1] - 1] < slack) * (distance(r, t) < 1e6)  # type: ignore[no-any-return]


@inline
def sense(r: Rollout, t: int) -> None:
    """Compute the features, action bounds and gate of step `t` from its state."""
    state = row(r.state, t * r.substeps)
    call(r.routines.sense, state, state, state, row(r.constants, 0), row(r.sensed, t))


@inline
def keep(r: Rollout, t: int, kept: Pack) -> None:
    """Move the lanes that are not `kept` to the steady state, where they teach nothing."""
    state = row(r.state, t * r.substeps)
    for i in range(r.state.shape[1]):
        state[i] = where(kept, state[i], 0)
    sense(r, t)


@inline
def choose(r: Rollout, t: int) -> None:
    """Evaluate the actor at step `t`, and bring its wish within the bounds."""
    state = row(r.state, t * r.substeps)
    heads.evaluate(r.actor, t, state, row(r.sensed, t), r.features, gate(r, t))
    wish, action, m = row(r.actor.value, t), row(r.action, t), r.action.shape[1]
    bounds = skip(row(r.sensed, t), r.features)
    for j in range(m):
        action[j] = minimum(maximum(wish[j], bounds[j]), bounds[m + j])


@kernel
def advance(r: Rollout, t: int) -> None:
    """Apply step `t`'s action: compute its cost and the next state."""
    action, first = row(r.action, t), t * r.substeps
    call(r.routines.cost, row(r.state, first), action, action, row(r.constants, 0), row(r.cost, t))
    for substep in range(r.substeps):
        now, later = row(r.state, first + substep), row(r.state, first + substep + 1)
        call(r.routines.advance, now, action, action, row(r.constants, min(substep, 1)), later)
    sense(r, t + 1)


@kernel
def costate_target(r: Rollout, t: int, discount: float) -> None:
    """Write what the critic should have said at step `t`, and the slope in the action.

        ∂Q/∂u = ∂U/∂u + γ Bᵀ λ(t+1)
        λ°(t) = ∂U/∂x + γ Aᵀ λ(t+1) + (∂u/∂x)ᵀ ∂Q/∂u

    λ(t+1) is read from `target[t + 1]`. DHP puts the critic's word there (Lendaris and Shannon,
    equation 6); VGL(λ) blends that with λ°(t+1) (Fairbank and Alonso, 2012).
    """
    n, m = r.state.shape[1], r.action.shape[1]
    target, slope, cost = row(r.target, t), row(r.action_slope, t), row(r.cost, t)
    later, steady = row(r.target, t + 1), row(r.steady_costate, 0)
    for i in range(n):
        target[i] = steady[i] + discount * later[i]
    for j in range(m):
        slope[j] = cost[n + j]
    back, action = row(r.scratch, 0), row(r.action, t)
    for substep in range(r.substeps - 1, -1, -1):
        state, constants = row(r.state, t * r.substeps + substep), row(r.constants, min(substep, 1))
        call(r.routines.advance_back, state, action, target, constants, back)
        for i in range(n):
            target[i] = back[i]
        for j in range(m):
            slope[j] += back[n + j]
    _add_actor_pull(r, t)
    for i in range(n):
        target[i] += cost[i] - steady[i]


@part
def _add_actor_pull(r: Rollout, t: int) -> None:
    """Add (∂u/∂x)ᵀ ∂Q/∂u to the target."""
    m, target = r.action.shape[1], row(r.target, t)
    wish, slope = row(r.actor.value, t), row(r.action_slope, t)
    wish_slope, sensed_slope, back = row(r.scratch, 1), row(r.scratch, 2), row(r.scratch, 3)
    bounds, bound_slope = skip(row(r.sensed, t), r.features), skip(sensed_slope, r.features)
    for j in range(m):
        below, above = wish[j] < bounds[j], wish[j] > bounds[m + j]
        wish_slope[j] = (1 - below - above) * slope[j]
        bound_slope[j], bound_slope[m + j] = below * slope[j], above * slope[j]
    bound_slope[2 * m] = heads.pull(r.actor, t, wish_slope, gate(r, t), target)
    for i in range(r.features):
        sensed_slope[i] = heads.pulled(r.actor)[1 + i]
    state = row(r.state, t * r.substeps)
    call(r.routines.sense_back, state, sensed_slope, state, row(r.constants, 0), back)
    for i in range(r.state.shape[1]):
        target[i] += back[i]
