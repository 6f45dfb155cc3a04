"""The papers' experiments."""

import json
from functools import partialmethod

import pytest

from dhpctl import Controller
from dhpctl.cli.reproduce import EXPERIMENTS
from dhpctl.studies import lendaris_training, pole
from dhpctl.studies.lab import Lab
from dhpctl.studies.plots import draw
from tests.conftest import called, command


def test_table_1_is_the_papers(tmp_path):
    rows = json.loads(command("reproduce", "td-versus-dhp", "--json", "--out", tmp_path).stdout)
    assert len(rows) == 18
    for row in rows:
        assert row["success_rate"] == pytest.approx(row["paper_success_rate"], abs=0.05)
        if row["paper_success_rate"] >= 0.1:
            assert row["mean_iterations"] == pytest.approx(row["paper_mean_iterations"], rel=0.05)
    assert (tmp_path / "td-versus-dhp.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("strategy", [1, 2, 4])
@pytest.mark.parametrize("task", pole.TASKS.values())
def test_the_papers_learner_balances_for_95_of_100_seeds(task, strategy):
    lab = Lab(task, {"learner.strategy": strategy})
    assert pole.measure(lab, pole.fresh(100))["balanced"] >= 0.95


@pytest.mark.parametrize("name", [name for name in EXPERIMENTS if name != "td-versus-dhp"])
def test_an_experiment_gives_figures_verdicts_and_plots(name, tmp_path, monkeypatch):
    monkeypatch.setattr(pole, "TUNING", range(1))
    monkeypatch.setattr(lendaris_training, "PERIODS", (0.003125, 0.0125, 0.05))
    monkeypatch.setattr(Controller, "train", partialmethod(Controller.train, 400))
    rows, claims, panels, _, default = EXPERIMENTS[name].run(3)
    draw(tmp_path / "plots.png", panels)
    assert json.loads(json.dumps([rows, claims], allow_nan=False))
    assert all(any(map(str.isdigit, claim.found)) for claim in claims)
    assert (default is None) == (name in ("sarsa-and-traces", "networks"))


def test_names_are_listed_and_a_wrong_one_is_exit_2():
    assert [row["name"] for row in json.loads(called("reproduce", "--json").stdout)] == [
        *EXPERIMENTS
    ]
    wrong = called("reproduce", "strategy")
    assert (wrong.returncode, "Did you mean 'strategies'" in wrong.stderr) == (2, True)
