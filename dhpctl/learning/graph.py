"""The problem as learners see it: scaled errors in, scaled actions out.

The learner's state e is each state's distance from its steady value, in half-ranges,
followed by the previous value of each action that has a rate limit. Its action a is the distance
from the steady action in half-spans, or under a rate limit the share of the allowed change.
Wrapped angles, limits and rate limits are all dealt with here, so kernels have no special cases.
"""

import pickle
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import casadi as ca
import numpy as np

from dhpctl.arrays import Array
from dhpctl.dynamics.problem import Problem
from dhpctl.dynamics.program import evaluate, function_of
from dhpctl.dynamics.steady import Steady
from dhpctl.learning.riccati import Linear
from dhpctl.native.compiler import Compiled, Routine, compile_routines

#: Within about this distance of the steady state, in half-ranges, the Riccati solution
#: rules, unless training finds that it must be less.
GATE = 0.1
#: Rollouts trained on at once.
LANES = 32
#: From this many hidden units in the actor, the lanes are in two halves, for two threads to share.
LARGE = 128
#: A rollout this many half-ranges away has failed, limits or not.
FAR = 20.0
#: The penalty for nearing an observation's limit starts this many half-ranges before it.
MARGIN = 0.02
#: Being this many half-ranges beyond where a learned model is trusted costs as much as a limit.
GUESS = 0.25


class Settings(NamedTuple):
    """The run-time numbers in the graph."""

    steady: Steady
    watched: Array  # 1 for each state that counts towards the distance from steady, else 0
    periods: int = 1  # for which each action is held
    substeps: int = 1
    cost_unit: float = 1.0
    cost_offset: float = 0.0
    barrier: float = 0.0  # the penalty at a limit, in cost units
    gate: float = GATE


def _secants(function: Callable[[Array], Array], size: int) -> Array:
    """Return a function's slopes across the gate, rather than at its very centre.

    They are exact for a linear plant and a quadratic cost. Unlike derivatives, they are also
    useful for steep friction, a dead zone, |x| or x⁴.
    """
    values = function(GATE / 2 * np.hstack([np.eye(size), -np.eye(size)]))
    return (values[:, :size] - values[:, size:]) / GATE


class Parts(NamedTuple):
    """The graph's pieces, for building other routines. Each takes the constants last."""

    state: ca.Function  # x, last action -> e
    action: ca.Function  # a, last action -> u
    physical: ca.Function  # e -> x, and the steady action
    reach: ca.Function  # -> the change in u for a unit of a
    features: ca.Function  # e -> the networks' inputs
    bounds: ca.Function  # e -> [low; high] of a
    advance: ca.Function  # e, a -> e a period later
    cost: ca.Function  # e, a -> the cost


class Graph:
    """The routines of one problem, as functions of (a, b, c, constants)."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        n, m = len(problem.states), len(problem.rate_limit)
        self.slewed = np.flatnonzero(np.isfinite(problem.rate_limit))
        self.states, self.actions = n + len(self.slewed), m
        #: The lanes in a pack, in training.
        self.width = LANES // (1 + (sum(problem.learner.actor_hidden or []) >= LARGE))
        self.features = self.states + int(problem.states.wraps.sum())
        #: How fast each state's first feature moves with it, at the steady state.
        self.feature_slopes = np.ones(self.states)
        self.feature_slopes[:n] = np.where(
            problem.states.wraps, np.maximum(problem.states.scale, 1), 1
        )
        sizes = [len(problem.values), len(problem.observed), n, m, self.states, m, 1, 1, 1, 1, 1]
        self.symbols = ca.SX.sym("constants", sum(sizes))
        (
            self.p,
            self.target,
            self._x0,
            self._u0,
            self._watched,
            self._reach,
            self.h,
            self._unit,
            self._offset,
            self._barrier,
            self._gate,
        ) = ca.vertsplit(self.symbols, np.cumsum([0, *sizes]).tolist())
        self._e, self._a = ca.SX.sym("e", self.states), ca.SX.sym("a", m)
        self._x = self._x0 + problem.states.scale * self._e[:n]
        self._base, self._size = ca.SX(self._u0), ca.SX(problem.action_scale)
        for extra, index in enumerate(self.slewed, start=n):
            self._base[index] += problem.action_scale[index] * self._e[extra]
            self._size[index] = self._reach[index]
        self._u = self._base + self._size * self._a
        self._next = self._scaled(problem.step(self._x, self._u, self.p, self.h), self._u)
        self._y = problem.output(self._x, self._u, self.p)
        cost = problem.cost(self._x, self._y, self._u, self.p, self.target, self._u0)
        self._cost = (cost - self._offset) / self._unit
        both = ca.vertcat(self._e, self._a)
        self._wide: dict[bool, Compiled] = {}
        self.moves = function_of([both, self.symbols], self._next)
        self.cost_and_slopes = ca.Function(
            "costs",
            [both, self.symbols],
            [ca.densify(self._cost), ca.densify(ca.gradient(self._cost, both))],
        )

    def __reduce__(self) -> tuple[Callable[[bytes], "Graph"], tuple[bytes]]:
        return _rebuilt, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(self.problem)

    def constants(self, settings: Settings) -> Array:
        """Return two rows: the constants for the first substep of an action, and for the rest."""
        problem = self.problem
        span = settings.periods * problem.scenario.period
        reach = np.minimum(problem.rate_limit * span, 2 * problem.action_scale)
        costs = settings.cost_unit, settings.cost_offset, settings.barrier
        scalars = (span / settings.substeps, *costs, settings.gate)
        head = (*settings.steady, settings.watched)
        return np.concatenate([*head, reach, scalars, *head, 0 * reach, scalars]).reshape(2, -1)

    def routines(self, count: int | None = None) -> list[Routine]:
        """Return the first `count` of what rollouts call, in the order of `rollouts.Routines`."""
        e, a = self._e, self._a
        sensed, later = self._sensed(), ca.SX.sym("costate", self.states)
        pull = ca.SX.sym("pull", sensed.numel())
        both = ca.vertcat(e, a)
        trained = self._cost + self._barrier * self._nearness()
        return [
            self.routine([e], sensed),
            self.routine([e, pull], ca.gradient(ca.dot(pull[:-2], sensed[:-2]), e)),
            self.routine([e, a], self._next),
            self.routine([e, a, later], ca.gradient(ca.dot(later, self._next), both)),
            self.routine([e, a], ca.vertcat(ca.gradient(trained, both), trained)),
        ][:count]

    def wide_code(self, parameters: Array) -> Compiled:
        """Return the routines compiled for training, with a correction if `parameters` has one."""
        written = not parameters[len(self.problem.model.values) :].any()
        if written not in self._wide:
            routines = map(self._uncorrected, self.routines()) if written else self.routines()
            self._wide[written] = compile_routines(list(routines), self.width)
        return self._wide[written]

    def _uncorrected(self, routine: Routine) -> Routine:
        *arguments, constants = routine.function.sx_in()
        entries, own = constants.elements(), len(self.problem.model.values)
        entries[own : len(self.problem.values)] = [0] * (len(self.problem.values) - own)
        result = routine.function(*arguments, ca.vertcat(*entries))
        return routine._replace(function=function_of([*arguments, constants], result))

    def conversions(self) -> list[Routine]:
        """Return, in the order of `policy.Conversions`, what acting on a real plant calls."""
        problem = self.problem
        x, last = ca.SX.sym("x", len(problem.states)), ca.SX.sym("last", self.actions)
        step = np.minimum(problem.rate_limit * problem.scenario.period, 1e300)
        base = ca.SX(self._u0)
        for index in self.slewed:
            base[index] = last[index]
        action = ca.fmin(ca.fmax(base + self._size * self._a, last - step), last + step)
        action = ca.fmin(ca.fmax(action, problem.limits[0]), problem.limits[1])
        return [
            self.routine([x, last], ca.fmin(ca.fmax(self._scaled(x, last), -1e3), 1e3), "dddp"),
            self.routine([self._a, last], action, "pddd"),
            self.routine([x, last], problem.step(x, last, self.p, self.h), "dddd"),
        ]

    def parts(self) -> Parts:
        """Return the pieces, at the plant's own period."""
        e, a, constants, sensed = self._e, self._a, self.symbols, self._sensed()
        later, held = self._next, ca.substitute(self._next, self._reach, 0 * self._reach)
        for _ in range(self.problem.substeps - 1):
            later = ca.substitute(held, e, later)
        state, action = (
            function_of(
                [*each.function.sx_in()[:2], each.function.sx_in(3)],
                each.function(*each.function.sx_in()),
            )
            for each in self.conversions()[:2]
        )
        return Parts(
            state,
            action,
            ca.Function("physical", [e, constants], [self._x, self._u0]),
            function_of([constants], self._size),
            function_of([e, constants], sensed[: self.features]),
            function_of([e, constants], sensed[self.features : -3]),
            function_of([e, a, constants], later),
            function_of([e, a, constants], self._cost),
        )

    def _linear(self, settings: Settings) -> tuple[Array, Array]:
        """Return A and B at the steady state, over one held action."""
        n, size = self.states, self.states + self.actions
        first, rest = np.eye(size), np.eye(size)
        steps = (first, rest)[: settings.substeps]
        for step, constants in zip(steps, self.constants(settings), strict=False):
            step[:n] = _secants(partial(self._moved, constants), size)
        whole = np.linalg.matrix_power(rest, settings.substeps - 1) @ first
        return whole[:n, :n], whole[:n, n:]

    def _moved(self, constants: Array, points: Array) -> Array:
        return evaluate(self.moves, points, constants)[0]

    def costs(self, points: Array, settings: Settings) -> tuple[Array, Array]:
        """Return the cost and its gradient at each column [e; a] of `points`."""
        values, slopes = evaluate(self.cost_and_slopes, points, self.constants(settings)[0])
        return values.ravel(), slopes

    def linear_quadratic(self, settings: Settings) -> Linear:
        """Return the problem near the steady state, with a cost made strictly convex."""
        curvature = (
            _secants(lambda points: self.costs(points, settings)[1], self.states + self.actions) / 2
        )
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        floor = max(values[-1], 1e-6) * np.repeat([1e-13, 1e-9], [self.states, self.actions])
        H = vectors * np.maximum(values, 0) @ vectors.T + np.diag(floor)
        return Linear(*self._linear(settings), H)

    def routine(self, arguments: list[ca.SX], result: ca.SX, kinds: str = "pppp") -> Routine:
        """Return `result` as a routine of up to three `arguments` and the constants."""
        unused = [ca.SX(0, 1)] * (3 - len(arguments))
        return Routine(function_of([*arguments, *unused, self.symbols], result), kinds)

    def _scaled(self, x: ca.SX, u: ca.SX) -> ca.SX:
        problem = self.problem
        error = problem.states.error(x, self._x0) * (problem.relevant / problem.states.scale)
        held = ((u - self._u0) / problem.action_scale).elements()
        return ca.vertcat(error, *(held[index] for index in self.slewed))

    def _sensed(self) -> ca.SX:
        """Return the networks' inputs, the action bounds, the gate, the distance and the excess."""
        problem, e = self.problem, self._e
        features, squares = e.elements(), (e * e).elements()
        for index in np.flatnonzero(problem.states.wraps):
            angle, size = (
                e[index] * problem.states.scale[index],
                min(problem.states.scale[index], 1),
            )
            features[index] = ca.sin(angle) / size
            features.append((1 - ca.cos(angle)) / size)
        low, high = ((limit - self._base) / self._size for limit in problem.limits)
        for index in self.slewed:
            low[index], high[index] = ca.fmax(low[index], -1), ca.fmin(high[index], 1)
        distance = ca.dot(self._watched, ca.vertcat(*squares))
        gate = 1 - self._gate**4 / (distance**2 + self._gate**4 + 1e-300)
        beyond = [over for over, _ in self._beyond_limits()]
        excess = ca.mmax(ca.vertcat(ca.sqrt(distance) - FAR, *beyond))
        return ca.vertcat(*features, low, high, gate, distance, excess)

    def _beyond_limits(self) -> list[tuple[ca.SX, ca.SX]]:
        """Return how far past each limit the state is, and the steady state's room, both scaled."""
        problem, pairs = self.problem, []
        steady = problem.output(self._x0, self._u0, self.p)
        for sign, limits in zip((-1, 1), problem.bounds, strict=True):
            over = (sign * (self._y - limits) / problem.observed.scale).elements()
            room = (sign * (limits - steady) / problem.observed.scale).elements()
            pairs += [(over[index], room[index]) for index in np.flatnonzero(np.isfinite(limits))]
        return pairs

    def _nearness(self) -> ca.SX:
        """Return a penalty that is 0 until the margin, 1 at a limit, and linear far beyond."""
        penalty = ca.SX(0)
        for over, room in self._beyond_limits():
            depth = ca.fmax(1 + over / ca.fmax(ca.fmin(room / 2, MARGIN), MARGIN / 20), 0)
            penalty += depth**2 - ca.fmax(depth - 2, 0) ** 2
        return penalty + self._guesswork()

    def _guesswork(self) -> ca.SX:
        """Return a like penalty for leaving the region in which a learned model is trusted."""
        empirical, penalty = self.problem.model.empirical, ca.SX(0)
        for index, (low, high) in enumerate(empirical.trusted.T.tolist() if empirical else []):
            x, steady, size = self._x[index], self._x0[index], self.problem.states.scale[index]
            low, high = ca.fmin(low, steady - GATE * size), ca.fmax(high, steady + GATE * size)
            depth = ca.fmax(ca.fmax(low - x, x - high), 0) / (GUESS * size)
            penalty += depth**2 - ca.fmax(depth - 2, 0) ** 2
        return penalty


@lru_cache(2)
def _rebuilt(problem: bytes) -> Graph:
    """Return a graph in the worker process, which is sent the same one again and again."""
    return Graph(pickle.loads(problem))
