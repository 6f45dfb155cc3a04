"""What a frozen controller steers for, and its linear design there: `Adapter` without learning."""

from collections.abc import Callable
from typing import Any

import casadi as ca
import numpy as np

from dhpctl.adaptation.adapter import APART, DESIGNS, NEAR
from dhpctl.adaptation.pilot import LINEAR, STALE
from dhpctl.control.loop import Loop
from dhpctl.export import algebra
from dhpctl.export.script import Script, Value
from dhpctl.learning.graph import GATE
from dhpctl.learning.plan import NO_DISCOUNT, STEPS_TO_SETTLE


class Course:
    """The graph's constants that can change. The rest are written into the equations."""

    def __init__(self, s: Script, loop: Loop) -> None:
        self._s, self._loop, self._graph = s, loop, loop.engine.graph
        problem, self._local = loop.problem, loop.pilot.local
        self._problem, self._constants = problem, loop.pilot.policy.rollout.constants
        own, count = len(problem.model.values), len(problem.scenario.inputs)
        self._inputs = np.arange(own - count, own)
        sizes = len(problem.values), len(problem.observed), len(loop.nominal.point)
        ends = np.cumsum([*sizes, self._graph.states])
        self._values, *live, _ = np.split(self._constants[0], ends)
        self._places = [*self._inputs, *range(ends[0], ends[-1]), self._constants.shape[1] - 1]
        self.inputs = [s.remembered(self._values[self._inputs])] if count else []
        self.target, self.point, self._watched = map(s.remembered, live)
        self._gate, self.gain = s.remembered(self._constants[0, -1]), s.remembered(loop.pilot.gain)
        self.nominal = s.remembered(loop.nominal.point)
        #: The parameters that designs are made for, which leave out dry friction.
        self._smooth = self._values.copy()
        if correction := problem.correction:
            self._smooth[own + np.flatnonzero(correction.friction)] = 0
        if loop.adapter and problem.indirect:
            observer, schedule = loop.observer, loop.adapter.schedule
            #: Whether the steady point takes a Newton step each period.
            self._anchored = bool(observer.awake[0] or observer.anchored)
            self._newton = s.remembered(observer.anchor.newton if self._anchored else 0)
            self._designed = [s.remembered(observer.designed[self._inputs]) for _ in self.inputs]
            stale = (np.abs(observer.parameters - observer.designed) * observer.touchiness > 1)[
                own:
            ]
            self._owed = s.remembered(bool(schedule.design_owed or stale.any()))
            self._aimed = s.remembered(self._local.settings.steady.target)
            self._near, self._paid = map(s.remembered, (schedule.near, schedule.designs_paid))

    def call(self, equations: Callable[..., Any], *reads: Value, designing: bool = False) -> Value:
        """Return `equations` of `reads` and then the two rows of `Graph.constants`, as columns."""

        def with_constants(*arguments: ca.SX) -> Any:
            constants = ca.SX(self._constants.T)
            if designing and len(self._smooth):
                constants[: len(self._smooth), :] = np.tile(self._smooth, (2, 1)).T
            constants[self._places, :] = ca.repmat(arguments[-1], 1, 2)
            return equations(*arguments[:-1], constants)

        live = self._s.beside(*self.inputs, self.target, self.point, self._watched, self._gate)
        return self._s.call(with_constants, *reads, live)

    def routine(self, function: ca.Function, *reads: Value) -> Value:
        """Return the result of one of the graph's routines."""
        unused = [ca.SX(0, 1)] * (3 - len(reads))
        return self.call(lambda *given: function(*given[:-1], *unused, given[-1][:, 0]), *reads)

    def parameters(self, constants: ca.SX) -> ca.SX:
        """Return the model's p, from what `call` hands its equations."""
        return constants[: len(self._values), 0]

    def retarget(self, target: Value, nominal: Value) -> None:
        """Steer for other targets, given their steady point on the model as written."""
        self.target.set(target)
        self.point.set(self.point + (nominal - self.nominal))
        self.nominal.set(nominal)
        if self._problem.indirect:
            far = (abs(target - self._aimed) / self._problem.observed.scale).max() > self._near
            self._owed.set(self._owed | far)
        else:
            self._settle(False)
            if not self._loop.classic:
                self._design()

    def follow(self, tame: Value, periods: Value) -> None:
        """Keep the steady point true, and design again if that is called for and affordable."""
        s, observer, wanted = self._s, self._loop.observer, self._owed
        if self._anchored:
            with s.when(tame):
                moved = self.point - (self._newton @ self._imbalance(0).T).T
                self.point.set(
                    moved.finite().where(moved.clip(*observer.anchor.bounds), self.point)
                )
        for now, designed in zip(self.inputs, self._designed, strict=True):
            far = abs(now - designed) * observer.touchiness[self._inputs] > 1
            wanted = wanted | tame & far.max()
        with s.when(wanted & (self._paid < periods + DESIGNS * APART)):
            self._paid.set(self._paid.at_least(periods) + APART)
            self._owed.set(0)
            for now, designed in zip(self.inputs, self._designed, strict=True):
                designed.set(now)
            before = s.variable(self.gain)
            self._settle(self._anchored)
            self._design()
            with s.when(self.target.differs(self._aimed).max()):
                alike = _squares(self.gain - before) < 0.01**2 * _squares(before)
                self._near.set(alike.where((2 * self._near).at_most(0.5), NEAR))
            self._aimed.set(self.target)

    def _imbalance(self, which: int) -> Value:
        """Return the anchor's imbalance (0) or its slope (1), by rows."""
        estimation = self._loop.engine.estimation
        assert estimation
        function = estimation.anchoring.imbalance
        return self.call(
            lambda z, nominal, target, c: function(z, nominal, self.parameters(c), target)[which],
            *(self.point, self.nominal, self.target),
        )

    def _differ(self, ours: Any, theirs: Any) -> Value | None:
        """Return whether two sets of parameters differ, or None if they never can."""
        if np.delete(ours != theirs, self._inputs).any():
            return self._s.value(1)
        return self.inputs[0].differs(theirs[self._inputs]).max() if self.inputs else None

    def _settle(self, keep: bool) -> None:
        """Find the steady point as `Anchoring.design` does. Perhaps `keep` its Newton matrix."""
        s, problem = self._s, self._problem
        self.point.set(self.nominal)
        inexact = s.value(1) if problem.learned else self._differ(self._values, problem.values)
        if not (inexact or keep):
            return
        scale = np.hstack([problem.states.scale, problem.action_scale])
        with s.repeat(12) as (_, going):
            imbalance = _zeroed(self._imbalance(0)).T
            slope = _zeroed(self._imbalance(1)).reshape(-1, len(scale)) * scale
            if keep:
                newton = algebra.solve(slope, s.value(np.eye(slope.rows)))
                self._newton.set(newton * scale[:, None])
            step = (newton @ imbalance if keep else algebra.solve(slope, imbalance)).T
            longest = abs(step).max()
            going.set(step.finite().all() & (longest >= 1e-9) & (inexact or 0))
            moved = self.point - step / longest.at_least(1) * scale
            self.point.set(going.where(moved.clip(*self._loop.observer.anchor.bounds), self.point))

    def _design(self) -> None:
        """Do as `local_design` and then `Pilot.aim` do."""
        n, actor = self._graph.states, self._loop.pilot.actor
        A, B, H = self._linear_quadratic()
        gain, value = algebra.riccati(A, B, H, NO_DISCOUNT)
        self.gain.set(_zeroed(gain))
        weights, value = H.rearranged(np.diag), value.rearranged(np.diag)
        value = value.finite().where(value, STEPS_TO_SETTLE * weights[0, :n])
        self._watched.set((value > 1e-7 * weights.max()) | (weights[0, :n] > 1e-12 * H.max()))
        self._gate.set(actor.gate)
        if self._loop.corrects and (changed := self._differ(self._smooth, actor.parameters)):
            gains = self._s.value(actor.gain), self.gain
            old, new = (algebra.total_cost(A, B, H, each, 1 - 1e-6) for each in gains)
            stale = changed & ~(old <= STALE * new) & new.finite() & self.gain.differs(0).max()
            self._gate.set(stale.where(LINEAR, actor.gate))

    def _linear_quadratic(self) -> tuple[Value, Value, Value]:
        s, graph, problem = self._s, self._graph, self._problem
        n, size = graph.states, graph.states + graph.actions
        points = s.value(GATE / 2 * np.vstack([np.eye(size), -np.eye(size)]))

        def secants(equations: Callable[[ca.SX, ca.SX], ca.SX]) -> Value:
            values = self.call(equations, points, designing=True)
            return ((values[:size] - values[size:]) / GATE).T

        held = np.eye(size)[n:]
        whole = rest = s.below(secants(lambda z, c: graph.moves(z, c[:, 0])), held)
        if problem.substeps > 1:
            if len(graph.slewed):
                rest = s.below(secants(lambda z, c: graph.moves(z, c[:, 1])), held)
            whole = algebra.power(rest, problem.substeps - 1) @ whole
        H = s.value(self._local.linear.H)
        if problem.own_cost or len(problem.direct) < len(problem.observed):  # it is not quadratic
            largest = max(np.linalg.eigvalsh(self._local.linear.H)[-1], 1e-6)
            floor = largest * np.repeat([1e-13, 1e-9], [n, graph.actions])
            curvature = secants(lambda z, c: graph.cost_and_slopes(z, c[:, 0])[1]) / 2
            H = algebra.convex(curvature) + np.diag(floor)
        return whole[:n, :n], whole[:n, n:], H


def _zeroed(value: Value) -> Value:
    return value.finite().where(value, 0)


def _squares(value: Value) -> Value:
    return (value * value).reshape(1, -1).sums()
