"""Following a plant that is not, or is no longer, what the model says."""

import json

import numpy as np
import pytest

import dhpctl
from benchmarks.adaptation import HIDDEN, KNOCK, NOISE, UNNAMED, longer_pole
from benchmarks.harness import PLANTS
from benchmarks.optimum import Task
from dhpctl.dynamics.problem import Problem
from dhpctl.plant_sim.simulation import Simulation
from tests.conftest import SCENARIO, command

CALM = {"plant.events": [], "duration": 30, "plant.episode": 10}


def trained(source, overrides):
    controller = dhpctl.Controller(dhpctl.load_scenario(source, overrides))
    controller.train(400)
    return controller


@pytest.fixture(scope="module")
def cartpole():
    return trained("cartpole-pole", UNNAMED)


def run(controller, overrides, adapt=True, source="cartpole-pole"):
    """Return a copy of the controller after a run, and the episodes."""
    controller = controller.fork()
    controller.adapt = adapt
    simulation = Simulation(Problem.of(dhpctl.load_scenario(source, overrides)))
    return controller, simulation.run(controller.reply)


def failures(episodes):
    return sum(episode.failed for episode in episodes)


def cost(episodes):
    return sum(episode.cost for episode in episodes)


@pytest.mark.parametrize("variant", [{}, UNNAMED, NOISE], ids=["named", "unnamed", "noisy"])
def test_a_longer_pole_is_held_and_then_recovered_from_where_its_own_lqr_drops(variant):
    controller, change = trained("cartpole-pole", variant), variant | longer_pole(2.5)
    assert failures(run(controller, change, adapt=False)[1])
    adapted, episodes = run(controller, change)
    assert not failures(episodes)
    if variant is not UNNAMED:
        assert adapted.adaptation["estimates"]["length"] == pytest.approx(1.25, rel=0.15)
    truth = {"model.parameters": {"length": 1.25, "mass": 0.25}, "duration": 9}
    problem = Problem.of(dhpctl.load_scenario("cartpole-pole", truth))
    task, lqr = Task(problem), dhpctl.Controller(problem)
    far, near = np.array([0, 0, np.radians(26), 0]), np.array([0, 0, KNOCK, 0])
    assert task.follow(adapted.act, far).cost < task.follow(lqr.act, far).cost == np.inf
    path = task.follow(adapted.act, near)
    assert path.cost < 1.05 * task.optimum(near, [path]) < np.inf


@pytest.mark.parametrize("seed", [14, 17, 21])
def test_a_noisy_pole_that_grows_fourfold_is_not_lost_before_its_actor_is_retrained(cartpole, seed):
    assert not failures(run(cartpole, NOISE | longer_pole(4) | {"duration": 9, "seed": seed})[1])


HEAVIER = {"duration": 50, "plant.episode": 25, "plant.start": {"angle": 3.1}}
HEAVIER["plant.events"] = [{"time": 10, "parameters": {"mass": 2}}]


def test_a_pendulum_of_twice_the_mass_is_swung_up_again():
    """The mass changes at rest, so it shows only in the second swing. The third is informed."""
    controller, thrice = dhpctl.Controller(dhpctl.load_scenario("pendulum")), {"duration": 75}
    controller.train()
    adaptive, frozen = (
        run(controller, HEAVIER | thrice, on, "pendulum")[1] for on in (True, False)
    )
    assert all(abs(np.sin(each.last[0] / 2)) < 0.01 for each in adaptive)
    assert adaptive[2].cost < frozen[2].cost


@pytest.mark.parametrize("seed", [313, 319])
def test_an_actor_that_was_retrained_on_a_hasty_estimate_is_trained_again(seed):
    controller = dhpctl.Controller(dhpctl.load_scenario("pendulum", {"seed": seed}))
    controller.train()
    adapted, episodes = run(controller, HEAVIER | {"seed": seed}, source="pendulum")
    assert adapted.adaptation["retrainings"] >= 2
    assert abs(np.sin(episodes[1].last[0] / 2)) < 0.01


@pytest.mark.parametrize(
    "fault",
    [{"disturbance": {"force": 3}}, {"bias": {"angle": 0.05}}, {"actuator": {"force": -1}}],
    ids=["disturbance", "sensor bias", "reversal"],
)
def test_a_lasting_fault_leaves_no_steady_error(cartpole, fault):
    change = {"duration": 40, "plant.events": [{"time": 2, **fault}]}
    (adapted, [episode]), frozen = run(cartpole, change), run(cartpole, change, adapt=False)[1]
    assert adapted.adaptation["delay"] == 0
    assert not episode.failed
    assert abs(episode.last[0]) < 0.002
    assert failures(frozen) or abs(frozen[0].last[0]) > 0.1


def test_a_reversed_actuator_behind_a_lag_is_learned_in_one_episode():
    ship, twice = (
        PLANTS / "tuning" / "ship.yaml",
        {"seed": 300, "plant.episode": 300, "duration": 600},
    )
    sound = trained(ship, {"seed": 300})
    adapted, far = run(sound, twice, source=ship)[0], {"plant.start": {"offset": -118}}
    reversed_ = far | {"plant.events": [{"time": 0, "actuator": {"helm": -1}}]}
    best = cost(run(sound, far | {"plant.events": []}, source=ship)[1])
    assert cost(run(adapted, reversed_, source=ship)[1]) < 1.04 * best


def test_a_disturbance_that_drifts_at_rest_is_not_taken_for_a_weak_actuator():
    mixer, twice = PLANTS / "tuning" / "mixer.yaml", {"plant.episode": 1200, "duration": 2400}
    adapted = run(trained(mixer, {"seed": 303}), twice | {"seed": 303}, source=mixer)[0]
    correction = adapted.loop.problem.correction
    _, _, gains, offsets, *_ = np.split(adapted.loop.parameters[1:], np.cumsum(correction.sizes))
    assert gains == pytest.approx([0, 0], abs=0.15)
    assert offsets == pytest.approx([0.9, 0], abs=0.2)


def test_an_actuator_that_reverses_at_rest_is_not_taken_for_an_offset():
    ship = PLANTS / "tuning" / "ship.yaml"
    noisy = {"plant.noise": {"offset": 0.45, "heading": 0.0015, "turn": 9e-5, "rudder": 0.0015}}
    controller = trained(ship, {})
    for seed in (13, 28):
        adapted, [episode] = run(controller, noisy | {"seed": seed}, source=ship)
        assert abs(episode.last[1]) < 0.5
        assert abs(adapted.loop.pilot.local.settings.steady.action[0]) < 0.25


def test_an_offset_far_beyond_its_prior_is_not_taken_for_wrong_gains():
    airship, twice = PLANTS / "tuning" / "airship.yaml", {"plant.episode": 60, "duration": 120}
    adapted = run(trained(airship, {}), twice, source=airship)[0]
    heavy = {"plant.events": [], "plant.parameters.lift": 880, "plant.start": {"height": 14}}
    informed = trained(airship, {"model.parameters.lift": 880})
    costs = [cost(run(each, heavy, source=airship)[1]) for each in (adapted, informed)]
    assert costs[0] < 1.03 * costs[1]


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_disturbance_that_drifts_is_not_taken_for_a_delay(cartpole, seed):
    drift = {"plant.events": [{"time": 5, "disturbance": {"force": 4}, "over": 5}], "seed": seed}
    adapted, episodes = run(cartpole, CALM | drift)
    assert not failures(episodes)
    assert adapted.adaptation["delay"] == 0


def test_a_long_delay_that_was_found_is_dropped_once_it_has_gone():
    ship = PLANTS / "tuning" / "ship.yaml"
    misled = trained(ship, {})
    misled.loop.pilot.policy.lateness[0] = 17
    pushed = {"plant.events": [{"time": 0, "disturbance": {"helm": 0.05}}]}
    assert run(misled, pushed, source=ship)[0].adaptation["delay"] == 0


@pytest.mark.parametrize("seed", range(3))
def test_dry_friction_which_can_look_like_a_dead_actuator_does_no_harm(cartpole, seed):
    rough = CALM | {"plant.parameters.cart_friction": 1.0, "seed": seed}
    assert not failures(run(cartpole, rough)[1])


@pytest.mark.parametrize(
    "imperfection",
    [
        {},
        NOISE,
        {"plant.action_noise.force": 1.5},
        {"plant.quantisation": {"position": 0.005, "angle": 0.003}},
        {"plant.episode": 0.08},
        {"plant.events": [{"time": 5, "state": {"angle": 0.2}}]},
    ],
    ids=["exact", "sensor noise", "process noise", "rounding", "constant resets", "a knock"],
)
def test_an_unchanged_plant_is_not_taken_for_a_changed_one(cartpole, imperfection):
    controller, episodes = run(cartpole, CALM | imperfection)
    assert not controller.adaptation["corrected"]
    assert cost(episodes) <= 1.01 * cost(run(cartpole, CALM | imperfection, adapt=False)[1])


def test_gaps_and_overridden_actions_teach_nothing_false(cartpole):
    controller, steps = cartpole.fork(), iter(range(10**6))
    simulation = Simulation(Problem.of(dhpctl.load_scenario("cartpole-pole", CALM)))

    def control(*state):
        step = next(steps)
        if step % 7 == 3 and not state[3]:
            return controller.skip(1)
        action = controller.reply(*state)
        return None if step % 7 == 5 else action  # too late: the plant holds, and says so

    assert not failures(simulation.run(control))
    assert not controller.adaptation["corrected"]


@pytest.mark.parametrize("noise", [{}, NOISE], ids=["exact", "noisy"])
def test_what_was_learned_outlasts_a_long_rest(cartpole, noise):
    step = {"duration": 10, "plant.parameters": {"length": 1.25, "mass": 0.25}, "plant.start": {}}
    step |= {"plant.events": [{"time": 0, "target": {"position": 1}}]}
    adapted = run(cartpole, longer_pole(2.5) | noise)[0]
    rested = run(adapted, step | noise | {"plant.events": [], "duration": 2000})[0]
    before, after = (cost(run(each, step | noise)[1]) for each in (adapted, rested))
    assert after < 1.02 * before


def test_nonsense_does_no_lasting_harm(cartpole):
    controller, rng = cartpole.fork(), np.random.default_rng(0)
    for size in (1, 1e3, 1e300):
        assert all(abs(controller.step(each)[0]) <= 10 for each in rng.normal(0, size, (60, 4)))
    controller.reset()
    episodes = run(controller, CALM)[1]
    assert not failures(episodes)
    assert episodes[-1].cost == pytest.approx(run(cartpole, CALM)[1][-1].cost, rel=0.1)


def test_a_new_actor_that_fails_on_the_plant_is_rolled_back(cartpole):
    controller = cartpole.fork()
    simulation = Simulation(Problem.of(dhpctl.load_scenario("cartpole-pole", longer_pole(2.5))))

    def until_swapped(*state):
        before = controller.snapshot({}).learned["actor"]
        action = controller.reply(*state)
        if controller.adaptation["retrainings"]:
            assert (controller.snapshot({}).learned["actor"] != before).any()
            controller.skip(1)
            controller.step([0, 0, 1.3, 0], end="failed")
            assert (controller.snapshot({}).learned["actor"] == before).all()
            raise InterruptedError
        return action

    with pytest.raises(InterruptedError):
        simulation.run(until_swapped)
    assert controller.adaptation["rollbacks"] == 1


def test_what_was_adapted_repeats_and_survives_a_checkpoint(cartpole, tmp_path):
    (adapted, first), (_, again) = (run(cartpole, longer_pole(2.5)) for _ in range(2))
    assert first == again
    adapted.save(tmp_path / "saved")
    loaded = dhpctl.Controller.load(tmp_path / "saved")
    for state in np.random.default_rng(0).uniform(-0.1, 0.1, (10, 4)):
        assert loaded.act(state) == pytest.approx(adapted.act(state), abs=0.3)
    assert loaded.act([0, 0, 0.05, 0]) > 1.3 * cartpole.act([0, 0, 0.05, 0])


def test_the_pole_is_balanced_from_noisy_position_and_angle_alone():
    settings = HIDDEN | CALM | {"plant.start": {"position": [-1, 1], "angle": [-0.2, 0.2]}}
    episodes = run(trained("cartpole-pole", settings), settings)[1]
    assert not failures(episodes)
    assert np.abs([episode.last[::2] for episode in episodes]).max() < 0.05


def test_an_output_function_gives_the_observation_its_target(mass):
    scenario = SCENARIO.replace("  speed: {range: [-1, 1], weight: 0.1}\n", "")
    model = """
    def dynamics(x, u, p):
        return [x[1], u[0]]
    def sensor(x, p):
        return [np.tanh(2 * x[0])]
    """
    settings = {"model.output": "plant.py:sensor", "observations.place.target": 0.5}
    settings["model.states"] = {"x": {"range": [-0.8, 0.8]}, "v": {"range": [-1, 1]}}
    problem = Problem.of(mass(settings | {"plant.start.x": -0.3}, scenario=scenario, model=model))
    controller = dhpctl.Controller(problem)
    controller.train(400)
    [episode] = Simulation(problem).run(controller.reply)
    assert episode.last == pytest.approx([np.arctanh(0.5) / 2, 0], abs=1e-4)


def test_a_measured_input_is_fed_forward_before_it_moves_the_plant(mass):
    model = "def dynamics(x, u, p):\n    return [x[1], u[0] - p['wind']]"
    settings = {"inputs.wind.range": [-0.8, 0.8], "adapt": False, "plant.start.place": 0}
    settings["plant.events"] = [{"time": 1, "inputs": {"wind": 0.7}, "over": 2}]
    problem = Problem.of(mass(settings, model=model))
    controller, places = dhpctl.Controller(problem), []
    Simulation(problem).run(lambda *state: places.append(state[0][0]) or controller.reply(*state))
    assert np.abs(places).max() < 1e-5
    assert controller.act([0, 0, -0.4]) == pytest.approx([-0.4], abs=1e-5)


def test_the_pole_test_passes_and_an_unmet_expectation_is_exit_1():
    quick = "test", "cartpole-pole", "--set=test.seeds=1", "--set=learner.max_updates=400"
    passing = command(*quick, "--json")
    [row] = json.loads(passing.stdout)["seeds"]
    assert (passing.returncode, row["adaptive"]["failures"]) == (0, 0)
    assert min(row["frozen"]["failures"], row["lqr"]["failures"]) > 0
    failing = command(*quick, "--set=test.recovery=0.1", "--set=test.cost=1")
    assert failing.returncode == 1
    assert "at most 0.1 s expected" in failing.stderr
    assert "at most 1 expected" in failing.stderr


def test_in_real_time_the_change_is_survived_while_learning_goes_on_beside_the_replies():
    change = longer_pole(2.5) | {"duration": 8, "clock": "realtime", "learner.max_updates": 400}
    settings = [f"--set={key}={json.dumps(value)}" for key, value in change.items()]
    result = json.loads(command("run", "cartpole-pole", "--json", "--no-record", *settings).stdout)
    assert result["failures"] == 0 < result["lqr"]["failures"]
