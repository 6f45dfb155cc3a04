"""The protocol, spoken with bare pyzmq and msgpack to a real service."""

import stat
import time

import numpy as np
import pytest
import zmq
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.harness import GYM_PENDULUM, pendulum_returns, serving
from tests.conftest import Wire, command


@pytest.fixture
def connect(service):
    wires = []
    yield lambda kind=zmq.DEALER: wires.append(Wire(service.endpoint, kind)) or wires[-1]
    for wire in wires:
        wire.socket.close()


@pytest.mark.parametrize("kind", [zmq.DEALER, zmq.REQ])
def test_a_whole_conversation(connect, kind):
    wire = connect(kind)
    assert wire.state(3)["code"] == "hello_required"
    assert wire.hello(colour="unknown keys are ignored") == {
        "type": "welcome",
        "protocol": 1,
        "safe": [0.0],
    }
    assert wire.state(41, [0, 0]) == {"type": "action", "seq": 41, "action": [0.0], "mode": "actor"}
    stale = wire.state(41)
    assert (stale["type"], stale["code"], stale["seq"]) == ("error", "stale", 41)
    assert wire.state(42.0, [1, 1])["action"] == [-1.0]
    assert wire.hello()["type"] == "welcome"
    assert wire.state(0)["seq"] == 0
    assert wire.ask({"type": "bye"}) == {"type": "bye"}
    assert wire.state(1)["code"] == "hello_required"


def test_lists_follow_the_order_of_the_hello(connect):
    plain, turned = connect(), connect()
    plain.hello()
    turned.hello(observations=["speed", "spare", "place"])
    assert turned.state(0, [-0.2, 99, 0.1]) == plain.state(0, [0.1, -0.2])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"protocol": 2}, "protocol 1, not 2"),
        ({"period": 0.2}, "0.1 s, not 0.2"),
        ({"observations": ["place"]}, "lacks speed"),
        ({"actions": ["push", "pull"]}, "pull"),
        ({"units": {"place": "mm"}}, "place is m, not 'mm'"),
        ({"clock": "realtime"}, "lockstep, not 'realtime'"),
        ({"plant": 7}, "plant"),
    ],
)
def test_a_hello_that_differs_is_refused_by_name(connect, changes, words):
    wire = connect()
    assert words in wire.hello(**changes)["message"]
    assert wire.hello()["type"] == "welcome"


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"observation": [0]}, "malformed"),
        ({"observation": [np.nan, 0]}, "bad_value"),
        ({"observation": ["1", 0]}, "bad_value"),
        ({"applied": [np.inf]}, "bad_value"),
        ({"target": {"place": 7}}, "bad_target"),
        ({"target": {"place": np.nan}}, "bad_target"),
        ({"target": {5: 0}}, "bad_target"),
        ({"end": "crashed"}, "malformed"),
        ({"episode": None}, "malformed"),
        ({"type": "status"}, "unknown_type"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(connect, changes, code):
    wire = connect()
    wire.hello()
    before, error = wire.state(0), wire.state(1, **changes)
    assert (error["code"], error["seq"]) == (code, 1)
    assert wire.state(1)["action"] == before["action"]


def test_oversize_and_multipart_messages_get_one_error_each(connect):
    wire = connect()
    assert wire.ask(b"\x91" * 64_000)["code"] == "too_long"
    wire.socket.send(b"extra", zmq.SNDMORE)
    assert wire.hello()["code"] == "malformed"
    assert wire.hello()["type"] == "welcome"


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=5)
    | st.binary(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["place", "x"]), inner)
    ),
    max_leaves=4,
)
HELLO_KEYS = ["type", "protocol", "period", "observations", "actions", "units", "clock"]
KEYS = st.sampled_from([*HELLO_KEYS, "seq", "episode", "observation", "applied", "target", "end"])


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(changes=st.dictionaries(KEYS, VALUES, max_size=2), noise=st.binary(max_size=20))
def test_any_message_gets_one_reply(service, changes, noise):
    wire = Wire(service.endpoint)
    with wire.socket:
        wire.name = "generated"
        assert wire.hello(**changes)["type"] in ("welcome", "error")
        wire.hello()
        reply = wire.ask({"type": "state", "episode": 0, "seq": 0, "observation": [0, 0]} | changes)
        assert reply["type"] == "error" or -1 <= reply["action"][0] <= 2
        assert wire.ask(noise)["type"] == "error"
        assert wire.ask({"type": "bye"}) == {"type": "bye"}


def test_a_name_is_held_while_connected_and_resumes_with_its_target(connect):
    first, second = connect(), connect()
    first.hello()
    first.state(0, target={"place": 0.5})
    assert second.hello(plant=first.name)["code"] == "name_in_use"
    second.hello()
    assert second.state(0, [0, 0])["action"] == [0]
    first.socket.close()  # with no bye
    for _ in range(200):
        if second.hello(plant=first.name)["type"] == "welcome":
            break
        time.sleep(0.05)
    assert second.state(1, [0.5, 0])["action"] == [0]


@pytest.mark.parametrize(
    "endpoint", ["tcp://0.0.0.0:5599", "tcp://*:5599", "tcp://example.invalid:5599"]
)
def test_only_local_endpoints_are_served(mass_file, endpoint):
    result = command("serve", mass_file, "--bind", endpoint)
    assert result.returncode == 2
    assert "this machine only" in result.stderr


def test_a_busy_port_is_named(mass_file, service):
    result = command("serve", mass_file, "--set=learner.method=lqr", "--bind", service.endpoint)
    assert result.returncode == 2
    assert "in use" in result.stderr


def test_an_ipc_path_is_private_and_never_stolen(mass_file, tmp_path_factory):
    folder, lqr = tmp_path_factory.mktemp("ipc"), (mass_file, "--set=learner.method=lqr")
    (folder / "notes").write_text("keep")
    assert command("serve", *lqr, "--bind", f"ipc://{folder}/notes").returncode == 2
    assert (folder / "notes").read_text() == "keep"
    with serving(*lqr, bind=f"ipc://{folder}/s") as running:
        assert stat.S_IMODE((folder / "s").stat().st_mode) == 0o600
        assert command("serve", *lqr, "--bind", running.endpoint).returncode == 2
        wire = Wire(running.endpoint)
        with wire.socket:
            assert wire.hello()["type"] == "welcome"
    assert [path.name for path in folder.iterdir()] == ["notes"]


def test_gymnasiums_pendulum_is_swung_up():
    with serving(GYM_PENDULUM, "--set=clock=lockstep") as running:
        assert np.mean(pendulum_returns(running.endpoint, range(100))) >= -137
