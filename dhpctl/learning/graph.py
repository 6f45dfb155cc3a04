"""The problem as learners see it: scaled errors in, scaled actions out.

The learner's state e is each observation's distance from its steady value, in half-ranges,
followed by the previous value of each action that has a rate limit. Its action a is the distance
from the steady action in half-spans, or under a rate limit the share of the allowed change.
Wrapped angles, limits and rate limits are all dealt with here, so kernels have no special cases.
"""

from collections.abc import Callable
from typing import NamedTuple

import casadi as ca
import numpy as np

from dhpctl.arrays import Array
from dhpctl.dynamics.problem import Problem, Steady
from dhpctl.dynamics.program import function_of
from dhpctl.dynamics.riccati import Linear
from dhpctl.native.compiler import Routine

#: Within about this distance of the steady state, in half-ranges, the Riccati solution
#: rules, unless training finds that it must be less.
GATE = 0.1
#: A rollout this many half-ranges away has failed, limits or not.
FAR = 20.0
#: The penalty for nearing an observation's limit starts this many half-ranges before it.
MARGIN = 0.02


class Settings(NamedTuple):
    """The run-time numbers in the graph, other than the model's parameters."""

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


class Graph:
    """The routines of one problem, as functions of (a, b, c, constants)."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        n, m = len(problem.scale), len(problem.rate)
        self.slewed = np.flatnonzero(np.isfinite(problem.rate))
        self.states, self.actions = n + len(self.slewed), m
        self.features = self.states + int(problem.wraps.sum())
        #: How fast each state's first feature moves with it, at the steady state.
        self.feature_slopes = np.ones(self.states)
        self.feature_slopes[:n] = np.where(problem.wraps, np.maximum(problem.scale, 1), 1)
        sizes = [len(problem.model.values), n, n, m, self.states, m, 1, 1, 1, 1, 1]
        self._constants = ca.SX.sym("constants", sum(sizes))
        (
            self._p,
            self._target,
            self._x0,
            self._u0,
            self._watched,
            self._reach,
            self._h,
            self._unit,
            self._offset,
            self._barrier,
            self._gate,
        ) = ca.vertsplit(self._constants, np.cumsum([0, *sizes]).tolist())
        self._e, self._a = ca.SX.sym("e", self.states), ca.SX.sym("a", m)
        self._x = self._x0 + problem.scale * self._e[:n]
        self._base, self._size = ca.SX(self._u0), ca.SX(problem.action_scale)
        for extra, index in enumerate(self.slewed, start=n):
            self._base[index] += problem.action_scale[index] * self._e[extra]
            self._size[index] = self._reach[index]
        self._u = self._base + self._size * self._a
        self._next = self._scaled(problem.step(self._x, self._u, self._p, self._h), self._u)
        cost = problem.cost(self._x, self._u, self._p, self._target, self._u0)
        self._cost = (cost - self._offset) / self._unit
        both = ca.vertcat(self._e, self._a)
        self._moves = function_of([both, self._constants], self._next)
        self._costs = ca.Function(
            "costs", [both, self._constants], [self._cost, ca.gradient(self._cost, both)]
        )

    def constants(self, settings: Settings) -> Array:
        """Return two rows: the constants for the first substep of an action, and for the rest."""
        problem = self.problem
        span = settings.periods * problem.scenario.period
        reach = np.minimum(problem.rate * span, 2 * problem.action_scale)
        scalars = (span / settings.substeps, *settings[-4:])
        head = (problem.model.values, *settings.steady, settings.watched)
        return np.array([np.hstack([*head, reach * first, scalars]) for first in (1, 0)])

    def routines(self, count: int | None = None) -> list[Routine]:
        """Return the first `count` of what rollouts call, in the order of `rollouts.Routines`."""
        e, a = self._e, self._a
        sensed, later = self._sensed(), ca.SX.sym("costate", self.states)
        pull = ca.SX.sym("pull", sensed.numel())
        both = ca.vertcat(e, a)
        trained = self._cost + self._barrier * self._nearness()
        return [
            self._routine([e], sensed),
            self._routine([e, pull], ca.gradient(ca.dot(pull[:-2], sensed[:-2]), e)),
            self._routine([e, a], self._next),
            self._routine([e, a, later], ca.gradient(ca.dot(later, self._next), both)),
            self._routine([e, a], ca.vertcat(ca.gradient(trained, both), trained)),
        ][:count]

    def conversions(self) -> list[Routine]:
        """Return, in the order of `policy.Conversions`, what acting on a real plant calls."""
        problem = self.problem
        x, last = ca.SX.sym("x", len(problem.scale)), ca.SX.sym("last", self.actions)
        step = np.minimum(problem.rate * problem.scenario.period, 1e300)
        base = ca.SX(self._u0)
        for index in self.slewed:
            base[index] = last[index]
        action = ca.fmin(ca.fmax(base + self._size * self._a, last - step), last + step)
        action = ca.fmin(ca.fmax(action, problem.limits[0]), problem.limits[1])
        return [
            self._routine([x, last], ca.fmin(ca.fmax(self._scaled(x, last), -1e3), 1e3), "dddp"),
            self._routine([self._a, last], action, "pddd"),
            self._routine([x, last], problem.step(x, last, self._p, self._h), "dddd"),
        ]

    def _linear(self, settings: Settings) -> tuple[Array, Array]:
        """Return A and B at the steady state, over one held action."""
        n, size = self.states, self.states + self.actions
        first, rest = np.eye(size), np.eye(size)
        for step, constants in zip((first, rest), self.constants(settings), strict=True):
            step[:n] = _secants(lambda points, c=constants: self._moves(points, c).full(), size)  # type: ignore[misc]
        whole = np.linalg.matrix_power(rest, settings.substeps - 1) @ first
        return whole[:n, :n], whole[:n, n:]

    def costs(self, points: Array, settings: Settings) -> tuple[Array, Array]:
        """Return the cost and its gradient at each column [e; a] of `points`."""
        values, slopes = self._costs(points, self.constants(settings)[0])
        return values.full().ravel(), slopes.full()

    def linear_quadratic(self, settings: Settings) -> Linear:
        """Return the problem near the steady state, with a cost made strictly convex."""
        curvature = (
            _secants(lambda points: self.costs(points, settings)[1], self.states + self.actions) / 2
        )
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        floor = max(values[-1], 1e-6) * np.repeat([1e-13, 1e-9], [self.states, self.actions])
        H = vectors * np.maximum(values, 0) @ vectors.T + np.diag(floor)
        return Linear(*self._linear(settings), H)

    def _routine(self, arguments: list[ca.SX], result: ca.SX, kinds: str = "pppp") -> Routine:
        unused = [ca.SX(0, 1)] * (3 - len(arguments))
        return Routine(function_of([*arguments, *unused, self._constants], result), kinds)

    def _scaled(self, x: ca.SX, u: ca.SX) -> ca.SX:
        problem = self.problem
        error = problem.error(x, self._x0) * (problem.relevant / problem.scale)
        held = ((u - self._u0) / problem.action_scale).elements()
        return ca.vertcat(error, *(held[index] for index in self.slewed))

    def _sensed(self) -> ca.SX:
        """Return the networks' inputs, the action bounds, the gate, the distance and the excess."""
        problem, e = self.problem, self._e
        features, squares = e.elements(), (e * e).elements()
        for index in np.flatnonzero(problem.wraps):
            angle, size = e[index] * problem.scale[index], min(problem.scale[index], 1)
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
        for sign, limits in zip((-1, 1), problem.bounds, strict=True):
            for index in np.flatnonzero(np.isfinite(limits)):
                room = sign * (limits[index] - self._x0[index]) / problem.scale[index]
                pairs.append((sign * self._e[index] - room, room))
        return pairs

    def _nearness(self) -> ca.SX:
        """Return a penalty that is 0 until the margin, 1 at a limit, and linear far beyond."""
        penalty = ca.SX(0)
        for over, room in self._beyond_limits():
            depth = ca.fmax(1 + over / ca.fmax(ca.fmin(room / 2, MARGIN), MARGIN / 20), 0)
            penalty += depth**2 - ca.fmax(depth - 2, 0) ** 2
        return penalty
