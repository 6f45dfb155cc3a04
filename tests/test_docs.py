"""The manual's examples are the files in examples/, and they run."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import dhpctl.config.schema
from benchmarks.harness import serving
from dhpctl.config.fields import Section
from tests.conftest import command

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
PAGES = "scenarios.md", "adaptation.md", "learned-models.md", "papers.md"
#: Several pages begin with this run.
POLE = ["run", "cartpole-pole", "--out"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), flags=re.S)


def test_the_tutorial_shows_the_example_files():
    shown = blocks("docs/your-own-plant.md", "(?:python|yaml)")
    assert shown == [(EXAMPLES / name).read_text() for name in ("ball.py", "ball.yaml", "rig.py")]


@pytest.mark.parametrize("line", blocks("docs/your-own-plant.md", "sh")[0].splitlines())
def test_the_tutorials_commands_run_without_a_failure(line, tmp_path):
    result = command(
        *shlex.split(line)[1:], "--json", cwd=shutil.copytree(EXAMPLES, tmp_path / "own")
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout).get("failures", 0) == 0


@pytest.fixture(scope="module")
def pole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pole")
    result = command(*POLE, "pole", cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder / "pole"


def follow(lines, folder, pole):
    for line in lines.splitlines():
        if (words := shlex.split(line, comments=True)[1:])[:-1] == POLE:
            shutil.copytree(pole, folder / words[-1])
            continue
        result = command(*words, cwd=folder)
        assert result.returncode == 0, (line, result.stderr)


@pytest.mark.parametrize(
    ("page", "index"),
    [
        ("README.md", 1),
        ("docs/recordings.md", 0),
        ("docs/reports.md", 0),
        ("docs/your-own-plant.md", 1),
    ],
)
def test_a_pages_commands_and_then_its_python_run(page, index, tmp_path, pole):
    folder = shutil.copytree(EXAMPLES, tmp_path / "own")
    (folder / "examples").symlink_to(EXAMPLES)
    follow(blocks(page, "sh")[index], folder, pole)
    if "your-own" not in page:
        subprocess.run(
            [sys.executable, "-c", "\n".join(blocks(page, "python"))], cwd=folder, check=True
        )


def test_the_tables_page_runs(tmp_path, monkeypatch, capsys, pole):
    follow(blocks("docs/tables.md", "sh")[0], tmp_path, pole)
    [code] = blocks("docs/tables.md", "python")
    monkeypatch.chdir(tmp_path)
    exec(code)
    said = capsys.readouterr().out
    assert said.startswith("rad")
    assert "change: " in said
    assert len(pd.read_csv("tables/steps.csv")) == len(dhpctl.load_run("runs/a"))


def test_the_example_rig_centres_the_ball():
    with serving(EXAMPLES / "ball.yaml", "--set=clock=lockstep") as service:
        said = subprocess.check_output(
            [sys.executable, EXAMPLES / "rig.py", service.endpoint], text=True
        )
    assert float(re.search(r"([\d.]+) mm", said)[1]) < 1


def test_the_python_page_runs(tmp_path):
    code = "\n".join(blocks("docs/python.md", "python"))
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert "reaches the targets" in said


def test_the_reference_names_every_key():
    page = "".join((ROOT / "docs" / name).read_text() for name in PAGES)
    keys = {key for section in Section.__subclasses__() for key in section.model_fields}
    assert not {key for key in keys if f"`{key}`" not in page}


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / file if file else page
            assert path.exists(), page
            text = path.read_text() if path.suffix == ".md" else ""
            titles = (re.sub(r"[^\w -]", "", each) for each in re.findall(r"^#+ (.*)", text, re.M))
            assert anchor in ["", *(each.lower().replace(" ", "-") for each in titles)], page
