"""What observers of one problem share: the priors, and the compiled slopes."""

import casadi as ca
import numpy as np

from dhpctl.adaptation.anchor import Anchoring
from dhpctl.adaptation.kalman import Filter, Sparse
from dhpctl.adaptation.monitor import NOISE, monitor
from dhpctl.adaptation.observer import KEPT, NEW_EPISODE, Observer
from dhpctl.adaptation.rival import rival
from dhpctl.arrays import Array
from dhpctl.dynamics.sources import sample_points
from dhpctl.learning.graph import Graph
from dhpctl.learning.policy import Policy
from dhpctl.native.compiler import compile_routines

#: The model is trusted to this share of each rate's size over the ranges.
PRECISION = 1e-3
#: Just after a change, it is trusted only to this share. Small signals from exact sensors would
#: otherwise settle θ wrongly: a stuck mechanism seems to show that its actuators do nothing.
ROUGH = 0.05
#: The variance that an offset gains each period, as a share of its prior's. Gains get none:
#: with any more, noise walks them away during a long rest.
WANDER = 1e-7
#: A learned model is never exact, so its offsets are always followed, over this many periods.
FOLLOWING = 20
POINTS = 32


class Estimation:
    """Builds observers for a problem."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.problem = problem = graph.problem
        self._points = sample_points(problem.scenario, POINTS)
        scale = np.hstack([problem.states.scale, problem.action_scale])
        by_signal, by_parameter = np.hsplit(self._typical_slopes(), [len(scale)])
        self._rate_size = np.maximum(np.linalg.norm(by_signal * scale, axis=1), 1e-30)
        self._prior, self._offsets = np.zeros(0), np.zeros(0, dtype=bool)
        if correction := problem.correction:
            self._prior = correction.prior(by_signal * scale, by_parameter, problem.action_scale)
            self._offsets = correction.offsets
        self.anchoring = Anchoring(graph, self._rate_size)
        self._compile()

    def observer(self, policy: Policy) -> Observer:
        """Return an observer that feeds `policy`, and believes the model as written."""
        problem, scenario, kalman = self.problem, self.problem.scenario, self._filter(policy)
        if known := problem.model.empirical:
            sources = kalman.source[: len(known.error)]
            kalman.monitor.channels[sources, NOISE] = known.error / problem.observed.scale[sources]
        return Observer(
            kalman,
            self.anchoring.anchor(),
            rival(kalman),
            measured=np.zeros(len(scenario.measured)) if problem.indirect else policy.observation,
            credible=problem.credible,
            restless=problem.relevant / problem.states.scale,
            wraps=problem.states.wraps,
            issued=policy.issued,
            lateness=policy.lateness,
            estimate=policy.observation,
            hidden=bool((kalman.source < 0).any()),
            anchored=problem.learned or bool(scenario.inputs),
            named=self._code.addresses[2],
            readings=problem.readings(),
            parameters=problem.values.copy(),
            prior=self._prior,
            designed=problem.values.copy(),
            touchiness=self.touchiness(1),
            recent=np.zeros((KEPT, len(scenario.measured) + self.graph.actions)),
            joined=np.array([0]),
            run=np.array([0]),
            follows=np.array([NEW_EPISODE]),
            awake=np.array([int(problem.learned and len(self._prior) > 0)]),
        )

    def touchiness(self, slack: float) -> Array:
        """Return the observer's `touchiness`, with offsets free to move `slack` times as far."""
        problem = self.problem
        inputs = [20 / np.ptp(each.range) for each in problem.scenario.inputs.values()]
        fixed = np.zeros(len(problem.model.values) - len(inputs))
        theta = np.where(self._offsets, 5 / slack, 30) / np.maximum(self._prior, 1e-30)
        return np.hstack([fixed, inputs, theta])

    def difference(self, first: Array, second: Array) -> float:
        """Return by what share two sets of parameters differ: in any rate, or actions' effect."""
        (states, actions), rate = self._points, self.problem.rate
        both = actions, np.roll(actions, 1, axis=1)
        rates = np.array([[rate(states, each, p).full() for p in (first, second)] for each in both])
        here, there = rates / self._rate_size[:, None]
        ours, theirs = here - there
        in_rates = np.median(np.abs(here[0] - here[1]), axis=1).max()
        in_effect = np.linalg.norm(ours - theirs) / (2 * np.linalg.norm(theirs) + 1e-30)
        return float(max(in_rates, in_effect))

    def _typical_slopes(self) -> Array:
        """Return the size of each rate's slope in each state, action and parameter of the model."""
        problem = self.problem
        x, u, p = problem.rate.sx_in()
        unknowns = ca.vertcat(x, u, *p.elements()[: len(problem.model.values)])
        slopes = ca.Function("slopes", [x, u, p], [ca.jacobian(problem.rate(x, u, p), unknowns)])
        sampled = np.split(slopes(*self._points, problem.values).full(), POINTS, axis=1)
        return np.asarray(np.quantile(np.nan_to_num(np.abs(sampled)), 0.6, axis=0))

    def _wander(self) -> Array:
        wander, known = WANDER * self._offsets, self.problem.model.empirical
        if known and (correction := self.problem.correction):
            errors = known.error[correction.rows[: len(known.error)]] / known.window
            wander[-len(errors) :] += (errors / FOLLOWING / self._prior[-len(errors) :]) ** 2
        return np.asarray(np.minimum(wander, 0.01))

    def _filter(self, policy: Policy) -> Filter:
        problem, model, known = (
            self.problem,
            self.problem.scenario.model,
            self.problem.model.empirical,
        )
        n, observed, count = len(problem.states), len(problem.observed), len(self._prior)
        travel = np.clip(problem.rate_period * self._rate_size / problem.states.scale, 1e-6, 1)
        source, rough = np.full(n, -1), np.zeros(observed)
        for observation, state in problem.direct.items():
            source[state], rough[observation] = observation, ROUGH * travel[state]
        motion, sensing = (
            Sparse(address, rows, columns, np.zeros(len(rows) + observed))
            for address, (rows, columns) in zip(self._code.addresses[:2], self._places, strict=True)
        )
        return Filter(
            policy.conversions.predict,
            motion,
            sensing,
            policy.rollout.constants,
            problem.substeps,
            order=4 if model.integrator == "rk4" and not problem.discrete else 1,
            truncation=1 / problem.substeps if model.integrator == "euler" else 0.0,
            scale=problem.states.scale,
            observed_scale=problem.observed.scale,
            source=source,
            echo=problem.echo,
            wander=np.hstack([(PRECISION * travel) ** 2, self._wander()]),
            bound=np.where(np.arange(count) < len(problem.scenario.estimated), 2.5, 200.0),
            monitor=monitor(
                rough, 0.3 * PRECISION * float(travel.min()), bool(known and known.window == 1)
            ),
            rested=np.array([0]),
            drift=np.zeros(count),
            state=problem.steady.state.copy(),
            theta=np.zeros(count),
            covariance=np.zeros((n + count, n + count)),
            transition=np.zeros((n, n + count)),
            work=np.zeros((2, n, n + count)),
            vectors=np.zeros((3, n + count)),
        )

    def _compile(self) -> None:
        graph, problem = self.graph, self.problem
        states, observed, p = problem.states, problem.observed, graph.p
        (x, u, _), y = problem.rate.sx_in(), ca.SX.sym("y", len(observed))
        unknowns = ca.vertcat(x, *p.elements()[len(problem.model.values) :])
        sizes = ca.sparsify(ca.diag(np.hstack([states.scale, self._prior])))
        change = problem.rate(x, u, p) * (1 if problem.discrete else graph.h)
        output = problem.output(x, np.zeros(u.numel()), p)
        motion = ca.jacobian(change / states.scale, unknowns) @ sizes
        sensing = ca.jacobian(output / observed.scale, unknowns) @ sizes
        innovations = observed.error(y, output) / observed.scale
        self._places = [
            np.array(each.sparsity().get_triplet(), dtype=np.int64) for each in (motion, sensing)
        ]
        routines = [
            graph.routine([x, u], ca.vertcat(*motion.nonzeros()), "dddd"),
            graph.routine([x, y], ca.vertcat(*sensing.nonzeros(), innovations), "dddd"),
            graph.routine([], problem.estimates(p), "dddd"),
        ]
        self._code = compile_routines(routines, width=1)
