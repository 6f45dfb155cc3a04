"""Sweeps, on real processes and a real Dask cluster."""

import csv
import json
import subprocess

import pyarrow.parquet
import pytest

import dhpctl
from benchmarks.cluster import cluster, wait_for_lines
from benchmarks.harness import DHPCTL
from dhpctl.studies import axes
from dhpctl.studies.results import mean_and_margin
from tests.conftest import command, write_plant

MODEL = """
import os
from laws import newton

def dynamics(x, u, p):
    return [x[1], newton(u[0], p["mass"])]

def fatal(x, u, p):
    os._exit(3)

def mild(x, u, p):
    return x[0] ** 2

def harsh(x, u, p):
    return 9 * x[0] ** 2
"""
QUICK = "--set=learner.method=lqr", "--set=duration=3", "--set=plant.noise.place=0.01"
GRID = "--grid=plant.parameters.mass=0.5,2", "--random=actions.push.weight=log:0.01:1"


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "laws.py").write_text("def newton(force, mass):\n    return force / mass\n")
    return write_plant(tmp_path, model=MODEL)


def table(folder):
    return pyarrow.parquet.read_table(folder / "results.parquet").to_pylist()


def test_rows_are_the_same_resumed_and_on_a_cluster_that_loses_a_worker(scenario, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    sweep = [*DHPCTL, "sweep", scenario, *QUICK, *GRID, "--samples=5", "--seeds=4", "--json"]
    with subprocess.Popen([*sweep, "--out", folder / "local"]) as stopped:
        wait_for_lines(folder / "local/trials.jsonl", 6, stopped)
        stopped.kill()
    with (folder / "local/trials.jsonl").open("a") as journal:
        journal.write('["cut sho')
    result = json.loads(subprocess.check_output([*sweep, "--out", folder / "local"]))
    assert (result["trials"], result["errors"], len(result["summary"])) == (40, 0, 10)
    assert (folder / "local/trials.jsonl").read_text().count("]\n") == 40
    with (
        cluster(folder) as (address, workers),
        subprocess.Popen([*sweep, "--out", folder / "dask", "--scheduler", address]) as remote,
    ):
        wait_for_lines(folder / "dask/trials.jsonl", 10, remote)
        workers[0].kill()
    assert table(folder / "dask") == table(folder / "local")
    assert (folder / "dask/sweep.png").stat().st_size


def test_a_row_is_what_run_gives_and_another_scenario_is_not_mixed_in(scenario, tmp_path):
    sweep = "sweep", scenario, *QUICK, "--seeds=2", "--workers=1", "--out", tmp_path / "out"
    assert "±" in command(*sweep).stdout
    run = json.loads(
        command("run", scenario, *QUICK, "--set=seed=1", "--no-record", "--json").stdout
    )
    assert table(tmp_path / "out")[1]["cost"] == run["cost"]
    (tmp_path / "laws.py").write_text("def newton(force, mass):\n    return force\n")
    again = command(*sweep)
    assert (again.returncode, "another scenario" in again.stderr) == (2, True)


def test_a_trial_that_fails_or_kills_its_process_is_a_row(scenario, tmp_path):
    grid = "--grid=model.source=plant.py:dynamics,plant.py:fatal,'=1+1'"
    result = command("sweep", scenario, *QUICK, grid, "--seeds=1", "--out", tmp_path / "out")
    good, dead, wrong = table(tmp_path / "out")
    assert (result.returncode, good["error"], dead["error"]) == (0, None, "its process died")
    assert wrong["error"].startswith("plant.yaml")
    with (tmp_path / "out/results.csv").open() as file:
        assert list(csv.reader(file))[-1][0] == "'=1+1"


def test_cost_functions_are_swept_apart_from_the_costs_that_they_give(scenario, tmp_path):
    functions = ["plant.py:mild", "plant.py:harsh"]
    grid, out = f"--grid=cost={','.join(functions)}", tmp_path / "out"
    result = command("sweep", scenario, *QUICK, grid, "--seeds=2", "--workers=1", "--out", out)
    assert "4 trials of 2 settings" in result.stdout
    assert [row["scenario.cost"] for row in table(out)[::2]] == functions
    assert all(row["cost"] > 0 for row in table(out))


def test_axes_take_any_yaml_and_draw_within_their_ranges():
    drawn = axes.settings(["a=[1, 2],[3]"], ["b=int:1:3", "c=-2:-1", "d=log:1e-4:1"], 200, 1)
    assert [drawn[0]["a"], drawn[-1]["a"], len(drawn)] == [["1", "2"], ["3"], 400]
    assert {each["b"] for each in drawn} == {1, 2, 3}
    assert all(-2 <= each["c"] <= -1 for each in drawn)
    assert sum(each["d"] < 0.01 for each in drawn) == pytest.approx(200, abs=40)


@pytest.mark.parametrize(
    ("grids", "randoms"),
    [
        (["a"], []),
        (["seed=1,2"], []),
        ([], ["a=2:1"]),
        ([], ["a=log:0:1"]),
        ([], ["a=int:0.2:0.8"]),
    ],
)
def test_bad_axes_are_refused(grids, randoms):
    with pytest.raises(dhpctl.InputError):
        axes.settings(grids, randoms, 1, 1)


def test_the_interval_is_students():
    assert mean_and_margin([1, 2, 3, 4, 5]) == pytest.approx((3, 2.776445 * 0.5**0.5))
