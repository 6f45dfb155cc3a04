"""A controller's step with learning off, as one script."""

from enum import IntFlag
from typing import Any

import casadi as ca
import numpy as np

from dhpctl.config.schema import Scenario
from dhpctl.control.apprentice import Apprentice
from dhpctl.control.controller import Controller
from dhpctl.control.guard import Guard, guard_function
from dhpctl.control.loop import Loop
from dhpctl.export.course import Course
from dhpctl.export.estimator import Estimator
from dhpctl.export.script import Script, Value
from dhpctl.export.targets import allowed, steady_point
from dhpctl.learning.network import FLAT, matrices
from dhpctl.learning.policy import MAX_DELAY
from dhpctl.learning.rules import Rules
from dhpctl.native.vectors import LINE

#: Every exported file has this near its start.
MARK = "dhpctl export"


class Status(IntFlag):
    """What was unusual about a step."""

    BASELINE = 1
    BAD_OBSERVATION = 2
    BAD_TARGET = 4


def signals(scenario: Scenario) -> dict[str, dict[str, str]]:
    """Return the names and units of what the step reads and writes, in order."""
    groups: dict[str, Any] = {"observation": scenario.observations | scenario.inputs}
    groups["action"] = scenario.actions
    return {
        kind: {name: each.unit or "" for name, each in group.items()}
        for kind, group in groups.items()
    }


def usual_target(scenario: Scenario) -> list[float]:
    """Return the scenario's target for each observation."""
    return [each.target for each in scenario.observations.values()]


def frozen_step(controller: Controller) -> Script:
    """Return (observation, target) -> (action, status), going on from where `controller` is."""
    outer, s = controller.loop, Script()
    problem, scenario = outer.problem, controller.scenario
    measured = s.input("observation", len(scenario.measured))
    wanted = s.input("target", len(problem.observed))
    loop, passed = _acting_loop(outer)
    course = Course(s, loop)
    estimator = Estimator(s, loop, course) if loop.problem.indirect else None
    # The action that the plant felt over the last period, and then those on their way.
    issued = s.remembered(outer.issued.rows[MAX_DELAY - loop.pilot.policy.lateness[0] :])
    target = s.remembered(outer.nominal.target)
    refused = _retarget(outer, course, target, wanted, passed[: len(loop.problem.observed)])
    last, finite, guarding = issued[-1], measured.finite().all(), s.variable(0)
    holds = s.value([each == "hold" for each in controller.safe])
    wish = s.variable(holds.where(last, outer.issued.idle))
    guard = s.remembered(controller.guard.memory) if isinstance(controller.guard, Guard) else None
    with s.when(finite):
        state = estimator.estimate(measured[0, passed], issued[0]) if estimator else measured
        state = _bridged(loop, course, state, issued)
        wish.set((_classic if loop.classic else _actor)(loop, course, state, last))
        if guard:
            nominal = s.value(outer.nominal.point) if problem.learned else course.nominal
            _watch(controller, guard, measured[0, : target.size], target, nominal, last)
            guarding.set(guard[0, -1] > 0)
            wish.set(guarding.where(guard[0, : last.size], wish))
    if estimator or guard:
        with s.when(~finite):
            if estimator:
                estimator.interrupt()
            if guard:
                guard.set(guard * (np.arange(guard.size) != guard.size - 2))
    reach = problem.rate_limit * scenario.period
    action = wish.finite().where(wish, outer.issued.idle).clip(last - reach, last + reach)
    action = action.clip(*problem.limits)
    issued.set(s.below(issued[1:], action) if issued.rows > 1 else action)
    status = guarding * Status.BASELINE + ~finite * Status.BAD_OBSERVATION
    s.outputs = {"action": action, "status": status + refused * Status.BAD_TARGET}
    return s


def _acting_loop(outer: Loop | Apprentice) -> tuple[Loop, Any]:
    """Return the loop that acts, and which of the plant's signals it reads."""
    everything = np.arange(len(outer.problem.scenario.measured))
    if isinstance(outer, Loop):
        return outer, everything
    assert outer.live
    inputs = everything[len(outer.problem.observed) :]
    return outer.live.loop, np.hstack([outer.live.fit.outputs, inputs])


def _retarget(
    outer: Loop | Apprentice, course: Course, target: Value, wanted: Value, passed: Any
) -> Value:
    """Take on the `wanted` targets if they can be held, and return whether they are refused."""
    s, problem = target.script, outer.problem
    if not problem.weight.any():
        return s.value(0)
    wanted = s.value(problem.weight > 0).where(wanted, target)
    tried = s.remembered(outer.nominal.target)  # so that a search that fails is made only once
    with s.when(allowed(problem, wanted) & wanted.differs(tried).max()):
        tried.set(wanted)
        with s.when(wanted.differs(target).max()):
            point, found = (
                (course.nominal, s.value(1)) if problem.learned else steady_point(problem, wanted)
            )
            with s.when(found):
                target.set(wanted)
                course.retarget(wanted[0, passed], point)
    return wanted.differs(target).max()


def _bridged(loop: Loop, course: Course, state: Value, issued: Value) -> Value:
    """Return the state once the actions on their way have acted."""
    if issued.rows == 1:
        return state
    s, predict = state.script, loop.engine.graph.conversions()[2].function
    later, pending = s.variable(state), issued[1:]
    with s.repeat(pending.rows) as (age, _), s.repeat(loop.problem.substeps):
        later.set(course.routine(predict, later, pending.row(age)))
    return later


def _actor(loop: Loop, course: Course, state: Value, last: Value) -> Value:
    """Return the default learner's action, or LQR's.

    It is rounded wherever the kernels round, which under a high gain shows in the fifth digit.
    """
    s, graph, head = state.script, loop.engine.graph, loop.pilot.policy.rollout.actor
    to_state, to_action, _ = (each.function for each in graph.conversions())
    e = course.routine(to_state, state, last).single()
    sensed = course.routine(graph.routines(1)[0].function, e).single()
    wish = e.single_product(course.gain.single().T, LINE)
    if loop.corrects:
        units = s.beside(1, sensed[0, : graph.features])
        *hidden, output = matrices(head.net.layers, head.net.weights)
        for matrix in hidden:
            units = s.beside(units, _tanh(units.single_product(matrix.T, LINE)))
        beyond = (units.single_product(output.T, LINE) * head.scale - wish).single()
        wish = (wish + sensed[0, -3] * beyond).single()
    bounds = sensed[0, graph.features : -3].reshape(2, -1)
    return course.routine(to_action, wish.clip(bounds[0], bounds[1]), last)


def _tanh(x: Value) -> Value:
    """Return `network.tanh`, in single precision."""
    x = x.clip(np.float32(-FLAT), np.float32(FLAT))
    square = (x * x).single()

    def polynomial(*coefficients: int) -> Value:
        total = x.script.value(coefficients[0])
        for each in coefficients[1:]:
            total = (total * square + each).single()
        return total

    odd = (x * polynomial(1, 378, 17325, 135135)).single()
    return (odd / polynomial(28, 3150, 62370, 135135)).single()


def _classic(loop: Loop, course: Course, state: Value, last: Value) -> Value:
    """Return the action of one of the papers' learners."""
    assert loop.classic
    memory, act = loop.classic.memory, Rules(loop.engine.graph).routines()[0].function
    step = state.script.remembered(memory.step)

    def acting(x: ca.SX, u: ca.SX, now: ca.SX, constants: ca.SX) -> ca.SX:
        parts = (now if each is memory.step else each for each in memory if len(each))
        return act(x, u, ca.vertcat(*parts), constants[:, 0])

    result = course.call(acting, state, last, step)
    step.set(result[0, -1])
    return result[0, :-1]


def _watch(
    controller: Controller, memory: Value, y: Value, target: Value, nominal: Value, last: Value
) -> None:
    """Move the baseline's memory on, as `Guard.aim` and `Guard.drives` do."""
    problem, baseline = controller.loop.problem, controller.scenario.baseline
    assert baseline
    n, advance = len(problem.states), guard_function(problem, baseline)

    def aims(wanted: ca.SX, z: ca.SX) -> ca.SX:
        held = problem.output(z[:n], z[n:], problem.values)
        usual = problem.idle_action() if problem.learned else z[n:].elements()
        bias = map(baseline.bias.get, problem.scenario.actions, usual)
        return ca.vertcat(ca.if_else(ca.DM(problem.weight), wanted, held), *bias)

    s = memory.script
    memory.set(s.call(advance, y, s.call(aims, target, nominal), last, memory).clip(-1e100, 1e100))
