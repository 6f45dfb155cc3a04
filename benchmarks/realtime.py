"""The service's timing beside a bare echo's, in one run: `make realtime`. Run nothing else."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from math import cos, sin
from pathlib import Path
from tempfile import TemporaryDirectory

import msgpack
import numpy as np

from benchmarks.harness import PLANTS, Service, serving, tell
from dhpctl.adaptation.priority import BRISK_NICE
from dhpctl.clients import Client
from dhpctl.clients.sockets import dealer

CARTPOLE = PLANTS / "tuning" / "cartpole.yaml"
SIGNALS = ["position", "velocity", "angle", "angle_rate"], ["force"]
CORES = sorted(os.sched_getaffinity(0))
#: The echo and the service take this many turns at 1 kHz, as a machine's own stalls come in bursts.
TURNS = 21
HELLO = {"type": "hello", "protocol": 1, "plant": "a", "period": 0.02}
HELLO |= dict(zip(("observations", "actions"), SIGNALS, strict=True))


@contextmanager
def _echo(nice: int = 0) -> Iterator[Service]:
    command = [sys.executable, Path(__file__).with_name("echo.py"), str(nice)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Service(process, process.stdout.readline().strip())
        finally:
            process.terminate()


@contextmanager
def _service(*settings: str, record: str = "--record") -> Iterator[Service]:
    """Serve the cart-pole, saving its checkpoint every five seconds."""
    with TemporaryDirectory() as folder:
        saving = "--checkpoint", Path(folder) / "saved", "--save-every=5", record
        with serving(CARTPOLE, *saving, *(f"--set={each}" for each in settings)) as service:
            yield service


def _pin(pid: int, cores: list[int]) -> None:
    for task in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(task.name), cores)


def _moved(x: list[float], force: float, h: float, length: float = 0.5) -> list[float]:
    """Return a frictionless cart-pole's state a midpoint step later."""

    def rates(x: list[float]) -> list[float]:
        push = (force + 0.1 * length * x[3] ** 2 * sin(x[2])) / 1.1
        turn = (9.8 * sin(x[2]) - cos(x[2]) * push) / (length * (4 / 3 - cos(x[2]) ** 2 / 11))
        return [x[1], push - 0.1 * length * turn * cos(x[2]) / 1.1, x[3], turn]

    middle = [value + h / 2 * rate for value, rate in zip(x, rates(x), strict=True)]
    return [value + h * rate for value, rate in zip(x, rates(middle), strict=True)]


def _trips(service: Service, cores: list[int], count: int = 4000) -> tuple[float, float]:
    """Return the median round trip in µs, and the steps a second, for a plant at rest."""
    with dealer(service.endpoint, None) as socket:
        socket.send(msgpack.packb(HELLO))
        socket.recv()
        _pin(service.process.pid, cores[-1:]), _pin(os.getpid(), cores[:1])
        times = [time.perf_counter()]
        for seq in range(count):
            state = {
                "type": "state",
                "episode": 0,
                "seq": seq,
                "time": 0.0,
                "observation": [0.0] * 4,
            }
            socket.send(msgpack.packb(state))
            assert msgpack.unpackb(socket.recv())["seq"] == seq
            times.append(time.perf_counter())
        socket.send(msgpack.packb({"type": "bye"}))
        socket.recv()
    _pin(os.getpid(), CORES)
    return 1e6 * np.median(np.diff(times)), count / (times[-1] - times[0])


def trips() -> None:
    """Round trips in real time and steps in lockstep, in turn with the echo's, 11 times over."""
    with (
        _echo() as echo,
        _service() as timed,
        _service("clock=lockstep") as stepped,
        _service(record="--no-record") as unrecorded,
    ):
        services = echo, timed, stepped, unrecorded
        for label, cores in (("one core", CORES[-1:]), ("a core each", CORES)):
            runs = np.array([[_trips(s, cores) for s in services] for _ in range(11)])
            for name, ours, other, floor in (
                ("round trip, µs", runs[:, 1, 0], "echo", runs[:, 0, 0]),
                ("round trip, µs", runs[:, 1, 0], "not recording", runs[:, 3, 0]),
                ("lockstep steps a second", runs[:, 2, 1], "echo", runs[:, 0, 1]),
            ):
                ratios = ours / floor
                print(
                    f"{name}, {label}: dhpctl {np.median(ours):.4g}, {other} "
                    f"{np.median(floor):.4g}, ratio {np.median(ratios):.2f} "
                    f"({ratios.min():.2f} to {ratios.max():.2f})"
                )


def _live(endpoint: str, name: str, period: float, seconds: float, changing: bool) -> float:
    """Balance a pole that is knocked every 5 s, and return the percentage of deadlines missed."""
    state, length, between = [0.0] * 4, 0.5, round(5 / period)
    with Client(name, period, *SIGNALS, endpoint=endpoint) as client:
        knocks = 0
        for count in client.periods():
            if count * period >= seconds:
                return 100 * client.misses / count
            if count // between == knocks:
                knocks, state[2] = knocks + 1, 0.1
                length = (1.25, 0.5, 0.9)[(knocks - 1) % 3] if changing else 0.5
            fallen = abs(state[2]) > 1.2
            [force] = client.control(state, end="failed" if fallen else None).action
            state = [0.0] * 4 if fallen else _moved(state, force, period, length)
    raise AssertionError


def kilohertz() -> None:
    """Deadline misses at 1 kHz, while the pole keeps changing and the controller retraining."""
    with _echo(BRISK_NICE) as echo, _service("period=0.001") as service:
        for each in (echo, service):
            _pin(each.process.pid, CORES[-1:])
        _pin(os.getpid(), CORES[:1])
        turns = []
        for turn in range(TURNS):
            floor, ours = (_live(s.endpoint, str(turn), 0.001, 10, True) for s in (echo, service))
            turns.append((ours, floor, ours - floor))
            time.sleep(3)  # for the last retraining to end
        plants = tell(service.endpoint, "status")["plants"].values()
    _pin(os.getpid(), CORES)
    retrainings = sum(each["adaptation"]["retrainings"] for each in plants)
    print(f"% missed at 1 kHz, in {TURNS} turns of 10 s, with {retrainings} retrainings:")
    names = "dhpctl", "echo", "more than the echo"
    for name, missed in zip(names, np.transpose(turns), strict=True):
        shown = ", ".join(f"{each:.2f}" for each in missed)
        print(f"  {name}: median {np.median(missed):.2f}, by turn {shown}", flush=True)


def crowd() -> None:
    """Thirty-two plants at 100 Hz, which all connect at once."""
    for label, server in (("echo", _echo()), ("dhpctl", _service("period=0.01"))):
        with server as service, ThreadPoolExecutor(32) as pool:
            runs = [
                pool.submit(_live, service.endpoint, str(k), 0.01, 30, False) for k in range(32)
            ]
            missed = [each.result() for each in runs]
        print(
            f"32 plants for 30 s, {label}: missed {np.mean(missed):.3f}%, worst {max(missed):.3f}%"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (trips, kilohertz, crowd)}
    for name in sys.argv[1:] or parts:
        parts[name]()
