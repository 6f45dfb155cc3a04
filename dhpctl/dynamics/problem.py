"""A scenario's control problem: its model, cost, scales and steady state."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial

import casadi as ca
import numpy as np

from dhpctl.arrays import Array, Flags, Indices
from dhpctl.config.origin import suggest
from dhpctl.config.rules import target_fault
from dhpctl.config.schema import Scenario
from dhpctl.dynamics import integrators, sources
from dhpctl.dynamics.correction import Correction
from dhpctl.dynamics.program import function_of
from dhpctl.dynamics.signals import Signals, depends, resting
from dhpctl.dynamics.sources import Equations
from dhpctl.dynamics.steady import Balance, Steady
from dhpctl.errors import InputError

#: Targets that no steady state meets exactly may be missed by this share of a half-range.
TARGET_SLACK = 0.02
#: By default, full action costs this share of what the edge of the ranges does.
ACTION_SHARE = 0.001
#: A reading this many spans beyond its range is not learned from.
WILD = 100


class Problem:
    """What the controller knows: everything in a scenario but its `plant` section.

    `model` is the equations as written. `rate`, `step`, `output` and `cost` take a longer p: the
    model's parameters, which end with the inputs, and then those of the `correction`.
    """

    def __init__(
        self,
        scenario: Scenario,
        model: Equations,
        own_cost: ca.Function | None,
        functions: Mapping[str, ca.Function] | None = None,
    ) -> None:
        #: The learner's own functions, by key.
        self.functions = dict(functions or {})
        timed = scenario.learner.horizon and "time" in model.parameters
        #: Under a horizon, the index of the parameter that holds the episode's time.
        self.clock = list(model.parameters).index("time") if timed else None
        self.scenario, self.model, self.own_cost = scenario, model, own_cost
        self.states, self.observed = Signals(scenario.states), Signals(scenario.observations)
        self.learner = scenario.learner.filled(len(self.states))
        #: Whether what the plant sends is other than the state.
        self.indirect = bool(scenario.model.states or scenario.inputs)
        self.learned = scenario.model.learned
        self.discrete = self.learned or scenario.model.integrator == "discrete"
        self.echo: Indices = (
            model.empirical.echo if model.empirical else np.arange(len(self.states))
        )
        observations, actions = scenario.observations.values(), scenario.actions.values()
        self.bounds: Array = np.transpose([each.bounds for each in observations])
        self.weight: Array = np.array([each.weight for each in observations])
        self.limits: Array = np.transpose([each.limits for each in actions])
        self.rate_limit: Array = np.array([each.rate_limit or math.inf for each in actions])
        self.action_scale: Array = np.ptp(self.limits, axis=0) / 2
        share = (
            0 if own_cost else ACTION_SHARE * self.weight @ self.observed.scale**2 / len(actions)
        )
        self.action_weight: Array = np.array(
            [
                share / size**2 if each.weight is None else each.weight
                for each, size in zip(actions, self.action_scale, strict=True)
            ]
        )
        self._near, self._solved = lru_cache(64)(self._hold_nearby), lru_cache(64)(self._solve)
        self._find_structure()
        self._build_functions()
        try:
            self.steady = self._hold(np.array([each.target for each in observations]))
        except InputError as error:
            raise scenario.error(("observations",), str(error)) from None
        self.substeps = self._substeps()

    def __reduce__(self) -> tuple[type["Problem"], tuple[object, ...]]:
        return Problem, (self.scenario, self.model, self.own_cost, self.functions)

    @classmethod
    def of(cls, scenario: Scenario, key: str = "model") -> "Problem":
        """Load, trace and check the scenario's functions. Faults in the model are put at `key`."""
        section = scenario.model
        model = sources.load_dynamics(scenario, key, section.source, section.parameters)
        own = [name for name in model.parameters if name not in scenario.inputs]
        for index, name in enumerate(section.estimate):
            if name not in own:
                cure = suggest(name, own)
                raise scenario.error(("model", "estimate", index), f"no parameter '{name}'. {cure}")
        cost = sources.load_cost(scenario, model.parameters)
        return cls(scenario, model, cost, sources.load_learners_own(scenario, model.parameters))

    def substeps_over(self, periods: int) -> int | None:
        """Return how many integration steps cover `periods` periods, or None if too many do."""
        section = self.scenario.model
        if self.discrete or section.integrator != "rk4" or section.substeps:
            return periods * (section.substeps or 1)
        points, span = sources.sample_points(self.scenario, 100), periods * self.scenario.period
        enough = integrators.enough_substeps(
            self.step, points, self.values, span, self.states.scale
        )
        # Random points miss what is stiff only at rest, such as steep friction. What would need
        # many steps more is as good as a jump, and no step would do.
        slope = self.balance.drift(self.steady.point)[1].full()[:, : len(self.states)]
        fastest = np.abs(np.linalg.eigvals(np.nan_to_num(slope[:, self.relevant]))).max(initial=0)
        stable = math.ceil(min(span * fastest / 2, 1e9))
        return max(enough, stable) if enough and stable <= max(32, 2 * periods) else enough

    def retarget(self, steady: Steady, changes: Mapping[str, float]) -> Steady:
        """Return the steady state for changed targets. Raises `InputError` if there is none."""
        target = self._changed(steady.target, changes)
        if target == steady.target.tolist():
            return steady
        if self.learned:  # it cannot say that a target is out of reach; the nearest point is sought
            return steady._replace(target=np.array(target))
        held = self._solved(*target)
        if isinstance(held, str):
            raise InputError(held)
        return held

    def search_for(
        self, steady: Steady, changes: Mapping[str, float]
    ) -> Callable[[], object] | None:
        """Return the long search that `retarget` would need, if any, to be done beforehand."""
        with suppress(InputError):
            target = self._changed(steady.target, changes)
            if not self.learned and target != steady.target.tolist() and not self._near(*target):
                return partial(self._solved, *target)
        return None

    def _changed(self, before: Array, changes: Mapping[str, float]) -> list[float]:
        if not isinstance(changes, Mapping):
            raise InputError("`target` maps observations' names to values.")
        observations, target = self.scenario.observations, before.tolist()
        for name, value in changes.items():
            if name not in observations or not observations[name].weight:
                cure = suggest(name, (key for key, each in observations.items() if each.weight))
                raise InputError(f"'{name}' is not a weighted observation. {cure}")
            if fault := target_fault(observations[name], value):
                raise InputError(f"{name}: {fault}")
            target[self.observed.names.index(name)] = float(value)
        return target  # type: ignore[no-any-return]

    def aimed_at(self, target: Array) -> Steady:
        """Return the steady state for a value of every observation's target."""
        return self.retarget(self.steady, self.named_targets(target))

    def named_targets(self, target: Array) -> dict[str, float]:
        """Return the weighted observations' entries of `target`."""
        pairs = zip(self.observed.names, target.tolist(), self.weight, strict=True)
        return {name: value for name, value, weight in pairs if weight}

    def readings(self) -> Array:
        """Return room for the named parameters' estimates, and then a prediction's error."""
        return np.full(len(self.scenario.estimated) + 1, np.nan)

    def estimates(self, p: ca.SX) -> ca.SX:
        """Return the parameters that are named in `estimate`, as `p` has corrected them."""
        own = (self.correction.parameters(p) if self.correction else p).elements()
        values = dict(zip(self.model.parameters, own, strict=False))
        return ca.vertcat(ca.SX(0, 1), *map(values.get, self.scenario.estimated))

    @cached_property
    def credible(self) -> Array:
        """The size beyond which an observation or input is a glitch. Some may drift for ever."""
        inputs = np.reshape([each.range for each in self.scenario.inputs.values()], (-1, 2))
        spans = np.hstack([self.observed.range, inputs.T])
        sizes = np.abs(spans).max(axis=0) + WILD * np.ptp(spans, axis=0)
        drifts = [i for i, j in self.direct.items() if self.states.wraps[j] or not self.relevant[j]]
        sizes[drifts] *= 1e9
        return np.asarray(sizes)

    def safe_action(self) -> list[float | str]:
        """Return what the plant applies with no controller: a number or "hold" for each action."""
        safe: list[float | str] = []
        for index, (name, action) in enumerate(self.scenario.actions.items()):
            steady = self.steady.action[index]
            doubtful = self.learned or abs(steady) > 1e-6 * self.action_scale[index]
            if action.safe is None and doubtful:
                cause = "there is no model" if self.learned else f"the targets take {steady:.6g}"
                raise self.scenario.error(
                    ("actions", name, "safe"),
                    f"{cause}, so 0 may not be safe. Say what "
                    "the plant applies with no controller: `safe: NUMBER` or `safe: hold`.",
                )
            safe.append(0.0 if action.safe is None else action.safe)
        return safe

    def idle_action(self) -> Array:
        """Return the action before an episode's first: the safe one, or for "hold" the steady."""
        pairs = zip(self.safe_action(), self.steady.action, strict=True)
        return np.array([steady if safe == "hold" else safe for safe, steady in pairs])

    def _find_structure(self) -> None:
        x, u, p = self.model.function.sx_in()
        y, entries = self.model.output(x, u, p), [each.element_hash() for each in x.elements()]
        #: For each observation that is simply a state, the index of that state.
        self.direct = {
            index: entries.index(each.element_hash())
            for index, each in enumerate(y.elements())
            if each.element_hash() in entries
        }
        self.state_bounds: Array = np.outer([-np.inf, np.inf], np.ones(len(self.states)))
        for observation, state in self.direct.items():
            self.state_bounds[:, state] = self.bounds[:, observation]
            self.states.wraps[state] |= self.observed.wraps[observation]
        #: Which states reach a cost or a limit. The rest, such as an odometer, may drift.
        self.relevant: Flags = ((self.weight > 0) | np.isfinite(self.bounds).any(axis=0)) @ depends(
            y, x
        )
        if self.own_cost:
            self.relevant |= depends(self.own_cost(x, u, p), x)[0]
        read = {*(self.learner.actor_inputs or ()), *(self.learner.critic_inputs or ())}
        self.relevant |= np.isin(self.states.names, list(read))
        reaches = depends(self.model.function(x, u, p), x)
        for _ in self.states.names:
            self.relevant |= self.relevant @ reaches

    def _build_functions(self) -> None:
        model, section = self.model, self.scenario.model
        x, u, p = model.function.sx_in()
        later = model.function(x, u, p)
        #: The time derivative, or for a discrete map the change in one period.
        self.rate = function_of([x, u, p], self.states.error(later, x) if self.discrete else later)
        #: The same before any correction, and the time in which it gives a period's change.
        self.written_rate, self.rate_period = (
            self.rate,
            1 if self.discrete else self.scenario.period,
        )
        self.correction: Correction | None = None
        own = p
        if self.learner.method == "vgl":
            named = [list(model.parameters).index(name) for name in dict.fromkeys(section.estimate)]
            self.correction = Correction.of(
                self.rate, model.values, named, self.relevant, self.echo
            )._replace(compound=self.learned)
            self.rate = self.correction.applied(
                self.rate, self.states, self.limits, self.rate_period
            )
            x, u, p = self.rate.sx_in()
            own = self.correction.parameters(p)
        self.values: Array = np.hstack([model.values, np.zeros(p.numel() - len(model.values))])
        moves = function_of([x, u, p], x + self.rate(x, u, p)) if self.discrete else self.rate
        self.step = integrators.stepper(moves, "discrete" if self.discrete else section.integrator)
        self.output = function_of([x, u, p], model.output(x, u, own))
        y, target = (ca.SX.sym(name, len(self.observed)) for name in ("y", "target"))
        steady = ca.SX.sym("steady", u.numel())
        cost = ca.dot(self.weight, self.observed.error(y, target) ** 2)
        cost += ca.dot(self.action_weight, (u - steady) ** 2)
        cost += self.own_cost(x, u, own) if self.own_cost else 0
        self.cost = function_of([x, y, u, p, target, steady], cost)

    def _substeps(self) -> int:
        if self.discrete and self.scenario.model.substeps not in (None, 1):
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

    @cached_property
    def balance(self) -> Balance:
        """The search for the written model's steady points."""
        x, u, _ = self.rate.sx_in()
        drift = self.rate(x, u, self.values)[np.flatnonzero(self.relevant).tolist()]
        bounds = np.where(self.states.wraps, [[-np.inf], [np.inf]], self.state_bounds)
        scale = np.hstack([self.states.scale, self.action_scale])
        return Balance.of(ca.vertcat(x, u), drift, scale, np.hstack([bounds, self.limits]))

    def _solve(self, *target: float) -> Steady | str:
        try:
            return self._near(*target) or self._hold(np.array(target))
        except InputError as error:
            return str(error)

    def wishes(self, target: Array) -> tuple[Array, Flags, Array, bool]:
        """Return the point to stay near, what targets fix of it, its spans, and if that is all."""
        spans = np.hstack([self.states.range, self.limits])
        preferred, fixed = resting(spans), np.zeros(spans.shape[1], dtype=bool)
        for observation, state in self.direct.items():
            if self.weight[observation]:
                preferred[state], fixed[state] = target[observation], True
        return preferred, fixed, spans, bool(fixed.sum() == np.count_nonzero(self.weight))

    def _hold_nearby(self, *values: float) -> Steady | None:
        """Return what `_hold` would, if that takes only a few Newton steps."""
        (preferred, fixed, _, exact), n = self.wishes(target := np.array(values)), len(self.states)
        point = self.balance.newton(preferred, ~fixed, 8) if exact and not self.own_cost else None
        return None if point is None else Steady(self.values, target, point[:n], point[n:])

    def _hold(self, target: Array) -> Steady:
        """Return the steady state that meets the targets, or failing that comes nearest."""
        n, weighted = len(self.states), self.weight > 0
        preferred, fixed, spans, exact = self.wishes(target)
        point = self.balance.hold(preferred, fixed, spans) if exact else None
        if point is None or self.own_cost:
            z = ca.SX.sym("z", len(preferred))
            y = self.output(z[:n], z[n:], self.values)
            objective = ca.dot(
                weighted / self.observed.scale**2, self.observed.error(y, target) ** 2
            )
            if self.own_cost:
                objective = self.cost(z[:n], y, z[n:], self.values, target, z[n:])
            guesses = [preferred if point is None else point, spans.mean(axis=0)]
            point = self.balance.cheapest(function_of([z], objective), guesses)
        if self.learned:
            point = preferred if point is None else point
            return Steady(self.values, target, point[:n], point[n:])
        if point is None:
            raise InputError(
                "no action within the limits holds the model still. Check the equations, "
                "or widen the action limits."
            )
        reached = self.output(point[:n], point[n:], self.values)
        error = np.abs(ca.DM(self.observed.error(reached, target)).full().ravel())
        missed = np.flatnonzero(weighted & (error > TARGET_SLACK * self.observed.scale))
        if missed.size and not self.own_cost:
            nearest = (f"{self.observed.names[i]} = {float(reached[i]):.6g}" for i in missed)
            raise InputError(
                "no action within the limits holds the targets. The nearest steady state has "
                f"{', '.join(nearest)}. Move the target there, remove its weight, or widen the "
                "action limits."
            )
        return Steady(self.values, target, point[:n], point[n:])
