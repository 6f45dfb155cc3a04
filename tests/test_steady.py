"""Solving for the state and the action that hold the targets."""

import math

import pytest

import dhpctl
from dhpctl.dynamics.problem import Problem


def steady(scenario):
    found = Problem.of(scenario).steady
    return [*found.state, *found.action]


def test_unweighted_observations_and_the_action_are_solved_for():
    flow = 0.002 * math.sqrt(2 * 9.81 * 0.8)
    assert steady(dhpctl.load_scenario("tanks")) == pytest.approx([0.8, 0.8, flow])


def test_a_target_that_the_limits_cannot_hold_is_refused_with_the_nearest_that_they_can():
    with pytest.raises(dhpctl.InputError, match=r"nearest steady state has lower = 0\.3185"):
        steady(dhpctl.load_scenario("tanks", {"actions.pump.limits": [0, 0.005]}))


def test_targets_that_disagree_only_by_rounding_are_accepted():
    upper = {"range": [0, 1.3], "weight": 1, "target": 0.801}
    found = steady(dhpctl.load_scenario("tanks", {"observations.upper": upper}))
    assert found[:2] == pytest.approx([0.8005, 0.8005], abs=1e-5)


def test_an_action_with_no_effect_at_zero_is_found(mass):
    model = "def dynamics(x, u, p):\n    return [x[1], u[0] ** 2 - 2]"
    assert steady(mass(model=model)) == pytest.approx([0, 0, math.sqrt(2)])


def test_a_state_that_nothing_depends_on_may_drift(mass):
    cruise = {"observations.place.weight": 0, "observations.speed.target": 0.5}
    assert steady(mass(cruise))[1:] == pytest.approx([0.5, 0])


def test_a_cost_function_sets_the_steady_state(mass):
    model = """
    def dynamics(x, u, p):
        return [x[1], u[0] - x[0] - x[1]]
    def cost(x, u, p):
        return (x[0] - 0.8) ** 2 + u[0] ** 2
    """
    overrides = {"cost": "plant.py:cost", "observations.place.weight": 0, "actions.push.weight": 0}
    assert steady(mass(overrides, model=model)) == pytest.approx([0.4, 0, 0.4], abs=1e-6)


def test_safe_is_required_unless_the_steady_action_is_zero():
    assert Problem.of(dhpctl.load_scenario("cartpole")).safe_action() == [0]
    with pytest.raises(dhpctl.InputError, match=r"actions\.pump\.safe.*safe: hold"):
        Problem.of(dhpctl.load_scenario("tanks", {"actions.pump.safe": None})).safe_action()
