"""The baseline, and when it drives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dhpctl
from dhpctl.dynamics.problem import Problem
from dhpctl.plant_sim.simulation import Simulation
from tests.conftest import write_plant
from tests.test_learned import run

GUARDED = {
    "baseline.gains.push": {"place": {"p": 2, "i": 0.5, "d": 3}},
    "observations.place.limits": [-2, 2],
}


def test_the_baseline_is_a_pid_on_the_target_less_the_value(mass):
    controller = dhpctl.Controller(mass(GUARDED | {"baseline.bias.push": 0.25}))
    first, second = (controller.step([place, 0])[0] for place in (0.1, 0.11))
    assert first == pytest.approx(0.25 - 2 * 0.1 - 0.5 * 0.1 * 0.1)
    assert second == pytest.approx(0.25 - 2 * 0.11 - 0.5 * 0.1 * 0.21 - 3 * 0.01 / 0.1)


def test_a_gain_matrix_drives_at_first_and_hands_over_once_calm(mass):
    controller, rows, modes = run(mass({"baseline.gains": [[1, 2]], "duration": 4}))
    assert modes == ["fallback"] * 25 + ["actor"] * 15
    assert rows[:25, 2] == pytest.approx(np.clip(-rows[:25, :2] @ [1, 2], -1, 2))
    controller.step([0, 0])
    assert controller.mode == "actor"


def test_it_takes_over_before_a_wrong_actor_reaches_a_limit_and_hands_back(mass):
    wrong = GUARDED | {"model.parameters.mass": -1, "plant.parameters.mass": 1, "adapt": False}
    wrong |= {"plant.start.place": 0.1, "duration": 60, "baseline.lookahead": 2}
    _, rows, modes = run(mass(wrong))
    assert np.abs(rows[:, 0]).max() < 2 < np.abs(run(mass(wrong | {"baseline": None}))[1]).max()
    handovers = [k for k in range(1, 600) if (modes[k - 1], modes[k]) == ("fallback", "actor")]
    assert len(handovers) > 2
    assert all(np.abs(rows[k - 24 : k + 1, 0]).max() < 1 for k in handovers)


def test_the_integral_does_not_wind_up(mass):
    controller = dhpctl.Controller(mass(GUARDED | {"baseline.calm": 1e6}))
    for _ in range(2000):
        assert controller.step([0.9, 0])[0] == -1
    controller.skip(1)
    assert controller.step([-0.1, 0])[0] > -1


@pytest.mark.parametrize(
    ("gains", "cause"),
    [([[1]], "one entry for each of: place, speed"), ({"push": {"plase": 1}}, "mean 'place'")],
)
def test_gains_that_do_not_fit_are_refused(mass, gains, cause):
    with pytest.raises(dhpctl.InputError, match=cause):
        mass({"baseline.gains": gains})


@pytest.fixture(scope="module", params=[{}, {"model": "learned"}], ids=["given", "learned"])
def slewed(request, tmp_path_factory):
    settings = GUARDED | request.param | {"actions.push.rate_limit": 3, "actions.push.safe": 0}
    file = write_plant(tmp_path_factory.mktemp("slewed"))
    return dhpctl.Controller(dhpctl.load_scenario(file, settings))


@given(st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), max_size=40))
def test_no_observation_gives_an_action_beyond_the_limits(slewed, observations):
    controller = slewed.fork()
    actions = np.array([0, *(controller.step(each)[0] for each in observations)])
    assert ((actions >= -1) & (actions <= 2)).all()
    assert (np.abs(np.diff(actions)) <= 0.3 + 1e-12).all()


def test_with_no_model_the_baseline_hands_over_wherever_an_untargeted_level_rests():
    scenario = dhpctl.load_scenario("tanks-learned", {"duration": 3900, "plant.events": []})
    controller, modes = dhpctl.Controller(scenario), []

    def control(*state):
        action = controller.reply(*state)
        modes.append(controller.mode)
        return action

    Simulation(Problem.of(scenario)).run(control)
    assert set(modes[-50:]) == {"actor"}
