"""The controller as a Python object."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dhpctl
from dhpctl.dynamics.problem import Problem
from dhpctl.native.compiler import machine_code
from dhpctl.plant_sim.simulation import Simulation
from tests.conftest import MODEL

SPRING = MODEL.replace('u[0] / p["mass"]', "u[0] - x[0] ** 3 - x[0]")


def run(scenario, iterations=400):
    problem = Problem.of(scenario)
    controller = dhpctl.Controller(problem)
    controller.train(iterations)
    return Simulation(problem).run(controller.reply)


@pytest.fixture(scope="module")
def slewed(mass_file):
    controller = dhpctl.Controller(dhpctl.load_scenario(mass_file, {"actions.push.rate_limit": 3}))
    controller.train(100)
    return controller


@given(st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1))
def test_actions_keep_their_limits_and_rate_limit_whatever_is_observed(slewed, observations):
    slewed.reset()
    actions = np.array([0, *(slewed.act(each)[0] for each in observations)])
    assert ((actions >= -1) & (actions <= 2)).all()
    assert np.abs(np.diff(actions)).max() <= 0.3 + 1e-12


def test_the_rate_limit_goes_on_from_what_was_applied_and_restarts_from_safe(slewed):
    slewed.reset()
    assert slewed.step([1, 1], applied=[1.5], end="timeout") == pytest.approx([1.2])
    assert slewed.step([1, 1]) == pytest.approx([-0.3])


@pytest.mark.parametrize(
    "observation",
    [
        *([0], [0.0, 0.0, 0.0], 0.0, None, [np.nan, 0], [0.0, np.inf], ["a", 0], [0.0, 10**400]),
        *(np.zeros(3), np.zeros((2, 2)), np.array(0.0), np.array([0, np.nan])),
    ],
)
def test_a_bad_observation_is_refused_and_changes_nothing(slewed, observation):
    slewed.reset()
    for call in (slewed.step, slewed.act):
        with pytest.raises(dhpctl.InputError, match="observation"):
            call(observation)
    assert slewed.step([1, 1]) == pytest.approx([-0.3])


def test_at_the_targets_the_action_is_exactly_the_steady_one():
    problem = Problem.of(dhpctl.load_scenario("maglev"))
    controller = dhpctl.Controller(problem)
    controller.train(100)
    assert controller.act(problem.steady.state).tolist() == problem.steady.action.tolist()


def test_an_angle_that_wraps_is_the_same_a_turn_later():
    controller = dhpctl.Controller(dhpctl.load_scenario("pendulum"))
    controller.train(100)
    for angle in np.linspace(-3, 3, 30):
        assert controller.act([angle + 6 * np.pi, 1]) == pytest.approx(
            controller.act([angle, 1]), abs=1e-3
        )


def test_a_changed_target_is_reached_exactly(mass):
    events = [{"time": 5, "target": {"place": 0.7}}]
    [episode] = run(mass({"plant.events": events, "duration": 30}, model=SPRING))
    assert episode.last == pytest.approx([0.7, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ({"place": 3}, "outside the range"),
        ({"plac": 0}, "Did you mean"),
        ({"place": -0.9}, "nearest"),
    ],
)
def test_a_target_that_cannot_be_held_is_refused(mass, target, words):
    controller = dhpctl.Controller(mass(model=SPRING))
    with pytest.raises(dhpctl.InputError, match=words):
        controller.step([0, 0], target=target)
    assert controller.step([0, 0]) == [0]


def test_a_declared_delay_costs_only_the_wait(mass):
    start = {"plant.start": {"place": 1}, "duration": 20}
    [prompt], [late] = run(mass(start)), run(mass(start | {"delay": 6}))
    assert late.cost == pytest.approx(prompt.cost + 6, rel=1e-6)


@pytest.mark.parametrize("strategy", [1, 2, 4])
def test_the_papers_learner_comes_to_balance_the_pole(strategy):
    episodes = run(dhpctl.load_scenario("cartpole-dhp", {"learner.strategy": strategy}))
    assert episodes[0].failed
    assert not any(episode.failed for episode in episodes[-6:])


def test_the_papers_strategies_update_what_they_should():
    def changed(strategy, steps):
        controller = dhpctl.Controller(
            dhpctl.load_scenario("cartpole-dhp", {"learner.strategy": strategy})
        )
        before = controller.snapshot({}).learned
        for _ in range(steps):
            controller.step([0.1, 0, 0.1, 0])
        after = controller.snapshot({}).learned
        names = before.keys() & {"actor", "critic", "next_critic"}
        return {name for name in names if (before[name] != after[name]).any()}

    assert changed(1, 1) == changed(2, 21) == changed(4, 19) == {"actor", "critic"}
    assert changed(2, 20) == {"critic"}
    assert changed(4, 20) == {"actor", "critic", "next_critic"}


@pytest.mark.parametrize("adapt", [True, False])
def test_only_step_learns_and_only_if_adapt_is_on(adapt):
    controller = dhpctl.Controller(dhpctl.load_scenario("cartpole-dhp", {"adapt": adapt}))
    state = [0.1, 0, 0.1, 0]
    assert controller.act(state) == controller.act(state)
    assert (controller.step(state) != controller.step(state)) == adapt


def test_controllers_share_machine_code_and_each_keeps_its_own_model(mass):
    heavy = {"model.parameters.mass": 3}

    def action(*settings, **texts):
        return dhpctl.Controller(mass(*settings, **texts)).act([0.1, 0])

    machine_code.cache_clear()
    alone = action(heavy)
    machine_code.cache_clear()
    light, compiled = action(), machine_code.cache_info().misses
    assert action({"seed": 5}) == pytest.approx(light)
    assert machine_code.cache_info().misses == compiled
    assert action(heavy) == alone != light
    assert action(model=MODEL.replace("u[0]", "-u[0]")) == pytest.approx([-light[0]])


def test_act_outlives_every_other_reference_to_its_controller(mass):
    act, wanted = dhpctl.Controller(mass()).act, dhpctl.Controller(mass()).step([0.1, 0])
    machine_code.cache_clear()
    gc.collect()
    assert act([0.1, 0]) == wanted


@pytest.mark.parametrize(
    "given",
    [
        *((1, 0), [1.0, 0], list(np.eye(2)[0]), np.array([1, 0]), np.float32([1, 0])),
        *(np.eye(2)[0], np.eye(2)[:, 0], np.eye(2)[1, ::-1], np.array([1, 0], ">f8")),
        np.frombuffer(b" " + np.eye(2)[0].tobytes(), offset=1),
    ],
)
def test_an_observation_may_be_any_sequence_of_numbers(mass, given):
    controller = dhpctl.Controller(mass({"actions.push.limits": [-99, 99]}))
    assert controller.act(given) == controller.act([1.0, 0.0]) != 0


def test_controllers_that_the_garbage_collector_frees_do_not_crash_it(mass_file):
    script = f"""if True:
        import gc, dhpctl
        from dhpctl.native.compiler import machine_code
        scenario = dhpctl.load_scenario({str(mass_file)!r}, {{"learner.method": "lqr"}})
        gc.disable()
        for _ in range(3):
            cycle = [dhpctl.Controller(scenario)]
            cycle.append(cycle)
            del cycle
            machine_code.cache_clear()
            gc.collect()
    """
    spoiling = os.environ | {"MALLOC_PERTURB_": "165"}  # freed memory is overwritten at once
    assert subprocess.run([sys.executable, "-c", script], env=spoiling, timeout=120).returncode == 0
