"""What linear analysis says about a problem: its gains, scales and time scale."""

from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array
from dhpctl.dynamics.steady import Steady
from dhpctl.learning import riccati
from dhpctl.learning.graph import Graph, Settings
from dhpctl.learning.riccati import Linear

#: Undiscounted to within rounding, yet finite for a mode that neither grows nor can be steered.
NO_DISCOUNT = 1 - 1e-9
#: Training holds each action for several periods if the plant takes more steps than this to settle,
STEPS_TO_SETTLE = 60
#: and if holding adds less than this share to the cost.
HOLDING_LOSS = 0.002
#: The penalty at an observation's limit, as a share of a typical start's cost per step.
BARRIER = 0.5
#: A mode that grows by less than this share in a period is taken for an integrator.
GROWTH = 1e-6
#: An unstable plant needs some least gain. The gentle and the mild gain are these multiples of it.
GENTLE, MILD = 1.5, 2.2
#: A unit of the actor's output moves the state by at most this many half-ranges in a step.
#: With a stronger actuator, training's own steps would throw the plant about.
STRIDE = 0.5


class Local(NamedTuple):
    """The problem near one steady state, at the true period, and its Riccati solution."""

    settings: Settings
    linear: Linear
    gain: Array
    value: Array


class Plan(NamedTuple):
    """The problem as it is trained, where one step may last several periods.

    The gentle gain is the optimal one for actions so dear that they seldom saturate. It tells
    how fast, and at what cost, the plant can really move across its ranges.
    """

    settings: Settings
    gain: Array
    value: Array
    gentle_gain: Array
    gentle_value: Array
    steady_costate: Array
    settling: int
    actor_scale: Array


def local_design(graph: Graph, steady: Steady) -> Local:
    """Solve the linear problem at `steady`. If that has no solution, the gain is zero."""
    settings = Settings(steady, np.ones(graph.states), substeps=graph.problem.substeps)
    linear = graph.linear_quadratic(settings)
    gain, value = _solved(linear, *riccati.design(linear, NO_DISCOUNT))
    diagonal = np.diag(value)
    watched = (diagonal > 1e-7 * np.max(np.diag(linear.H))) | (
        np.diag(linear.H)[: graph.states] > 1e-12 * linear.H.max()
    )
    return Local(settings._replace(watched=watched.astype(float)), linear, gain, value)


def make_plan(graph: Graph, local: Local) -> Plan:
    """Choose the cost's unit, the training step and the scales of both networks."""
    n, size = graph.states, graph.states + graph.actions
    points = np.random.default_rng(0).uniform(-1, 1, (size, 33)) * (np.arange(33) > 0)
    costs = graph.costs(points, local.settings)[0]
    unit = float(np.mean(np.abs(costs[1:] - costs[0]))) or 1.0
    settings = local.settings._replace(cost_unit=unit, cost_offset=costs[0])
    linear = local.linear._replace(H=local.linear.H / unit)
    gentle = _gentle_gain(graph, linear)
    settling = _settling(linear, gentle)
    settings = _coarsest(graph, settings, linear, gentle, settling)
    settling = -(-settling // settings.periods)
    if settings.periods > 1:
        linear = graph.linear_quadratic(settings)
        gentle = _gentle_gain(graph, linear)
    discount = 1 - 0.1 / settling
    gain = _solved(linear, *riccati.design(linear, NO_DISCOUNT))[0]
    value, gentle_value = _solved(
        linear, gain, riccati.cost_of(linear, np.array([gain, gentle]), discount)
    )[1]
    balance = np.vstack([np.eye(n) - linear.A.T, -linear.B.T])
    slope = graph.costs(np.zeros((size, 1)), settings)[1].ravel()
    steady_costate = np.linalg.lstsq(balance, slope, rcond=1e-9)[0]
    whole = max(float(np.trace(gentle_value)) / 3, 1e-9)  # a typical start's cost becomes 1
    settings = settings._replace(cost_unit=unit * whole, barrier=BARRIER / whole)
    push = np.nan_to_num(np.linalg.norm(linear.B, axis=0), posinf=0)
    return Plan(
        settings,
        gain,
        value / whole,
        gentle,
        gentle_value / whole,
        steady_costate / whole,
        settling,
        1 / np.maximum(1 / wanted_scale(gentle), push / STRIDE),
    )


def wanted_scale(gentle: Array) -> Array:
    """Return a unit for each of the actor's outputs, larger if even the gentle gain saturates."""
    return np.asarray(np.sqrt(np.maximum(np.linalg.norm(gentle, axis=1) / np.sqrt(3), 1)))


def safest_gain(graph: Graph, local: Local) -> Array:
    """Return a milder gain if the plant is unstable: there, one that saturates can lose it."""
    A, _, H = linear = local.linear
    if np.abs(np.linalg.eigvals(A)).max() <= 1 + GROWTH:
        return local.gain
    return _gentle_gain(graph, linear._replace(H=3 * H / np.trace(H)), MILD)


def _solved(linear: Linear, gain: Array, value: Array) -> tuple[Array, Array]:
    n = len(linear.A)
    return np.nan_to_num(gain), np.where(
        np.isfinite(value), value, STEPS_TO_SETTLE * linear.H[:n, :n]
    )


def _gentle_gain(graph: Graph, linear: Linear, times: float = GENTLE) -> Array:
    """Raise the price of action until the gain seldom saturates, or is `times` its least."""
    first = len(graph.problem.states)
    dear = np.diag((np.arange(len(linear.H)) >= first).astype(float))
    prices = np.hstack([0, np.logspace(-4, 6, 16)])
    gains = riccati.design(linear._replace(H=linear.H + prices[:, None, None] * dear), NO_DISCOUNT)[
        0
    ]
    typical = np.nan_to_num(np.sqrt((gains**2).sum(axis=2).max(axis=1) / 3), nan=np.inf)
    return np.asarray(np.nan_to_num(gains[np.argmax(typical <= max(1, times * typical.min()))]))


def _settling(linear: Linear, gain: Array) -> int:
    """Return the steps in which the expected cost per step falls to a thousandth of its peak."""
    power, cost = riccati.closed_loop(linear, gain)
    first, powers = power, np.empty((44, *power.shape))
    with np.errstate(all="ignore"):
        for square in powers[::2]:
            power = np.matmul(power, power, out=square)
        powers[1::2] = powers[::2] @ np.concatenate([[first], powers[:-2:2]])
        costs = np.hstack([np.trace(cost), np.sum(cost @ powers * powers, axis=(1, 2))])
    times = [0, *(multiple << doubling for doubling in range(22) for multiple in (2, 3))]
    above = costs - costs[-1]
    if not np.isfinite(above).all() or above.max() <= 1e-6 * costs[0]:
        return int(STEPS_TO_SETTLE)
    return max(times[np.flatnonzero(above > 1e-3 * above.max())[-1] + 1], 8)


def _coarsest(
    graph: Graph, settings: Settings, linear: Linear, gentle: Array, settling: int
) -> Settings:
    """Return the settings with the longest step whose optimal gain suits the true period too."""
    discount = 1 - 0.1 / settling
    holds = [
        k
        for k in sorted({m * 2**d for m in (2, 3) for d in range(12)})
        if k * STEPS_TO_SETTLE <= settling
    ]
    if not holds:
        return settings
    options = [settings._replace(periods=k, substeps=k * settings.substeps) for k in (1, *holds)]
    stack = Linear(
        *(np.array(parts) for parts in zip(*map(graph.linear_quadratic, options), strict=True))
    )
    gains = np.vstack([riccati.design(stack, NO_DISCOUNT)[0], [gentle]])
    best, *held, gentle_cost = np.trace(riccati.cost_of(linear, gains, discount), axis1=1, axis2=2)
    for periods, cost in zip(holds[::-1], held[::-1], strict=True):
        if cost - best <= HOLDING_LOSS * gentle_cost and (
            substeps := graph.problem.substeps_over(periods)
        ):
            return settings._replace(periods=periods, substeps=substeps)
    return settings
