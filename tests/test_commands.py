"""The commands, as separate processes."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import dhpctl
from benchmarks.harness import DHPCTL, serving
from dhpctl.config.loader import shipped_names
from tests.conftest import MODEL, SCENARIO, called, command, write_plant

QUICK = "--set=learner.max_updates=400"


def result_of(*arguments):
    result = command(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_the_default_run_holds_the_pole_where_lqr_drops_it():
    result = result_of("run")
    assert (result["steps"], result["failures"], result["deadline_misses"]) == (2500, 0, 0)
    assert result["lqr"]["failures"] > 0
    assert 0 < result["round_trip_us"]["p50"] <= result["round_trip_us"]["p99"]
    assert result["controller_pid"] != result["plant_pid"]
    assert not alive(result["controller_pid"])
    assert not alive(result["plant_pid"])


@pytest.mark.parametrize("name", ["pendulum", "tanks", "maglev", "drone"])
def test_shipped_plants_run_without_failure_and_no_worse_than_lqr(name):
    result = result_of("run", name, "--no-record")
    assert result["failures"] == 0
    assert result["lqr"]["failures"] or result["cost"] <= 1.002 * result["lqr"]["cost"]


@pytest.mark.parametrize("period", [0.003125, 0.0125, 0.05])
def test_trained_on_euler_steps_it_holds_the_fine_plant(period):
    result = result_of("run", "cartpole-mismatch", "--no-record", f"--set=period={period}")
    assert result["failures"] == 0


def test_lockstep_runs_with_one_seed_are_identical(mass_file):
    noisy = "run", mass_file, QUICK, "--set=plant.noise.place=0.01", "--set=plant.episode=10"
    first, again, other = (
        result_of(*noisy, "--no-record", f"--set=seed={seed}")["episodes"] for seed in (1, 1, 2)
    )
    assert first == again != other


def test_the_summary_sets_the_run_beside_lqr_and_no_run_overwrites_another(mass_file, tmp_path):
    for _ in range(2):
        result = command("run", mass_file, QUICK, "--out", tmp_path)
        assert "saturated LQR" in result.stdout
    for folder in (tmp_path, tmp_path / "2"):
        assert json.loads((folder / "summary.json").read_text())["steps"] == 1000
        assert dhpctl.Controller.load(folder / "controller.npz").training.works
        assert dhpctl.load_scenario(folder / "scenario.yaml").clock == "lockstep"


def test_the_comparisons_keep_to_the_learners_horizon():
    result = result_of("run", "two-step")
    for each in (result, result["frozen"], result["lqr"]):
        assert [episode["steps"] for episode in each["episodes"]] == [2] * 10


def test_in_real_time_a_stalled_service_is_counted_and_survived(mass_file):
    timed = mass_file, "--set=period=0.01", "--set=duration=4", "--set=learner.method=lqr"
    with serving(*timed) as service:
        plant = [*DHPCTL, "plant", *map(str, timed), "--connect", service.endpoint, "--json"]
        began = time.monotonic()
        with subprocess.Popen(plant, stdout=subprocess.PIPE) as process:
            while process.poll() is None:
                for number, seconds in ((signal.SIGSTOP, 0.1), (signal.SIGCONT, 0.5)):
                    service.process.send_signal(number)
                    time.sleep(seconds)
            result = json.loads(process.stdout.read())
    assert time.monotonic() - began >= 4
    assert (result["clock"], result["steps"], result["failures"]) == ("realtime", 400, 0)
    assert 30 <= result["deadline_misses"] < 400
    assert result["episodes"][0]["last"] == pytest.approx([0, 0], abs=0.05)


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return bool(state.stdout.strip()) and not state.stdout.strip().startswith("Z")


def children(pid):
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
    return sorted(map(int, found.stdout.split()))


def eventually(condition):
    for _ in range(2400):
        if found := condition():
            return found
        time.sleep(0.05)
    raise AssertionError("it never happened")


@pytest.mark.parametrize(
    ("count", "victim", "number"),
    [
        (1, 0, signal.SIGINT),
        (1, 0, signal.SIGKILL),
        (1, 1, signal.SIGKILL),
        (2, 0, signal.SIGINT),
        (2, 0, signal.SIGTERM),
        (2, 0, signal.SIGKILL),
        (2, 1, signal.SIGKILL),
        (2, 1, signal.SIGTERM),
        (2, 2, signal.SIGKILL),
    ],
)
def test_stopping_any_process_leaves_none_behind(mass_file, count, victim, number):
    endless = [*DHPCTL, "run", str(mass_file), QUICK, "--set=duration=1e7"]
    with subprocess.Popen(
        endless, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as launcher:
        eventually(lambda: len(children(launcher.pid)) >= count)
        time.sleep(0.7 * count)
        pids = [launcher.pid, *children(launcher.pid)]
        (os.killpg if number == signal.SIGINT else os.kill)(pids[victim], number)
        errors = launcher.communicate(timeout=60)[1]
    eventually(lambda: not any(map(alive, pids)))
    assert launcher.returncode != 0
    assert "Traceback" not in errors


def test_any_cost_fails_a_ratio_to_a_frozen_controller_that_has_none(mass_file):
    settings = "learner={method: td, noise: 0.01}", "plant.start.place=0", "duration=1"
    settings += ("test={seeds: 1, cost_ratio: 2}",)
    result = called("test", mass_file, *(f"--set={each}" for each in settings))
    assert (result.returncode, "inf times the frozen" in result.stderr) == (1, True)


def test_train_writes_a_checkpoint_but_never_over_something_else(mass_file, tmp_path):
    out = tmp_path / "new" / "mass.npz"
    assert result_of("train", mass_file, QUICK, "--out", out)["works"]
    assert dhpctl.Controller.load(out).act([1, 1]) == [-1]
    assert called("train", mass_file, "--out", mass_file).returncode == 2
    assert mass_file.read_text() == SCENARIO


@pytest.mark.parametrize("verb", ["train", "run"])
def test_a_controller_that_does_not_work_is_exit_1_and_is_not_kept(tmp_path, verb):
    path = write_plant(tmp_path, model="def dynamics(x, u, p):\n    return [x[0], u[0]]")
    result = command(verb, path, QUICK, "--out", tmp_path / "out")
    assert result.returncode == 1
    assert "No controller that works" in result.stderr
    assert not (tmp_path / "out").is_file()
    assert not list(tmp_path.rglob("*.npz"))


@pytest.mark.parametrize("name", shipped_names())
def test_what_check_prints_is_a_scenario_with_nothing_left_to_fill(name, tmp_path):
    printed = called("check", name).stdout
    (tmp_path / "filled.yaml").write_text(printed)
    assert called("check", tmp_path / "filled.yaml").stdout == printed != ""


def test_check_fills_in_what_it_derives_and_keeps_the_models_prints_off_stdout(tmp_path):
    model = "print('loading')\ndef dynamics(x, u, p):\n    print(x)\n    return [x[1], u[0]]"
    filled = result_of(
        "check", write_plant(tmp_path, model=model), "--set=actions.push.weight=null"
    )
    assert filled["actions"]["push"]["weight"] == pytest.approx(0.0011 / 1.5**2)
    assert (filled["actions"]["push"]["safe"], filled["model"]["substeps"]) == (0, 1)


@pytest.mark.parametrize(
    "verb", [["check"], ["run"], ["serve"], ["plant"], ["train", "--out=unused"]]
)
def test_bad_input_is_exit_2_with_the_place_and_no_traceback(tmp_path, verb):
    result = command(
        *verb, write_plant(tmp_path, model="def dynamics(x, u, p):\n    return [1]"), cwd=tmp_path
    )
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(
        f"{Path(tmp_path, 'plant.yaml')}, line 8: model.source: plant.py, line 3"
    )
    assert "Traceback" not in result.stderr


def test_a_file_that_the_model_leaves_open_is_written_out(tmp_path):
    file = write_plant(tmp_path, model=MODEL + 'log = open("log", "w")\nlog.write("kept")\n')
    assert command("check", file, cwd=tmp_path).returncode == 0
    assert (tmp_path / "log").read_text() == "kept"
