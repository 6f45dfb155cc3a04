"""Plants with no model: exploring, fitting, and going on learning."""

import json

import numpy as np
import pytest

import dhpctl
from benchmarks import learning
from benchmarks.harness import serving
from dhpctl.clients import Client
from dhpctl.dynamics.problem import Problem
from dhpctl.plant_sim.simulation import Simulation
from tests.conftest import SCENARIO, called, command, write_plant

LEARNED = {
    "model": "learned",
    "plant.source": "plant.py:dynamics",
    "plant.parameters.mass": 1,
    "actions.push.safe": 0,
    "learner.max_updates": 400,
    "duration": 60,
    "plant.start.place": 0.2,
}
SPRING = "def dynamics(x, u, p):\n    return [x[1], u[0] - 2 * x[0] ** 3 - x[1] * abs(x[1])]"
PLACE_ONLY = SCENARIO.replace("  speed: {range: [-1, 1], weight: 0.1}\n", "")
STATES = {"plant.states": {"place": {"range": [-1, 1]}, "speed": {"range": [-1, 1]}}}


def run(scenario, controller=None, through=None):
    """Return the controller after a run, and each period's observation, action and mode."""
    problem = Problem.of(scenario)
    controller, rows, modes = controller or dhpctl.Controller(problem), [], []

    def control(observation, *rest):
        action = controller.reply(observation, *rest)
        rows.append([*observation, *action])
        modes.append(controller.mode)
        return through(action) if through else action

    Simulation(problem).run(control)
    return controller, np.array(rows), modes


@pytest.mark.parametrize("name", learning.TASKS)
def test_a_third_party_plant_is_learned_through_the_wire(name):
    figures = learning.TASKS[name].run(seed=1, episodes=20 if name == "motor" else 3)
    assert learning.TASKS[name].holds(*figures), figures


def test_a_plant_that_is_never_reset_is_explored_within_its_limits_and_rate_limit(mass):
    limited = {"observations.place.limits": [-0.7, 0.7], "actions.push.rate_limit": 4}
    controller, rows, modes = run(mass(LEARNED | limited))
    assert 0.15 < np.abs(rows[100:250, 0]).max() < np.inf
    assert np.abs(rows[:, 0]).max() < 0.7
    assert np.abs(np.diff(rows[:, 2], prepend=0)).max() <= 0.4 + 1e-12
    assert (modes[0], set(modes[249:])) == ("exploring", {"actor"})
    assert np.abs(rows[-1]).max() < 1e-3
    assert controller.adaptation["model"]["units"] == controller.adaptation["model"]["lags"] == 0


def test_a_speed_that_is_not_measured_is_found_in_history(mass):
    controller, rows, _ = run(mass(LEARNED | STATES, scenario=PLACE_ONLY))
    assert controller.adaptation["model"]["lags"] >= 1
    assert np.abs(rows[-1]).max() < 1e-3


@pytest.mark.parametrize(
    "settings", [LEARNED, {"plant.start.place": 0.9}], ids=["learned", "given"]
)
def test_an_undeclared_delay_is_found(mass, settings):
    told, plant = mass(settings | {"duration": 60}), mass(settings | {"duration": 60, "delay": 4})
    controller, rows, _ = run(plant, dhpctl.Controller(told))
    assert controller.adaptation["delay"] == 4
    assert np.abs(rows[-1]).max() < 1e-3


def test_constant_and_redundant_channels_are_left_out(mass):
    model = """
    def dynamics(x, u, p):
        return [x[1], u[0]]
    def sensors(x, p):
        return [x[0], x[1], 3 + 0 * x[0], 2 * x[0], np.cos(x[0])]
    """
    extra = {
        "supply": {"range": [0, 5]},
        "twice": {"range": [-2, 2], "weight": 1},
        "cosine": {"range": [-1, 1]},
    }
    settings = {f"observations.{name}": each for name, each in extra.items()}
    settings |= LEARNED | STATES | {"plant.output": "plant.py:sensors"}
    controller, rows, _ = run(mass(settings, model=model))
    assert list(controller.adaptation["model"]["error"]) == ["place", "speed"]
    assert abs(rows[-1, 0]) < 1e-3


def test_a_nonlinear_plant_gets_units_and_ends_near_the_cost_with_its_equations(mass):
    controller = run(mass(LEARNED, model=SPRING))[0]
    assert controller.adaptation["model"]["units"]
    trial = {"plant.start.place": 0.6, "duration": 8}
    informed = dhpctl.Controller(mass(trial, model=SPRING))
    informed.train(400)
    problem = Problem.of(mass(trial, model=SPRING))
    ours, theirs = (Simulation(problem).run(c.reply)[0].cost for c in (controller, informed))
    assert ours < 1.03 * theirs


def test_noise_a_measured_input_and_a_new_target_leave_no_steady_error(mass):
    model = "def dynamics(x, u, p):\n    return [x[1], u[0] - p['wind'] - 0.5 * x[1]]"
    gusts = [{"time": t, "inputs": {"wind": 0.4 * (-1) ** (t // 3)}} for t in range(3, 24, 3)]
    later = [{"time": 30, "target": {"place": 0.5}, "disturbance": {"push": 0.2}}]
    later += [{"time": 50, "inputs": {"wind": 0.4}}]
    settings = {"inputs.wind.range": [-0.5, 0.5], "plant.events": gusts + later}
    settings["plant.noise"] = {"place": 0.003, "speed": 0.003}
    rows = run(mass(LEARNED | settings, model=model))[1]
    assert abs(rows[450:, 0].mean() - 0.5) < 0.005
    assert np.abs(rows[500:, 0] - 0.5).max() < 0.04


def test_the_applied_action_is_what_is_learned_from(mass):
    controller, state, applied = dhpctl.Controller(mass(LEARNED)), np.zeros(2), None
    for _ in range(260):
        applied = np.round(controller.step(state, applied=applied) / 0.1) * 0.1
        state = state + 0.1 * np.array([state[1] + 0.05 * applied[0], applied[0]])
    assert max(controller.adaptation["model"]["error"].values()) < 1e-6


def test_the_actor_keeps_to_where_the_model_has_been(mass):
    controller = run(mass(LEARNED))[0]
    loop, fit = controller.loop, controller.loop.live.fit
    slow = fit._replace(visited=np.array([[-1, -0.1], [1, 0.1]]), error=fit.movement)
    trial, speeds = mass({"plant.start.place": 0.9, "duration": 10}), []
    for each in (fit, slow):
        loop.learn(loop.journal.samples(), each)
        speeds.append(np.abs(run(trial, controller)[1][:, 1]).max())
    assert speeds[1] < 0.7 * speeds[0]


@pytest.mark.parametrize("stop", [100, 300], ids=["exploring", "acting"])
def test_a_checkpoint_goes_on_exactly(mass, tmp_path, stop):
    noisy = LEARNED | {"plant.noise.place": 0.002}
    controller = run(mass(noisy | {"duration": stop / 10}))[0]
    controller.save(tmp_path / "saved")
    loaded = dhpctl.Controller.load(tmp_path / "saved")
    kept, resumed = (run(mass(noisy), each)[1] for each in (controller, loaded))
    assert (kept == resumed).all()


@pytest.mark.parametrize("copy", ["load", "fork"])
def test_a_copy_keeps_the_record_of_training_and_trains_on_from_its_actor(mass, tmp_path, copy):
    controller = run(mass(LEARNED, model=SPRING))[0]
    controller.save(tmp_path / "saved")
    other = controller.fork() if copy == "fork" else dhpctl.Controller.load(tmp_path / "saved")
    assert other.training == controller.training is not None
    other.loop.live.loop.training = None  # as from a checkpoint that an earlier version wrote
    for each in (controller, other):
        each.train(1)
    ours, theirs = (each.remembered()["live.actor"] for each in (controller, other))
    assert ours.tolist() == theirs.tolist()


def test_nonsense_is_survived_and_memory_is_bounded(mass):
    controller, rng = run(mass(LEARNED))[0], np.random.default_rng(0)
    for size in (1e3, 1e300):
        assert all(-1 <= controller.step(each)[0] <= 2 for each in rng.normal(0, size, (60, 2)))
    controller.reset()
    assert np.abs(run(mass(LEARNED | {"duration": 1000}), controller)[1][-1]).max() < 1e-3
    assert len(controller.snapshot({}).learned["samples.run"]) <= 4096


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["clock=realtime"], "exploring in real time needs `limits`"),
        (["clock=lockstep", "adapt=false"], "no model and no learning"),
        (["clock=lockstep", "actions.push.safe=null"], "there is no model, so 0 may not be safe"),
        (["model.estimate=mass"], "a learned model has none"),
    ],
)
def test_what_cannot_be_learned_safely_is_refused(mass_file, settings, cause):
    settings = ["model=learned", "actions.push.safe=0", *settings]
    result = command("serve", mass_file, *(f"--set={each}" for each in settings))
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


def test_in_real_time_a_model_is_learned_beside_the_replies(tmp_path):
    fast = {"period": 0.01, "clock": "realtime", "duration": 15, "plant.parameters.mass": 0.1}
    fast |= {"observations.place.limits": [-2, 2], "observations.speed.range": [-3, 3]}
    settings = [f"--set={key}={json.dumps(value)}" for key, value in (LEARNED | fast).items()]
    settings += ["--json", "--no-record"]
    result = json.loads(command("run", write_plant(tmp_path), *settings).stdout)
    assert result["failures"] == 0
    assert np.abs(result["episodes"][0]["last"]).max() < 0.01


def test_the_shipped_scenario_passes_its_test():
    result = called("test", "tanks-learned", "--set=test.seeds=1")
    assert result.returncode == 0, result.stderr


def test_the_wire_says_who_chose_each_action(mass_file):
    settings = ["model=learned", "actions.push.safe=0", "clock=lockstep", "model.explore=60"]
    settings += ["baseline={gains: {push: [1, 2]}, calm: 0.5}", "learner.max_updates=50"]
    with (
        serving(mass_file, *(f"--set={each}" for each in settings)) as service,
        Client("mass", 0.1, ["place", "speed"], ["push"], endpoint=service.endpoint) as client,
    ):
        state, modes = np.array([0.1, 0.0]), []
        for _ in range(70):
            (push,), mode = client.step(state)
            state, modes = state + 0.1 * np.array([state[1], push]), [*modes, mode]
    assert modes == ["fallback"] * 5 + ["exploring"] * 54 + ["actor"] * 11
