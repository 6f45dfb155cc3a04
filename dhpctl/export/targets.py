"""The steady point for new targets, sought as `Problem.retarget` seeks it."""

import math
from collections.abc import Callable

import casadi as ca
import numpy as np

from dhpctl.arrays import Flags
from dhpctl.dynamics.problem import TARGET_SLACK, Problem
from dhpctl.dynamics.steady import TOLERANCE, Balance
from dhpctl.export.algebra import convex, solve
from dhpctl.export.script import Value

#: Steps towards a steady point, and towards the cheapest one.
NEWTON, DESCENT = 50, 200
#: A least-norm step ignores directions with less slope than this.
RIDGE = 1e-7
#: What a squared half-range from the preferred point costs. It settles ties.
NEARNESS = 1e-9


def allowed(problem: Problem, target: Value) -> Value:
    """Return whether every weighted target is within its range and limits."""
    (low, high), s = problem.observed.range, target.script
    if problem.observed.wraps.any():
        turns = s.apply("floor", (target - low) / math.tau)
        target = target - problem.observed.wraps * math.tau * turns
    low, high = np.maximum(low, problem.bounds[0]), np.minimum(high, problem.bounds[1])
    within: Value = (target >= low) & (target <= high) | (problem.weight == 0)
    return within.all()


def steady_point(problem: Problem, target: Value) -> tuple[Value, Value]:
    """Return the point [x; u] that holds `target`, and whether there is one."""
    s, balance = target.script, problem.balance
    usual, fixed, spans, exact = problem.wishes(problem.steady.target)
    sources = np.zeros(len(usual), dtype=int)
    for observation, state in problem.direct.items():
        sources[state] = observation if problem.weight[observation] else sources[state]
    preferred = s.value(fixed).where(target[0, sources], usual)
    point, found = s.variable(preferred), s.variable(0)
    if exact:
        draws = np.random.default_rng(0).uniform(spans[0], spans[1], (10, len(usual)))
        guesses = s.value([usual, spans.mean(axis=0), *draws])
        with s.repeat(guesses.rows) as (index, going):
            point.set(s.value(fixed).where(preferred, guesses.row(index)))
            found.set(_newton(balance, point, ~fixed))
            going.set(~found)
    with s.when(~found | bool(problem.own_cost)):
        near = found.where(point, preferred)
        starts = s.below(near, spans.mean(axis=0), problem.steady.point)
        least = s.variable(found.where(_objective(problem, point, target), np.inf))
        with s.repeat(starts.rows) as (index, _):
            tried = s.variable(starts.row(index))
            _descend(problem, tried, near, target)
            held = _newton(balance, tried, np.ones(len(usual), dtype=bool))
            with s.when(held & ((cost := _objective(problem, tried, target)) < least - 1e-12)):
                least.set(cost)
                point.set(tried)
        found.set(least.finite())
        if not problem.own_cost:
            missed = s.call(lambda z, wanted: _missed(problem, z, wanted), point, target)
            found.set(found & (abs(missed) <= TARGET_SLACK).all())
    return point, found


def _missed(problem: Problem, z: ca.SX, target: ca.SX) -> ca.SX:
    n, observed = len(problem.states), problem.observed
    error = observed.error(problem.output(z[:n], z[n:], problem.values), target)
    return error * ((problem.weight > 0) / observed.scale)


def _cost(problem: Problem, z: ca.SX, target: ca.SX) -> ca.SX:
    if not problem.own_cost:
        return ca.sumsqr(_missed(problem, z, target))
    x, u, p = z[: len(problem.states)], z[len(problem.states) :], problem.values
    return problem.cost(x, problem.output(x, u, p), u, p, target, u)


def _objective(problem: Problem, point: Value, target: Value) -> Value:
    return point.script.call(lambda z, wanted: _cost(problem, z, wanted), point, target)


def _drift(balance: Balance, point: Value) -> tuple[Value, Value]:
    """Return the drift as a column and its slope, with each row of the slope of unit length."""
    s = point.script
    both = s.call(lambda z: ca.horzcat(*balance.drift(z)), point).reshape(-1, point.size + 1)
    slope = both[:, 1:] * balance.scale
    size = s.apply("sqrt", (slope * slope).sums()).at_least(1e-30)
    return both[:, :1] / size, slope / size


def _move(
    balance: Balance,
    point: Value,
    free: Flags,
    wish: Callable[[Value], Value],
    passes: int,
    reach: Value,
) -> Value:
    """Step by at most `reach`, without the entries that press on a bound. Return the length.

    Given which entries move, `wish` returns their step, and which way the others would go.
    """
    s = point.script
    moving, step = s.variable(free), s.variable(np.zeros(point.size))
    with s.repeat(passes) as (_, going):
        pull = wish(moving)
        step.set(pull * moving)
        pressing = (point <= balance.low) & (pull < 0) | (point >= balance.high) & (pull > 0)
        going.set(moving.differs(unhindered := ~pressing & free).max())
        moving.set(unhindered)
    longest = step.finite().all().where(abs(step).max(), 0)
    moved = point + step / (longest / reach).at_least(1) * balance.scale
    point.set(moved.clip(balance.low, balance.high))
    return longest


def _newton(balance: Balance, point: Value, free: Flags) -> Value:
    """Move `point` as `Balance.newton` does, and return whether it has come to rest."""
    s, size = point.script, point.size
    found = s.variable(0)
    point.set(point.clip(balance.low, balance.high))
    with s.repeat(NEWTON) as (_, going):
        drift, slope = _drift(balance, point)
        found.set((abs(drift) < TOLERANCE).all())
        going.set(~found)

        def least_norm(moving: Value) -> Value:
            ridged = s.below(slope * moving, RIDGE * np.eye(size))
            return solve(ridged, s.below(-drift, np.zeros((size, 1)))).T

        with s.when(going):
            going.set(_move(balance, point, free, least_norm, 2, s.value(1)) >= TOLERANCE / 100)
    return found


def _descend(problem: Problem, point: Value, near: Value, target: Value) -> None:
    """Move `point` to the cheapest steady one by quadratic programs, in the place of IPOPT."""
    s, balance, size = point.script, problem.balance, point.size

    def quadratic(z: ca.SX, wanted: ca.SX) -> ca.SX:
        curvature, gradient = ca.hessian(_cost(problem, z, wanted), z)
        if not problem.own_cost:
            slope = ca.jacobian(_missed(problem, z, wanted), z)
            curvature = 2 * slope.T @ slope
        return ca.vertcat(gradient.T, ca.diag(balance.scale) @ curvature) @ ca.diag(balance.scale)

    reach = s.variable(1)
    with s.repeat(DESCENT) as (_, going):
        drift, slope = _drift(balance, point)
        both = s.call(quadratic, point, target).reshape(-1, size)
        gradient = both[0] + 2 * NEARNESS * (point - near) / balance.scale
        H = convex(both[1:]) if problem.own_cost else both[1:]

        def stationary(moving: Value) -> Value:
            J = slope * moving
            curvature = H * moving * moving.T + np.eye(size) * moving.where(2 * NEARNESS, 1)
            system = s.below(s.beside(curvature, J.T), s.beside(J, -1e-12 * np.eye(J.rows)))
            solved = solve(system, -s.below((gradient * moving).T, drift)).T
            step, prices = solved[0, :size], solved[0, size:]
            return moving.where(step, -(gradient + step @ H + prices @ slope))

        free = np.ones(size, dtype=bool)
        going.set(_move(balance, point, free, stationary, size, reach) > TOLERANCE)
        reach.set(0.9 * reach)
