"""Bringing what an older checkpoint holds up to the present format."""

import casadi as ca
import numpy as np

from dhpctl.arrays import Learned, section, within
from dhpctl.dynamics.problem import Problem
from dhpctl.dynamics.sources import sample_points
from dhpctl.learning.graph import Graph
from dhpctl.learning.network import matrices
from dhpctl.learning.plan import local_design, make_plan, wanted_scale
from dhpctl.learning.vgl import layers_of

#: Two models are matched this share of the way from the steady state to the ranges' edges.
NEAR = 0.05


def migrated(learned: Learned, problem: Problem, format: int) -> Learned:
    """Return one controller's arrays as they would be written today."""
    if format == 2:
        learned = _uncompounded(learned, problem)
    if format < 5 and (trainer := within("trainer", learned)):
        graph = Graph(problem)
        plan = make_plan(graph, local_design(graph, problem.steady))
        trainer["scale"] = wanted_scale(plan.gentle_gain).astype(np.float32)  # it had no bound
        others = {key: each for key, each in learned.items() if not key.startswith("trainer.")}
        learned = others | section("trainer", _rotated(trainer, graph) if format < 4 else trainer)
    return learned


def _rotated(trainer: Learned, graph: Graph) -> Learned:
    """Bring the optimisers' means into their eigenbases, and transpose them and the squares."""
    changed = {key: each for key, each in trainer.items() if key != "sensed"}
    for role, layers in layers_of(graph).items():
        if len(trainer[role]) != layers[:, 1] @ layers[:, 3]:
            return {}  # it was for other networks, so training would not have gone on from it
        sides = layers[:, [3, 1]].ravel()
        flat = np.split(trainer[f"{role}_squares"][1], np.cumsum(sides**2)[:-1])
        bases = [each.reshape(side, side) for each, side in zip(flat, sides, strict=True)]
        means, squares = (matrices(layers, trainer[f"{role}_{x}"]) for x in ("mean", "square"))
        means = [a @ x @ b.T for a, x, b in zip(bases[::2], means, bases[1::2], strict=True)]
        for name, parts in (("mean", means), ("square", squares)):
            changed[f"{role}_{name}"] = np.concatenate([each.T.ravel() for each in parts])
    return changed


def _uncompounded(learned: Learned, problem: Problem) -> Learned:
    """Format 2 had every correction compounded. The linear residual takes up the difference."""
    correction = problem.correction
    if not correction or correction.compound or not learned.get("awake", [0])[0]:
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
