"""Faults that a service meets overnight, staged on real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import msgpack
import numpy as np
import pytest

from benchmarks import faults
from benchmarks.adaptation import NOISE, longer_pole
from benchmarks.harness import serving, tell
from dhpctl import load_scenario
from dhpctl.clients import Client
from dhpctl.dynamics.problem import Problem
from dhpctl.plant_sim.simulation import Simulation
from dhpctl.records.reader import Recording
from tests.conftest import Wire, command

LQR = "--set=learner.method=lqr"
NAMES = ["place", "speed"], ["push"]


@pytest.fixture(scope="module")
def timed(mass_file):
    """A real-time service, with a rate limit and a safe action that is not 0."""
    settings = "period=0.02", "actions.push.rate_limit=25", "actions.push.safe=0.25"
    with serving(mass_file, LQR, *(f"--set={each}" for each in settings)) as service:
        yield service


@contextmanager
def stalled(process):
    process.send_signal(signal.SIGSTOP)
    while "\tT" not in Path(f"/proc/{process.pid}/status").read_text().split("State:")[1][:4]:
        time.sleep(0.001)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def replies(client, count):
    return [client.control([-1, -1]) for _ in zip(range(count), client.periods(), strict=False)]


def test_a_stalled_service_gives_the_held_action_then_the_safe_one_then_control_again(timed):
    with Client("a", 0.02, *NAMES, endpoint=timed.endpoint) as client:
        assert replies(client, 15)[-1].action == pytest.approx([2])
        with stalled(timed.process):
            silent = replies(client, 20)
        actions = [each.action[0] for each in silent]
        assert (silent[0], silent[-1]) == ((pytest.approx([2]), "held"), ([0.25], "safe"))
        assert np.diff(actions).min() == pytest.approx(-0.5)
        resumed = replies(client, 15)
    assert next(each for each in resumed if each.mode == "actor").action == pytest.approx([0.75])


def test_a_stalled_plant_counts_its_overrun_and_goes_on_from_the_same_origin(timed):
    with Client("b", 0.02, *NAMES, endpoint=timed.endpoint) as client:
        periods, began = client.periods(), time.monotonic()
        next(periods)
        time.sleep(0.31)
        count = next(periods)
        assert 15 <= count <= (time.monotonic() - began) / 0.02
        assert client.misses == count - 1
        assert replies(client, 10)[-1].mode == "actor"


def test_a_reading_that_is_not_a_number_is_ridden_out(timed):
    with Client("c", 0.02, *NAMES, endpoint=timed.endpoint) as client:
        while not client.refusal:
            assert client.control([np.nan, 0]).action == [0.25]
        assert client.refusal.code == "bad_value"


def test_the_newest_state_wins_and_a_target_is_not_lost(timed):
    wire = Wire(timed.endpoint)
    wire.hello(period=0.02)
    with stalled(timed.process):
        for seq in range(200):
            state = {"type": "state", "episode": 0, "seq": seq, "observation": [0, 0]}
            wire.socket.send(
                msgpack.packb(state | ({"target": {"place": 0.5}} if seq == 7 else {}))
            )
        time.sleep(0.1)
    answered = [msgpack.unpackb(wire.socket.recv())["seq"]]
    while answered[-1] != 199:
        answered.append(msgpack.unpackb(wire.socket.recv())["seq"])
    status = tell(timed.endpoint, "status")["plants"][wire.name]
    wire.socket.close()
    assert len(answered) < 50
    assert (status["superseded"], status["target"]["place"]) == (200 - len(answered), 0.5)


FLOOD = """
import itertools, sys, msgpack, zmq
socket = zmq.Context().socket(zmq.DEALER)
socket.connect(sys.argv[1])
hello = {"type": "hello", "protocol": 1, "plant": "flood", "period": 0.02}
socket.send(msgpack.packb(hello | {"observations": ["place", "speed"], "actions": ["push"]}))
print(socket.recv(), flush=True)
for seq in itertools.count():
    state = {"type": "state", "episode": 0, "seq": seq, "observation": [0, 0]}
    state["target"] = {"place": 0.5, "speed": 0.5 + 1e-9 * seq}  # no steady state: a long search
    socket.send(msgpack.packb(state) if sys.argv[2] == "targets" else b"\\xdc\\x01\\xff" * 2500)
"""


@pytest.mark.parametrize("kind", ["nesting", "targets"])
def test_a_plant_that_floods_and_never_reads_does_not_shut_out_another(timed, kind):
    with subprocess.Popen([sys.executable, "-c", FLOOD, timed.endpoint, kind], stdout=-1) as flood:
        try:
            flood.stdout.readline()
            with Client("d", 0.02, *NAMES, endpoint=timed.endpoint) as client:
                modes = [each.mode for each in replies(client, 100)]
        finally:
            flood.kill()
    assert "safe" not in modes
    assert modes.count("actor") > 50


def test_a_killed_service_leaves_a_checkpoint_and_a_safe_plant():
    assert faults.kills(3)["checkpoints that opened"] == 3


def test_bad_messages_are_all_refused_and_change_nothing():
    refusals, *unchanged, gained = faults.rubbish(10_000).values()
    assert not refusals.keys() & {None, "internal"}
    assert (unchanged, gained < 2) == ([True, True], True)


@pytest.mark.parametrize("stop", [218, 260], ids=["before retraining", "after"])
def test_a_run_stopped_while_adapting_goes_on_as_if_it_never_was(tmp_path, stop):
    settings = (
        longer_pole(2.5) | NOISE | {"plant.episode": stop * 0.02, "duration": stop * 0.02 + 20}
    )
    problem = Problem.of(load_scenario("cartpole-pole", settings))
    serve = "cartpole-pole", "--set=clock=lockstep", "--set=learner.max_updates=400"
    serve += "--checkpoint", tmp_path / "saved"
    names, sent, actions = (0.02, problem.scenario.measured, ["force"]), [], []

    def record(client):
        def control(observation, target, applied, end):
            sent.append((observation, end))
            actions.append(client.step(observation, end=end).action)
            return actions[-1]

        return control

    with serving(*serve) as service:
        with Client("whole", *names, endpoint=service.endpoint) as client:
            Simulation(problem).run(record(client))
        with Client("broken", *names, endpoint=service.endpoint) as client:
            assert [client.step(o, end=e).action for o, e in sent[:stop]] == actions[:stop]
        assert tell(service.endpoint, "status")["plants"]["broken"]["adaptation"]["corrected"]
    with serving(*serve) as service, Client("broken", *names, endpoint=service.endpoint) as client:
        assert [client.step(o, end=e).action for o, e in sent[stop:]] == actions[stop:]


def test_two_services_do_not_share_a_checkpoint(mass_file, tmp_path):
    with serving(mass_file, LQR, "--checkpoint", tmp_path / "saved"):
        result = command("serve", mass_file, LQR, "--checkpoint", tmp_path / "saved")
    assert (result.returncode, "another service is using" in result.stderr) == (2, True)
    assert [each.name for each in tmp_path.iterdir()] == ["saved"]


def test_the_worker_ends_with_a_killed_service():
    change = longer_pole(2.5) | {"duration": 5.5}
    with serving("cartpole-pole", "--set=learner.max_updates=400") as service:
        settings = (f"--set={key}={json.dumps(value)}" for key, value in change.items())
        assert not command(
            "plant", "cartpole-pole", "--connect", service.endpoint, *settings
        ).returncode
        tasks = Path(f"/proc/{service.process.pid}/task")
        [worker] = [pid for file in tasks.glob("*/children") for pid in file.read_text().split()]
        service.process.kill()
        service.process.stderr.read()  # which ends only when the worker has closed it too
    assert not Path(f"/proc/{worker}/fd/2").exists()


def as_root(*words):
    if os.geteuid() or not shutil.which(words[0]) or subprocess.call(list(map(str, words))):
        pytest.skip(f"this needs root, and `{words[0]}`")


def test_a_full_disk_stops_saving_but_not_control(mass_file, tmp_path):
    as_root("mount", "-t", "tmpfs", "-o", "size=256k", "none", tmp_path)
    try:
        with (
            serving(mass_file, LQR, "--checkpoint", tmp_path / "saved") as service,
            Client("a", 0.1, *NAMES, endpoint=service.endpoint) as client,
        ):
            before = (tmp_path / "saved").read_bytes()
            with pytest.raises(OSError, match="No space"):
                (tmp_path / "filler").write_bytes(bytes(1 << 20))
            refused = command("tell", "save", "--connect", service.endpoint)
            assert (refused.returncode, "No space left" in refused.stderr) == (1, True)
            assert (client.step([1, 1]).action, (tmp_path / "saved").read_bytes()) == ([-1], before)
            (tmp_path / "filler").unlink()
            assert tell(service.endpoint, "save")["checkpoint"]["fault"] is None
    finally:
        subprocess.run(["umount", tmp_path], check=True)


def test_a_full_disk_pauses_the_recording_which_then_says_what_it_lost(mass_file, tmp_path):
    def step_until(paused):
        for _ in range(400):
            assert client.step([1, 1]).action == [-1]
            if bool(tell(service.endpoint, "status")["recording"]["fault"]) == paused:
                return
            time.sleep(0.05)
        pytest.fail("the recording's state did not change")

    as_root("mount", "-t", "tmpfs", "-o", "size=1m", "none", tmp_path)
    try:
        with (
            serving(mass_file, LQR, "--out", tmp_path) as service,
            Client("a", 0.1, *NAMES, endpoint=service.endpoint) as client,
        ):
            with pytest.raises(OSError, match="No space"):
                (tmp_path / "filler").write_bytes(bytes(2 << 20))
            step_until(paused=True)
            (tmp_path / "filler").unlink()
            step_until(paused=False)
        assert [each.kind for each in Recording(tmp_path).events] == ["hello", "lost", "end"]
        assert "missing" in command("replay", tmp_path).stderr
    finally:
        subprocess.run(["umount", tmp_path], check=True)


@pytest.fixture
def hosts():
    """Two network namespaces of this test's own, joined by a cable."""
    near, far = names = [f"dhpctl-{uuid4().hex[:6]}" for _ in range(2)]
    as_root("ip", "netns", "add", near)
    try:
        lines = [f"netns add {far}", f"-n {near} link add cable type veth peer cable netns {far}"]
        for number, name in enumerate(names, start=1):
            lines += [f"-n {name} address add 192.0.2.{number}/24 dev cable"]
            lines += [f"-n {name} link set cable up"]
        for line in lines:
            subprocess.run(["ip", *line.split()], check=True)
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            subprocess.call(["ip", "netns", "delete", name])


FAR_PLANT = """
import sys
from dhpctl.clients import Client
options = {"endpoint": sys.argv[1], "keys": sys.argv[2], "patience": 3}
with Client("far", 0.1, ["place", "speed"], ["push"], **options) as client:
    for _ in client.periods():
        print(client.control([1, 1]).mode, flush=True)
"""


def test_control_returns_after_a_partition(mass_file, tmp_path, hosts):
    near, far = hosts
    command("keys", tmp_path, "far")
    with serving(
        mass_file, LQR, "--keys", tmp_path, bind="tcp://192.0.2.1:*", prefix=near
    ) as service:
        words = [*far, sys.executable, "-c", FAR_PLANT, service.endpoint, tmp_path / "far.key"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as plant:

            def comes(mode):
                return any(
                    line.strip() == mode for line, _ in zip(plant.stdout, range(150), strict=False)
                )

            try:
                assert comes("actor")
                subprocess.run([*near, "ip", "link", "set", "cable", "down"], check=True)
                assert comes("safe")
                assert {plant.stdout.readline() for _ in range(50)} == {
                    "safe\n"
                }  # past its timeout
                subprocess.run([*near, "ip", "link", "set", "cable", "up"], check=True)
                assert comes("actor")
            finally:
                plant.kill()
