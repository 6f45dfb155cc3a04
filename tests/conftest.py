import os

# As the command line does, before NumPy loads: BLAS's waiting threads would take another's core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Hundreds of processes are started, and each would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

import signal
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from textwrap import dedent
from unittest.mock import patch
from uuid import uuid4

import msgpack
import pytest
import zmq
from hypothesis import settings

import dhpctl
from benchmarks.harness import DHPCTL, serving
from dhpctl.cli.main import main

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


class Wire:
    def __init__(self, endpoint, kind=zmq.DEALER):
        self.socket, self.name = zmq.Context.instance().socket(kind), uuid4().hex
        self.socket.rcvtimeo, self.socket.linger = 20_000, 0
        self.socket.connect(endpoint)

    def ask(self, message):
        self.socket.send(message if isinstance(message, bytes) else msgpack.packb(message))
        return msgpack.unpackb(self.socket.recv())

    def hello(self, **changes):
        names = {"observations": ["place", "speed"], "actions": ["push"]}
        return self.ask(
            {"type": "hello", "protocol": 1, "plant": self.name, "period": 0.1} | names | changes
        )

    def state(self, seq, observation=(0.1, 0), **changes):
        return self.ask(
            {"type": "state", "episode": 0, "seq": seq, "time": 0, "observation": observation}
            | changes
        )


def write_plant(folder, scenario=SCENARIO, model=MODEL):
    """Write a scenario and its model, which may use `np` and `math`, and return the former."""
    (folder / "plant.py").write_text("import math\nimport numpy as np\n" + dedent(model))
    (folder / "plant.yaml").write_text(dedent(scenario))
    return folder / "plant.yaml"


def command(*arguments, **options):
    return subprocess.run(
        [*DHPCTL, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def called(*arguments):
    """Do as `command` does in this process, which has already loaded what a new one would."""
    words, out, errors = ["dhpctl", *map(str, arguments)], StringIO(), StringIO()
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with (
            patch.object(sys, "argv", words),
            redirect_stdout(out),
            redirect_stderr(errors),
            pytest.raises(SystemExit) as ended,
        ):
            main()
    finally:
        signal.signal(signal.SIGTERM, handler)
    return subprocess.CompletedProcess(words, ended.value.code, out.getvalue(), errors.getvalue())


@pytest.fixture(scope="session", autouse=True)
def _elsewhere(tmp_path_factory):
    """Keep runs that are recorded by default out of the repository."""
    with chdir(tmp_path_factory.mktemp("cwd")):
        yield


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
