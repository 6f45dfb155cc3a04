"""Each language's example, against the real service and against `dhpctl conform`."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import zmq

from benchmarks.harness import DHPCTL, serving
from tests.conftest import Wire, command

ROOT = Path(__file__).parent.parent


def built_in_c(folder):
    found = shutil.which("cc") and shutil.which("pkg-config")
    exists = [["libzmq", "msgpack-c"], ["libzmq", "msgpack"]] if found else []
    if not any(subprocess.call(["pkg-config", "--exists", *names]) == 0 for names in exists):
        pytest.skip("the C client needs cc, pkg-config, libzmq3-dev and libmsgpack-dev")
    strict = "CFLAGS=-O2 -Wall -Wextra -pedantic -Werror"
    subprocess.run(["make", "-C", ROOT / "clients/c", f"OUT={folder}/c", strict], check=True)
    return [folder / "c"]


def installed_for_node(folder):
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("the Node client needs node and npm")
    ignored = shutil.ignore_patterns("node_modules")
    shutil.copytree(ROOT / "clients/node", folder / "node", ignore=ignored)
    subprocess.run(["npm", "ci", "--no-audit", "--no-fund"], cwd=folder / "node", check=True)
    return ["node", folder / "node/cartpole.js"]


EXAMPLES = {
    "python": lambda _: [sys.executable, ROOT / "examples/cartpole.py"],
    "asyncio": lambda _: [sys.executable, ROOT / "examples/cartpole_asyncio.py"],
    "c": built_in_c,
    "node": installed_for_node,
}


@pytest.fixture(scope="module", params=EXAMPLES)
def example(request, tmp_path_factory):
    return request.param, EXAMPLES[request.param](tmp_path_factory.mktemp("example"))


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured") / "keys"
    assert command("keys", folder, *EXAMPLES).returncode == 0
    with serving("cartpole", "--set=learner.max_updates=400", "--keys", folder) as service:
        yield service.endpoint, folder


@contextmanager
def conforming(*arguments):
    """Yield the endpoint of `dhpctl conform`, and a dict that ends up as its verdict."""
    words = [*DHPCTL, "conform", *map(str, arguments), "--json", "--bind=tcp://127.0.0.1:*"]
    pipe, verdict = subprocess.PIPE, {}
    with subprocess.Popen(words, stdout=pipe, stderr=pipe, text=True) as process:
        yield process.stderr.readline().split()[-1], verdict
        verdict |= json.loads(process.stdout.read()) | {"status": process.wait()}


def test_the_example_balances_the_pole_at_its_target_over_curve(example, secured):
    (name, program), (endpoint, folder) = example, secured
    said = subprocess.check_output([*program, endpoint, folder / f"{name}.key"], text=True).split()
    assert [float(said[1]), float(said[3])] == pytest.approx([0.25, 0], abs=0.02)


def test_the_example_conforms(example):
    with conforming("cartpole") as (endpoint, verdict):
        subprocess.run([*example[1], endpoint], check=True)
    assert (verdict["status"], len(verdict["checks"])) == (0, 7), verdict


def test_conform_names_what_a_careless_client_does_wrong(mass_file):
    with conforming(mass_file, "--set=clock=lockstep") as (endpoint, verdict):
        wire = Wire(endpoint)
        wire.hello(period=0.2)
        wire.hello()
        wire.state(0, [float("nan"), 0])
        for seq in range(0, 60, 2):
            wire.state(seq, end="timeout" if seq == 10 else None)
        wire.socket.close()
    faults = {name: " ".join(each) for name, each in verdict["checks"].items()}
    assert verdict["status"] == 1
    assert "period is 0.1 s" in faults["hello"]
    assert "finite" in faults["states"]
    assert "`seq` jumped" in faults["counting"]
    assert "`episode` must rise" in faults["counting"]
    assert "did not say hello" in faults["restart"]


def test_conform_catches_a_client_that_takes_a_late_reply_for_the_next(mass_file):
    with conforming(mass_file) as (endpoint, verdict):
        wire, applied = Wire(endpoint), [0]
        wire.hello()
        wire.socket.rcvtimeo = 100
        for seq in range(50):
            with suppress(zmq.Again):
                applied = wire.state(seq, applied=applied)["action"]
        wire.socket.close()
    assert "applied a late reply" in verdict["checks"]["late reply"][0]
    assert "not the period" in verdict["checks"]["pace"][0]
