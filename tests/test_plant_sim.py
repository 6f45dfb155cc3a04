"""The simulated plant, against motion that can be worked out by hand."""

import numpy as np
import pytest

from dhpctl.dynamics.problem import Problem
from dhpctl.plant_sim.simulation import Simulation

AT_REST = {"plant.start": {"place": 0}, "duration": 1.1}


def simulate(scenario, reply=lambda step: [1.0]):
    """Return the episodes and every (observation, target, applied, end) that was sent."""
    sent = []

    def control(*state):
        sent.append(state)
        return reply(len(sent) - 1)

    return Simulation(Problem.of(scenario)).run(control), sent


def test_an_action_is_held_and_the_cost_is_the_scenarios(mass):
    [episode], sent = simulate(mass(AT_REST))
    times = 0.1 * np.arange(11)
    assert np.array([state[0] for state in sent]) == pytest.approx(
        np.transpose([times**2 / 2, times])
    )
    assert episode.cost == pytest.approx(np.sum(times**4 / 4 + 0.1 * times**2 + 0.1))
    assert [state[3] for state in sent] == [None] * 10 + ["timeout"]


@pytest.mark.parametrize(("step", "place"), [(0.1, 0.45), (0.01, 0.495), (0.03, 0.4875)])
def test_the_integration_step_is_independent_of_the_period(mass, step, place):
    [episode], _ = simulate(mass(AT_REST | {"plant.integrator": "euler", "plant.step": step}))
    assert episode.last[0] == pytest.approx(place)


@pytest.mark.parametrize(
    ("changes", "speed"),
    [
        ({"delay": 3}, 0.7),
        ({"plant.parameters.mass": 4}, 0.25),
        ({"plant.events": [{"time": 0.25, "parameters": {"mass": 2}}]}, 0.625),
        ({"plant.events": [{"time": 0.55, "disturbance": {"push": -3}}]}, -0.35),
        ({"plant.events": [{"time": 1.0, "state": {"speed": 9}}]}, 9),
        ({"plant.events": [{"time": 0, "state": {"speed": 2}}]}, 3),
        ({"plant.events": [{"time": 0.5, "actuator": {"push": -0.5}}]}, 0.25),
        ({"plant.events": [{"time": 0, "disturbance": {"push": 1}, "over": 1}]}, 1.55),
        ({"actions.push.rate_limit": 2.5}, 0.85),
        ({"actions.push.limits": [-1, 0.5]}, 0.5),
    ],
)
def test_delay_events_and_actuator_limits_act_when_they_should(mass, changes, speed):
    [episode], _ = simulate(mass(AT_REST | changes))
    assert episode.last[1] == pytest.approx(speed)


def test_sensors_add_noise_and_round_without_moving_the_plant(mass):
    sensors = {"plant.noise.speed": 0.2, "plant.quantisation.place": 0.25, "plant.start.place": 0.3}
    [episode], sent = simulate(mass(sensors | {"duration": 300}), lambda _: [0.0])
    place, speed = np.transpose([state[0] for state in sent])
    assert set(place) == {0.25}
    assert (speed.mean(), speed.std()) == pytest.approx((0, 0.2), abs=0.015)
    assert episode.last == [0.3, 0]


def test_action_noise_shakes_the_plant(mass):
    _, sent = simulate(
        mass(AT_REST | {"plant.action_noise.push": 2, "duration": 300}), lambda _: [0.0]
    )
    assert np.diff([state[0][1] for state in sent]).std() == pytest.approx(0.2, rel=0.05)


def test_crossing_a_limit_is_a_drop_and_starts_the_next_episode(mass):
    changes = {
        "observations.speed.limits": [-2, 0.35],
        "plant.start": [{"speed": 0}, {"speed": -1}],
    }
    episodes, sent = simulate(mass(changes | {"duration": 1.2, "plant.episode": 0.6}))
    assert [(each.steps, each.failed) for each in episodes] == [(5, True), (6, False), (1, False)]
    assert (sent[4][3], sent[5][0], sent[6][0][1]) == ("failed", [0, -1], pytest.approx(-0.9))


def test_a_plant_that_blows_up_fails_with_finite_observations(mass):
    model = "def dynamics(x, u, p):\n    return [x[1], u[0] + x[1] ** 3]"
    episodes, sent = simulate(mass({"plant.start.speed": 1, "duration": 5}, model=model))
    assert episodes[0].failed
    assert np.isfinite([state[0] for state in sent]).all()
    assert np.isfinite(sum(episode.cost for episode in episodes))


def test_without_replies_the_action_is_held_then_made_safe_and_reported(mass):
    _, sent = simulate(mass({"duration": 1.5}), lambda step: None if step else [1.0])
    assert [state[2] for state in sent] == [None, None, *[[1.0]] * 10, *[[0.0]] * 3]
