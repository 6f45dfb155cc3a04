"""What observers of one problem share: compiled slopes, priors, and the design for a changed model."""

from typing import NamedTuple

import casadi as ca
import numpy as np

from dhpctl.adaptation.kalman import Filter, Sparse
from dhpctl.adaptation.monitor import monitor
from dhpctl.adaptation.observer import NEW_EPISODE, RECENT, Anchor, Observer
from dhpctl.arrays import Array
from dhpctl.dynamics.sources import sample_points
from dhpctl.dynamics.steady import Steady
from dhpctl.learning.graph import Graph
from dhpctl.learning.plan import Local, local_design
from dhpctl.learning.policy import Policy
from dhpctl.native.compiler import compile_routines

#: The model is trusted to this share of each rate's size over the ranges.
PRECISION = 1e-3
#: The variance that an entry of θ gains each period, as a share of its prior's.
OFFSET_WANDER, GAIN_WANDER = 1e-5, 1e-6
#: In the steady point, being at rest counts this much more than the targets, and those this much
#: more than staying near the nominal point.
PRIORITY = 1e4


class Design(NamedTuple):
    """The linear design at a changed model's steady point, and the Newton matrix that follows it."""

    local: Local
    newton: Array


class Estimation:
    """Builds observers for a problem."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.problem = problem = graph.problem
        self._points = sample_points(problem.scenario, 32)
        self._scale = np.hstack([problem.states.scale, problem.action_scale])
        x, u, p = problem.rate.sx_in()
        slopes = ca.Function(
            "slopes",
            [x, u, p],
            [
                ca.jacobian(
                    problem.rate(x, u, p),
                    ca.vertcat(
                        x,
                        u,
                        p[: len(problem.model.values)] if problem.model.parameters else ca.SX(0, 1),
                    ),
                )
            ],
        )
        sampled = np.split(slopes(*self._points, problem.values).full(), 32, axis=1)
        sizes = np.nan_to_num(np.nanquantile(np.abs(sampled), 0.6, axis=0))
        by_signal, by_parameter = (
            sizes[:, : len(self._scale)] * self._scale,
            sizes[:, len(self._scale) :],
        )
        self._rate_size = np.maximum(np.linalg.norm(by_signal, axis=1), 1e-30)
        correction = problem.correction
        self.prior = (
            correction.prior(by_signal, by_parameter, problem.action_scale)
            if correction
            else np.zeros(0)
        )
        self._compile()

    def observer(self, policy: Policy) -> Observer:
        """Return an observer that feeds `policy`, and believes the model as written."""
        problem, scenario = self.problem, self.problem.scenario
        n, observed, count = len(problem.states), len(problem.observed), len(self.prior)
        source = np.full(n, -1)
        source[list(problem.direct.values())] = list(problem.direct)
        period = 1 if problem.discrete else scenario.period
        shake = PRECISION * np.clip(period * self._rate_size / problem.states.scale, 1e-6, 1)
        offsets = problem.correction.offsets if problem.correction else np.zeros(0, dtype=bool)
        bound = np.full(count, 200.0)
        bound[: len(set(scenario.model.estimate))] = 2.5
        motion, sensing = (
            Sparse(address, *places, np.zeros(len(places[0]) + observed))
            for address, places in zip(self._code.addresses, self._places, strict=False)
        )
        kalman = Filter(
            policy.conversions.predict,
            motion,
            sensing,
            policy.rollout.constants,
            problem.substeps,
            4 if scenario.model.integrator == "rk4" else 1,
            1 / problem.substeps if scenario.model.integrator == "euler" else 0.0,
            problem.states.scale,
            problem.observed.scale,
            source,
            np.hstack([shake**2, np.where(offsets, OFFSET_WANDER, GAIN_WANDER)]),
            bound,
            monitor(observed, 0.3 * float(shake.min())),
            state=problem.steady.state.copy(),
            theta=np.zeros(count),
            covariance=np.eye(n + count),
            transition=np.zeros((n, n + count)),
            work=np.zeros((2, n, n + count)),
            vectors=np.zeros((3, n + count)),
        )
        rows = self._imbalance.size1_out(0)
        low, high = self._bounds
        anchor = Anchor(
            self._code.addresses[2],
            problem.steady.point,
            np.zeros((len(low), rows)),
            low,
            high,
            len(problem.values) + observed,
            np.zeros(rows),
        )
        touchiness = np.zeros(len(problem.model.values))
        touchiness[len(touchiness) - len(scenario.inputs) :] = [
            20 / np.ptp(each.range) for each in scenario.inputs.values()
        ]
        return Observer(
            kalman,
            anchor,
            measured=np.zeros(len(scenario.measured)) if problem.indirect else policy.observation,
            applied=policy.issued[0],
            estimate=policy.observation,
            hidden=bool((source < 0).any()),
            parameters=problem.values.copy(),
            prior=self.prior,
            designed=problem.values.copy(),
            touchiness=np.hstack(
                [touchiness, np.where(offsets, 5, 30) / np.maximum(self.prior, 1e-30)]
            ),
            recent=np.zeros((RECENT, len(scenario.measured) + self.graph.actions)),
            run=np.array([0]),
            follows=np.array([NEW_EPISODE]),
            awake=np.array([0]),
        )

    def design(self, nominal: Steady, parameters: Array) -> Design:
        """Find where a model with other `parameters` comes nearest to holding the targets."""
        z = start = nominal.point
        exact = np.array_equal(parameters, nominal.parameters)
        for _ in range(12):
            imbalance, slope = (
                each.full() for each in self._imbalance(z, start, parameters, nominal.target)
            )
            newton = self._scale[:, None] * np.linalg.pinv(np.nan_to_num(slope) * self._scale)
            if exact:
                break
            change = newton @ np.nan_to_num(imbalance.ravel())
            before, z = (
                z,
                np.clip(z - change / max(np.abs(change / self._scale).max(), 1), *self._bounds),
            )
            if np.abs((z - before) / self._scale).max() < 1e-6:
                break
        n = len(nominal.state)
        return Design(
            local_design(self.graph, Steady(parameters, nominal.target, z[:n], z[n:])), newton
        )

    def difference(self, first: Array, second: Array) -> float:
        """Return by what share two sets of parameters differ in any rate, or in the actions' effect."""
        (states, actions), rate = self._points, self.problem.rate
        here, there = (
            [rate(states, each, p).full() for p in (first, second)]
            for each in (actions, np.roll(actions, 1, axis=1))
        )
        effects = (np.array(here) - there) / self._rate_size[:, None]
        rates = np.max(np.median(np.abs(here[0] - here[1]), axis=1) / self._rate_size)
        return float(
            max(
                rates,
                np.linalg.norm(effects[0] - effects[1]) / (2 * np.linalg.norm(effects[1]) + 1e-30),
            )
        )

    def _compile(self) -> None:
        graph, problem = self.graph, self.problem
        states, observed, p = problem.states, problem.observed, graph.p
        x, u, _ = problem.rate.sx_in()
        y, nominal = ca.SX.sym("y", len(observed)), ca.SX.sym("nominal", len(self._scale))
        unknowns = ca.vertcat(x, *p.elements()[len(problem.model.values) :])
        sizes = ca.sparsify(ca.diag(np.hstack([states.scale, self.prior])))
        rate, output = problem.rate(x, u, p), problem.output(x, np.zeros(u.numel()), p)
        motion = (
            ca.jacobian(rate * (1 if problem.discrete else graph.h) / states.scale, unknowns)
            @ sizes
        )
        sensing = ca.jacobian(output / observed.scale, unknowns) @ sizes
        self._places = [
            tuple(np.array(each, dtype=np.int64) for each in slope.sparsity().get_triplet())
            for slope in (motion, sensing)
        ]
        z = ca.vertcat(x, u)
        kept = np.hstack(
            [
                np.full(len(states), 1.0 if problem.own_cost else 1 / PRIORITY),
                np.full(u.numel(), 1 / PRIORITY),
            ]
        )
        imbalance = ca.vertcat(
            PRIORITY * problem.relevant * rate / self._rate_size,
            (problem.weight > 0)
            * (not problem.own_cost)
            * observed.error(output, graph.target)
            / observed.scale,
            kept * (z - nominal) / self._scale,
        )
        self._imbalance = ca.Function(
            "imbalance", [z, nominal, p, graph.target], [imbalance, ca.jacobian(imbalance, z)]
        )
        around = states.range + np.outer([-2, 2], states.scale)
        self._bounds = np.hstack(
            [
                np.where(
                    states.wraps, [[-np.inf], [np.inf]], np.clip(around, *problem.state_bounds)
                ),
                problem.limits,
            ]
        )
        routines = [
            graph.routine([x, u], ca.vertcat(*motion.nonzeros()), "dddd"),
            graph.routine(
                [x, y],
                ca.vertcat(*sensing.nonzeros(), observed.error(y, output) / observed.scale),
                "dddd",
            ),
            graph.routine([z, nominal], imbalance, "dddd"),
        ]
        self._code = compile_routines(routines, width=1)
