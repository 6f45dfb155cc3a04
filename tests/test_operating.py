"""`dhpctl tell`, and keys."""

import json
import stat
import time
from contextlib import ExitStack

import pytest
import zmq

import dhpctl
from benchmarks.adaptation import longer_pole
from benchmarks.harness import serving
from dhpctl.clients import Client
from dhpctl.control import checkpoint
from tests.conftest import Wire, called, command

SIGNALS = 0.1, ["place", "speed"], ["push"]
LQR = "--set=learner.method=lqr"


def told(service, *words):
    result = called("tell", *words, "--connect", service.endpoint, "--json")
    return json.loads(result.stdout)["plants"] if result.returncode == 0 else result


def test_a_target_is_changed_for_one_plant_and_saved(mass_file, tmp_path):
    with (
        serving(mass_file, LQR, "--checkpoint", tmp_path / "saved") as service,
        Client("a", *SIGNALS, endpoint=service.endpoint) as a,
        Client("b", *SIGNALS, endpoint=service.endpoint) as b,
    ):
        assert "Name one plant" in told(service, "target", "place=0.5").stderr
        assert "outside the range" in told(service, "target", "place=5", "--plant=a").stderr
        assert told(service, "target", "place=0.5", "--plant=a")["a"]["target"]["place"] == 0.5
        assert a.step([0.5, 0]).action == b.step([0, 0]).action == [0]
        assert told(service, "save")["b"]["answered"] == 1
        assert dhpctl.Controller.load(tmp_path / "saved", "a").target == {"place": 0.5, "speed": 0}
        assert "'a': actor" in command("tell", "status", "--connect", service.endpoint).stdout


def test_learning_is_frozen_across_a_restart_then_resumed_and_rolled_back(tmp_path):
    serve = "cartpole-pole", "--set=learner.max_updates=400", "--set=clock=lockstep"
    serve += "--checkpoint", tmp_path / "saved"
    change = [f"--set={k}={json.dumps(v)}" for k, v in (longer_pole(2.5) | {"duration": 8}).items()]

    def failures():
        words = "cartpole-pole", "--name=a", "--set=clock=lockstep", "--connect", service.endpoint
        return json.loads(command("plant", *words, *change, "--json").stdout)["failures"]

    with serving(*serve) as service:
        told(service, "freeze")
        assert failures()
    with serving(*serve) as service:
        assert not told(service, "status")["a"]["learning"]
        assert "no earlier actor" in told(service, "rollback").stderr
        assert told(service, "resume", "--plant=a")["a"]["learning"]
        assert not failures()
        assert told(service, "rollback")["a"]["adaptation"]["rollbacks"] == 1


def test_no_service_is_exit_1(tmp_path):
    result = command("tell", "status", "--connect", f"ipc://{tmp_path}/s")
    assert (result.returncode, "no reply" in result.stderr) == (1, True)


def test_only_listed_keys_get_anything(mass_file, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    assert command("keys", ours, "a", "withdrawn").returncode == 0
    assert command("keys", ours, "a").returncode == 2
    assert {stat.S_IMODE(each.stat().st_mode) for each in ours.iterdir()} == {0o600}
    public, secret = (each.decode() for each in zmq.curve_keypair())
    service_line = (ours / "a.key").read_text().splitlines()[0]
    theirs.write_text(f"{service_line}\npublic {public}\nsecret {secret}\n")
    with serving(mass_file, LQR, "--keys", ours) as service:
        allowed = ours / "allowed.txt"
        allowed.write_text(allowed.read_text().splitlines()[0])
        assert command("keys", ours, "later").returncode == 0
        for keys in (None, theirs, ours / "withdrawn.key"):
            client = Client("x", *SIGNALS, endpoint=service.endpoint, keys=keys, timeout=0.5)
            with pytest.raises(TimeoutError, match="is yours listed"), client:
                pass
        for name in ("a", "later"):
            with Client(
                name, *SIGNALS, endpoint=service.endpoint, keys=ours / f"{name}.key"
            ) as one:
                assert one.step([1, 1]).action == [-1]
        assert set(told(service, "status", "--keys", ours / "a.key")) == {"a", "later"}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "allowed.txt").write_text("# nobody\n"), "lists no keys"),
        (lambda folder: (folder / "allowed.txt").write_text("a tooshort\n"), "line 1"),
        (lambda folder: (folder / "service.secret").chmod(0o644), "read by others"),
    ],
)
def test_unsound_keys_are_refused(mass_file, tmp_path, damage, cause):
    called("keys", tmp_path, "a")
    damage(tmp_path)
    result = command("serve", mass_file, "--keys", tmp_path)
    assert (result.returncode, cause in result.stderr) == (2, True)


def test_a_welcome_holds_what_a_watchdog_needs(mass_file):
    settings = "delay=2", "actions.push.safe=hold", "actions.push.rate_limit=3"
    with serving(mass_file, LQR, *(f"--set={each}" for each in settings)) as service:
        wire = Wire(service.endpoint)
        with wire.socket:
            welcome = wire.hello()
    assert [welcome[key] for key in ("safe", "idle", "rate_limit", "delay")] == [
        ["hold"],
        [0],
        [3],
        2,
    ]


@pytest.mark.parametrize(("period", "plants"), [(0.004, 1), (0.01, 12)], ids=["brisk", "crowded"])
def test_a_pressed_service_learns_logs_and_saves_though_requests_never_pause(
    mass_file, tmp_path, period, plants
):
    settings = f"--set=period={period}", "--set=learner.max_updates=50", "--save-every=0.2"
    saved, place, speed = tmp_path / "saved", 0.5, 0.0
    with serving(mass_file, *settings, "--checkpoint", saved) as service, ExitStack() as stack:
        signals = period, ["place", "speed"], ["push"]
        *_, client = [
            stack.enter_context(Client(name, *signals, endpoint=service.endpoint))
            for name in [*map(str, range(1, plants)), "a"]
        ]
        deadline = time.monotonic() + 120
        while not checkpoint.read(saved).plants.get("a", {}).get("awake", [0])[0]:
            assert time.monotonic() < deadline
            for _ in range(1000):
                [push] = client.step([place, speed]).action
                place, speed = place + period * speed, speed + period * 3 * push
        assert "'a': The plant differs from its model" in next(
            line for line in service.process.stderr if "'a'" in line
        )
