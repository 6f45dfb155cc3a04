"""Keeping the steady point z = [x; u] true as the model changes.

A Newton step each period is the controller's integral action, and its feed-forward of inputs.
z stays within bounds, so nothing winds up.
"""

import math
from typing import NamedTuple

import casadi as ca
import numpy as np

from dhpctl.arrays import Array
from dhpctl.dynamics.program import evaluate
from dhpctl.dynamics.steady import Steady
from dhpctl.learning.graph import Graph
from dhpctl.learning.plan import Local, local_design
from dhpctl.native.compiler import call, compile_routines
from dhpctl.native.kernels import inline
from dhpctl.native.packs import row

#: Being at rest counts this much more than the targets, and those this much more than staying
#: near the nominal point.
PRIORITY = 1e4


class Anchor(NamedTuple):
    """One plant's steady point, which lies in its constants at `at`."""

    imbalance: int  # z, nominal z -> what should be zero
    at: int
    nominal: Array
    bounds: Array
    newton: Array  # from the imbalance to the change in z
    work: Array


class Design(NamedTuple):
    """The linear design at a changed model's steady point, and the anchor's Newton matrix."""

    local: Local
    newton: Array


class Anchoring:
    """Builds anchors for a problem, and solves for their steady points in full."""

    def __init__(self, graph: Graph, rate_size: Array) -> None:
        self._graph, problem = graph, graph.problem
        states, observed = problem.states, problem.observed
        self._scale = np.hstack([states.scale, problem.action_scale])
        x, u, _ = problem.rate.sx_in()
        z, nominal = ca.vertcat(x, u), ca.SX.sym("nominal", len(self._scale))
        missed = observed.error(problem.output(x, u, graph.p), graph.target) / observed.scale
        kept = np.full(len(self._scale), 1 / PRIORITY)
        if problem.own_cost:  # it has no targets but the nominal state
            kept[: len(states)], missed = 1, 0 * missed
        imbalance = ca.vertcat(
            PRIORITY * problem.relevant / rate_size * problem.rate(x, u, graph.p),
            np.sign(problem.weight) * missed,
            kept / self._scale * (z - nominal),
        )
        results = [ca.densify(imbalance), ca.densify(ca.jacobian(imbalance, z))]
        self.imbalance = ca.Function("imbalance", [z, nominal, graph.p, graph.target], results)
        around = np.clip(states.range + np.outer([-2, 2], states.scale), *problem.state_bounds)
        around[:, states.wraps] = [[-np.inf], [np.inf]]
        self._bounds = np.ascontiguousarray(np.hstack([around, problem.limits]))
        self._code = compile_routines([graph.routine([z, nominal], imbalance, "dddd")], width=1)

    def anchor(self) -> Anchor:
        """Return an anchor at the problem's own steady point."""
        problem, rows = self._graph.problem, self.imbalance.size1_out(0)
        at, newton = len(problem.values) + len(problem.observed), np.zeros((len(self._scale), rows))
        return Anchor(
            self._code.addresses[0], at, problem.steady.point, self._bounds, newton, np.zeros(rows)
        )

    def design(self, nominal: Steady, parameters: Array) -> Design:
        """Find where a model with other `parameters` comes nearest to holding the targets."""
        z = home = nominal.point
        n = len(nominal.state)
        exact = np.array_equal(parameters, nominal.parameters) and not self._graph.problem.learned
        for _ in range(12):
            imbalance, slope = evaluate(self.imbalance, z, home, parameters, nominal.target)
            newton = np.linalg.pinv(np.nan_to_num(slope) * self._scale)
            step = newton @ np.nan_to_num(imbalance.ravel())
            longest = np.abs(step).max()
            if longest < 1e-9 or exact:
                break
            z = np.clip(z - step / max(longest, 1) * self._scale, *self._bounds)
        # A linear design takes dry friction for heavy damping, and is then sluggish. It is
        # estimated so that nothing else is blamed for it, and left out here.
        if correction := self._graph.problem.correction:
            parameters = parameters.copy()
            parameters[len(correction.values) + np.flatnonzero(correction.friction)] = 0
        local = local_design(self._graph, Steady(parameters, nominal.target, z[:n], z[n:]))
        return Design(local, self._scale[:, None] * newton)


@inline
def rebalance(anchor: Anchor, constants: Array, states: int) -> float:
    """Take one Newton step, and return the furthest that an action moved, in half-ranges."""
    z, work, furthest = constants[0, anchor.at :], row(anchor.work, 0), 0.0
    call(anchor.imbalance, row(z, 0), row(anchor.nominal, 0), work, row(constants, 0), work)
    for i in range(len(anchor.nominal)):
        moved = z[i]
        for j in range(len(anchor.work)):
            moved -= row(anchor.newton, i)[j] * work[j]
        if math.isfinite(moved):
            before, low, high = z[i], anchor.bounds[0, i], anchor.bounds[1, i]
            z[i] = min(max(moved, low), high)
            if i >= states:
                furthest = max(furthest, 2 * abs(z[i] - before) / (high - low))
    return furthest
