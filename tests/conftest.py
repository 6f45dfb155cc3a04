import subprocess
from textwrap import dedent

import pytest
from hypothesis import settings

import dhpctl
from benchmarks.harness import DHPCTL, serving

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

SCENARIO = """\
period: 0.1
observations:
  place: {range: [-1, 1], weight: 1, unit: m}
  speed: {range: [-1, 1], weight: 0.1}
actions:
  push: {limits: [-1, 2], weight: 0.1, unit: N}
model:
  source: plant.py:dynamics
  parameters: {mass: 1}
"""
MODEL = """\
def dynamics(x, u, p):
    return [x[1], u[0] / p["mass"]]
"""


def write_plant(folder, scenario=SCENARIO, model=MODEL):
    """Write a scenario and its model, which may use `np` and `math`, and return the former."""
    (folder / "plant.py").write_text("import math\nimport numpy as np\n" + dedent(model))
    (folder / "plant.yaml").write_text(dedent(scenario))
    return folder / "plant.yaml"


def command(*arguments, **options):
    return subprocess.run(
        [*DHPCTL, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


@pytest.fixture
def mass(tmp_path):
    """Load a pushed mass, or another model or scenario in its place, with overrides."""

    def load(overrides=None, **texts):
        return dhpctl.load_scenario(write_plant(tmp_path, **texts), overrides)

    return load


@pytest.fixture(scope="session")
def mass_file(tmp_path_factory):
    return write_plant(tmp_path_factory.mktemp("mass"))


@pytest.fixture(scope="session")
def service(mass_file):
    """One service for tests that use their own plant names."""
    with serving(mass_file, "--set=clock=lockstep", "--set=learner.max_updates=50") as running:
        yield running
