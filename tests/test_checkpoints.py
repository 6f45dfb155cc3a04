"""Saving, loading, and refusing a checkpoint that does not fit."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import dhpctl
from benchmarks.harness import serving
from dhpctl.clients import Client
from dhpctl.dynamics.problem import Problem
from dhpctl.learning.vgl import Vgl
from tests.conftest import MODEL, command

STATES = np.random.default_rng(0).uniform(-1, 1, (20, 2))
RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def saved(mass, tmp_path):
    controller = dhpctl.Controller(mass())
    controller.train(200)
    controller.step([0, 0], target={"place": 0.25})
    controller.save(tmp_path / "saved")
    return controller, tmp_path / "saved"


def test_a_loaded_controller_acts_the_same_and_trains_on_without_the_models_file(saved):
    controller, path = saved
    path.with_name("plant.py").unlink()
    loaded = dhpctl.Controller.load(path)
    assert [loaded.act(state)[0] for state in STATES] == [
        controller.act(state)[0] for state in STATES
    ]
    assert loaded.train(iterations=10).works


def test_the_papers_learner_goes_on_learning_exactly_as_it_would_have(tmp_path):
    controller = dhpctl.Controller(dhpctl.load_scenario("cartpole-dhp"))
    states = np.random.default_rng(0).uniform(-0.2, 0.2, (33, 4))
    for state in states:
        controller.step(state)
    controller.save(tmp_path / "saved")
    loaded = dhpctl.Controller.load(tmp_path / "saved")
    assert [loaded.step(state)[0] for state in states] == [
        controller.step(state)[0] for state in states
    ]


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.checkpoint")), ids=lambda path: path.stem)
def test_checkpoints_of_released_formats_give_the_actions_they_gave(path):
    controller = dhpctl.Controller.load(path)
    for observation, action in json.loads(path.with_suffix(".json").read_text()):
        assert controller.act(observation) == pytest.approx(action, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("name", ["format-3-paused", "format-4-strong-actuator"])
def test_training_goes_on_from_an_older_format_as_it_did(name, monkeypatch):
    tuning = Vgl._tuning  # those versions taught the actor at the same steps in every update
    monkeypatch.setattr(Vgl, "_tuning", lambda learner: tuning(learner)._replace(phase=0))
    controller = dhpctl.Controller.load(RELEASED / f"{name}.checkpoint")
    assert controller.train(3).updates == 108
    learned = controller.snapshot({}).learned
    weights = np.concatenate([learned["trainer.actor"], learned["trainer.critic"]])
    assert weights == pytest.approx(np.loadtxt(RELEASED / f"{name}.txt"), abs=1e-4)


def test_an_old_trainer_of_other_networks_does_not_keep_a_checkpoint_from_opening(tmp_path):
    path = Path(shutil.copy(RELEASED / "format-3-paused.checkpoint", tmp_path))
    scenario = json.loads(np.load(path)["header"].item())["scenario"]
    scenario["learner"]["critic_hidden"] = [9]
    rewrite(path, scenario=scenario)
    assert dhpctl.Controller.load(path).train(3).updates == 3


def test_a_checkpoint_holds_only_plain_arrays(saved):
    with np.load(saved[1], allow_pickle=False) as archive:
        assert json.loads(archive["header"].item())["format"] == 5
        assert {archive[name].dtype.kind for name in archive.files} <= set("Ufib")


def rewrite(path, **changes):
    with np.load(path) as archive:
        arrays = dict(archive)
    arrays["header"] = np.array(json.dumps(json.loads(arrays["header"].item()) | changes))
    with path.open("wb") as file:
        np.savez(file, **arrays)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:500]), "damaged"),
        (lambda path: path.write_text("period: 1"), "not a dhpctl checkpoint"),
        (lambda path: zipfile.ZipFile(path, "w").close(), "not a dhpctl checkpoint"),
        (lambda path: rewrite(path, format=99), "Upgrade"),
        (lambda path: rewrite(path, model=[[2, 1, 1], [["call", 0, 0]], [0, 0]]), "damaged"),
        (Path.unlink, "No such file"),
    ],
)
def test_a_damaged_file_is_refused(saved, damage, words):
    damage(saved[1])
    with pytest.raises(dhpctl.InputError, match=words):
        dhpctl.Controller.load(saved[1])


@pytest.mark.parametrize(
    ("overrides", "model", "words"),
    [
        ({"period": 0.2}, MODEL, "period is 0.1 in the checkpoint and 0.2"),
        ({"delay": 1}, MODEL, "delay"),
        ({"observations.place.unit": "mm"}, MODEL, "observations.place.unit"),
        ({"actions.push.weight": 1}, MODEL, "actions.push.weight"),
        ({"model.parameters.mass": 2}, MODEL, "model.parameters.mass"),
        ({}, MODEL.replace("[x[1],", "[2 * x[1],"), "equations"),
    ],
)
def test_a_checkpoint_of_another_problem_is_refused(saved, mass, overrides, model, words):
    with pytest.raises(dhpctl.InputError, match=words):
        dhpctl.Controller.resume(Problem.of(mass(overrides, model=model)), saved[1])


def test_serve_exits_2_on_such_a_checkpoint_and_leaves_it_untouched(saved):
    path, before = saved[1], saved[1].read_bytes()
    result = command(
        "serve", path.with_name("plant.yaml"), "--set=period=0.2", "--checkpoint", path
    )
    assert (result.returncode, path.read_bytes()) == (2, before)
    assert "period" in result.stderr


def test_the_scenarios_limits_and_safe_action_win(saved):
    settings = (
        "--set=actions.push={limits: [-0.5, 0.5], weight: 0.1, unit: N, rate_limit: 4, safe: hold}"
    )
    with (
        serving(saved[1].with_name("plant.yaml"), settings, "--checkpoint", saved[1]) as service,
        Client("a", 0.1, ["place", "speed"], ["push"], endpoint=service.endpoint) as client,
    ):
        assert client.safe == ["hold"]
        assert [client.step([1, 1]).action[0] for _ in range(2)] == pytest.approx([-0.4, -0.5])


def test_a_stopped_service_saves_each_plant_and_resumes_it(tmp_path):
    path, names = tmp_path / "saved", (["position", "velocity", "angle", "angle_rate"], ["force"])

    def actions(endpoint, plant, steps):
        with Client(plant, 0.0125, *names, endpoint=endpoint) as client:
            return [client.step([0.1, 0, 0.1, 0]).action for _ in range(steps)]

    with serving("cartpole-dhp", "--checkpoint", path) as service:
        unbroken = actions(service.endpoint, "long", 60)
        assert actions(service.endpoint, "short", 25) == unbroken[:25]
    assert service.process.returncode == 0
    assert (
        dhpctl.Controller.load(path, plant="short").step([0.1, 0, 0.1, 0]).tolist() == unbroken[25]
    )
    with serving("cartpole-dhp", "--checkpoint", path) as service:
        assert actions(service.endpoint, "short", 35) == unbroken[25:]


@pytest.mark.parametrize("first", [130, 450])
def test_training_goes_on_exactly_with_its_optimisers_and_random_state(mass, tmp_path, first):
    controller = dhpctl.Controller(mass())
    controller.train(first)
    controller.save(tmp_path / "saved")
    dhpctl.Controller.load(tmp_path / "saved").save(tmp_path / "saved")
    loaded = dhpctl.Controller.load(tmp_path / "saved")
    assert loaded.train(100).updates == controller.train(100).updates
    ours, theirs = (each.snapshot({}).learned for each in (controller, loaded))
    assert all((ours[key] == theirs[key]).all() for key in ("actor", "trainer.actor"))


def test_a_plant_keeps_its_own_target_when_it_takes_on_anothers_actor(saved, mass):
    other = dhpctl.Controller(mass())
    saved[0].learn_from(other)
    assert saved[0].act([0.25, 0]) == [0]
