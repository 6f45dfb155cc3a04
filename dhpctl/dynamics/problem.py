"""A scenario's control problem: its model, cost, scales and steady state."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from dhpctl.arrays import Array, Flags
from dhpctl.config.origin import suggest
from dhpctl.config.rules import target_fault
from dhpctl.config.schema import Scenario
from dhpctl.dynamics import integrators, sources
from dhpctl.dynamics.program import function_of
from dhpctl.dynamics.sources import Equations
from dhpctl.dynamics.steady import Balance
from dhpctl.errors import InputError

#: Targets that no steady state meets exactly may be missed by this share of a half-range.
TARGET_SLACK = 0.02
#: By default, full action costs this share of what the edge of the ranges does.
ACTION_SHARE = 0.01


class Steady(NamedTuple):
    """The observations' targets, and the steady state and action that meet them."""

    target: Array
    state: Array
    action: Array


class Problem:
    """What the controller knows: everything in a scenario but its `plant` section."""

    def __init__(self, scenario: Scenario, model: Equations, own_cost: ca.Function | None) -> None:
        self.scenario, self.model, self.own_cost = scenario, model, own_cost
        observations, actions = scenario.observations.values(), scenario.actions.values()
        self.learner = scenario.learner.filled(len(observations))
        self.range: Array = np.transpose([each.range for each in observations])
        self.bounds: Array = np.transpose([each.bounds for each in observations])
        self.limits: Array = np.transpose([each.limits for each in actions])
        self.wraps: Flags = np.array([each.wraps for each in observations])
        self.weight: Array = np.array([each.weight for each in observations])
        self.rate: Array = np.array([each.rate_limit or math.inf for each in actions])
        self.scale: Array = np.minimum(
            np.ptp(self.range, axis=0) / 2, np.where(self.wraps, np.pi, np.inf)
        )
        self.action_scale: Array = np.ptp(self.limits, axis=0) / 2
        share = 0 if own_cost else ACTION_SHARE * self.weight @ self.scale**2 / len(actions)
        self.action_weight: Array = np.array(
            [
                share / size**2 if each.weight is None else each.weight
                for each, size in zip(actions, self.action_scale, strict=True)
            ]
        )
        self.step = integrators.stepper(model.function, scenario.model.integrator)
        self.cost = self._cost()
        self.steady = self._first_steady()
        self.substeps = self._substeps()

    @classmethod
    def of(cls, scenario: Scenario) -> "Problem":
        """Load, trace and check the scenario's functions."""
        section = scenario.model
        model = sources.load_dynamics(scenario, "model", section.source, section.parameters)
        for index, name in enumerate(section.estimate):
            if name not in model.parameters:
                cure = suggest(name, model.parameters)
                raise scenario.error(("model", "estimate", index), f"no parameter '{name}'. {cure}")
        return cls(scenario, model, sources.load_cost(scenario, model.parameters))

    def error(self, state: Any, origin: Any) -> ca.SX:
        """Return the symbolic `state − origin`, with angles that wrap brought into (−π, π]."""
        error = state - origin
        return error - ca.DM(self.wraps * math.tau) * ca.ceil(error / math.tau - 0.5)

    @cached_property
    def relevant(self) -> Flags:
        """Which states reach a cost or a limit. The rest, such as an odometer, may drift."""
        x, u, p = self.model.function.sx_in()
        reaches = ca.DM(ca.jacobian_sparsity(self.model.function(x, u, p), x), 1).full()
        relevant = (self.weight > 0) | np.isfinite(self.bounds).any(axis=0)
        if self.own_cost:
            relevant |= ca.DM(ca.jacobian_sparsity(self.own_cost(x, u, p), x), 1).full()[0] > 0
        for _ in relevant:
            relevant = relevant | (relevant @ reaches > 0)
        return np.asarray(relevant)

    def substeps_over(self, periods: int) -> int | None:
        """Return how many integration steps cover `periods` periods, or None if too many do."""
        section = self.scenario.model
        if section.integrator != "rk4" or section.substeps:
            return periods * (section.substeps or 1)
        points = sources.sample_points(self.scenario, 100)
        span = periods * self.scenario.period
        enough = integrators.enough_substeps(self.step, points, self.model.values, span, self.scale)
        # Random points miss what is stiff only at rest, such as steep friction. What would need
        # many steps more is as good as a jump, and no step would do.
        slope = self._balance.drift(np.hstack(self.steady[1:]))[1].full()[:, : len(self.scale)]
        fastest = np.abs(np.linalg.eigvals(np.nan_to_num(slope[:, self.relevant]))).max(initial=0)
        stable = math.ceil(min(span * fastest / 2, 1e9))
        return max(enough, stable) if enough and stable <= max(32, 2 * periods) else enough

    def retarget(self, steady: Steady, changes: Mapping[str, float]) -> Steady:
        """Return the steady state for changed targets. Raises `InputError` if there is none."""
        observations = self.scenario.observations
        weighted = [name for name, each in observations.items() if each.weight]
        target = steady.target.copy()
        for name, value in changes.items():
            if name not in weighted:
                raise InputError(
                    f"'{name}' is not a weighted observation. {suggest(name, weighted)}"
                )
            if fault := target_fault(observations[name], value):
                raise InputError(f"{name}: {fault}")
            target[list(observations).index(name)] = value
        return steady if (target == steady.target).all() else self._hold(target)

    def safe_action(self) -> list[float | str]:
        """Return what the plant applies with no controller: a number or "hold" for each action."""
        safe: list[float | str] = []
        for index, (name, action) in enumerate(self.scenario.actions.items()):
            steady = self.steady.action[index]
            if action.safe is None and abs(steady) > 1e-6 * self.action_scale[index]:
                raise self.scenario.error(
                    ("actions", name, "safe"),
                    f"holding the targets takes {steady:.6g}, so 0 may not be safe. Say what "
                    "the plant applies with no controller: `safe: NUMBER` or `safe: hold`.",
                )
            safe.append(0.0 if action.safe is None else action.safe)
        return safe

    def idle_action(self) -> Array:
        """Return the action before an episode's first: the safe one, or for "hold" the steady."""
        pairs = zip(self.safe_action(), self.steady.action, strict=True)
        return np.array([steady if safe == "hold" else safe for safe, steady in pairs])

    def _cost(self) -> ca.Function:
        """Return the cost per step, as a function of (x, u, p, target, steady action)."""
        x, u, p = self.model.function.sx_in()
        target, steady = ca.SX.sym("target", x.numel()), ca.SX.sym("steady", u.numel())
        total = ca.dot(self.weight, self.error(x, target) ** 2)
        total += ca.dot(self.action_weight, (u - steady) ** 2)
        if self.own_cost:
            total += self.own_cost(x, u, p)
        return function_of([x, u, p, target, steady], total)

    def _substeps(self) -> int:
        section = self.scenario.model
        if section.integrator == "discrete" and section.substeps not in (None, 1):
            raise self.scenario.error(
                ("model", "substeps"), "a discrete map covers one whole period. Remove this."
            )
        substeps = self.substeps_over(1)
        if substeps is None:
            raise self.scenario.error(
                ("model",),
                f"{integrators.SUBSTEPS[-1]} RK4 steps a period do not integrate this model over "
                "the ranges. Shorten the period, narrow the ranges, drop its fastest state, "
                "or set `substeps`.",
            )
        return substeps

    def _first_steady(self) -> Steady:
        try:
            return self._hold(
                np.array([each.target for each in self.scenario.observations.values()])
            )
        except InputError as error:
            raise self.scenario.error(("observations",), str(error)) from None

    @cached_property
    def _balance(self) -> Balance:
        x, u, _ = self.model.function.sx_in()
        drift = self.model.function(x, u, self.model.values)
        if self.scenario.model.integrator == "discrete":
            drift = self.error(drift, x)
        z, drift = ca.vertcat(x, u), drift[np.flatnonzero(self.relevant).tolist()]
        function = ca.Function("drift", [z], [drift, ca.jacobian(drift, z)])
        low, high = np.hstack(
            [np.where(self.wraps, [[-np.inf], [np.inf]], self.bounds), self.limits]
        )
        return Balance(function, np.hstack([self.scale, self.action_scale]), low, high)

    def _hold(self, target: Array) -> Steady:
        n, weighted = len(target), self.weight > 0
        low, high = np.hstack([self.range, self.limits])
        preferred = np.where((low <= 0) & (high >= 0), 0, (low + high) / 2)
        preferred[:n][weighted] = target[weighted]
        fixed = np.hstack([weighted, np.zeros(len(self.rate), dtype=bool)])
        point = self._balance.hold(preferred, fixed, (low, high))
        if point is None or self.own_cost:
            z = ca.SX.sym("z", len(preferred))
            objective = ca.dot(weighted / self.scale**2, self.error(z[:n], target) ** 2)
            if self.own_cost:
                objective = self.cost(z[:n], z[n:], self.model.values, target, z[n:])
            guesses = [preferred if point is None else point, (low + high) / 2]
            point = self._balance.cheapest(function_of([z], objective), guesses)
        if point is None:
            raise InputError(
                "no action within the limits holds the model still. Check the equations, "
                "or widen the action limits."
            )
        missed = weighted & (np.abs(point[:n] - target) > TARGET_SLACK * self.scale)
        if missed.any() and not self.own_cost:
            names = np.array(list(self.scenario.observations))
            nearest = zip(names[missed], point[:n][missed], strict=True)
            raise InputError(
                "no action within the limits holds the targets. The nearest steady state has "
                f"{', '.join(f'{name} = {value:.6g}' for name, value in nearest)}. Move the "
                "target there, remove its weight, or widen the action limits."
            )
        return Steady(target, point[:n], point[n:])
