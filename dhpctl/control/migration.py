"""Bringing what an older checkpoint holds up to the present format."""

import casadi as ca
import numpy as np

from dhpctl.arrays import Learned
from dhpctl.dynamics.problem import Problem
from dhpctl.dynamics.sources import sample_points

#: Two models are matched this share of the way from the steady state to the ranges' edges.
NEAR = 0.05


def migrated(learned: Learned, problem: Problem, format: int) -> Learned:
    """Return one controller's arrays as they would be written today.

    Format 2 had every correction compounded. The linear residual takes up the difference.
    """
    correction = problem.correction
    if format != 2 or not correction or correction.compound or not learned.get("awake", [0])[0]:
        return learned
    before = correction._replace(compound=True).applied(
        problem.written_rate, problem.states, problem.limits, problem.rate_period
    )
    steady = problem.aimed_at(learned["target"])
    around = zip(sample_points(problem.scenario, 512), (steady.state, steady.action), strict=True)
    x, u = (centre[:, None] + NEAR * (far - centre[:, None]) for far, centre in around)
    free = np.flatnonzero(~correction.friction)
    free = len(correction.values) + free[free >= sum(correction.sizes[:4])]
    p = problem.rate.sx_in(2)
    slopes = ca.Function("slopes", [p], [ca.jacobian(problem.rate(x, u, p), p[free.tolist()])])
    changed = {key: each for key, each in learned.items() if key != "theta"}
    for key in {"parameters", "designed", "actor_parameters", "previous.parameters"} & set(learned):
        values = changed[key] = learned[key].copy()
        missed = ca.vec(before(x, u, values) - problem.rate(x, u, values)).full().ravel()
        values[free] += np.linalg.lstsq(slopes(values).full(), np.nan_to_num(missed))[0]
    return changed
