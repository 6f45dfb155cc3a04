"""Driving the product from outside, as benchmarks and tests both do."""

import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import gymnasium
import msgpack
import numpy as np

from dhpctl.clients import Client
from dhpctl.clients.sockets import dealer

PLANTS = Path(__file__).parent / "plants"
GYM_PENDULUM = PLANTS / "tuning" / "gym-pendulum.yaml"
DHPCTL = [sys.executable, "-P", "-m", "dhpctl"]


class Service(NamedTuple):
    """A running `dhpctl serve`."""

    process: subprocess.Popen[str]
    endpoint: str


@contextmanager
def serving(
    *arguments: object, bind: str = "tcp://127.0.0.1:*", prefix: Iterable[str] = ()
) -> Iterator[Service]:
    """Run `dhpctl serve` from when it listens until the block ends, in a folder of its own."""
    command = [*prefix, *DHPCTL, "serve", *map(str, arguments), "--bind", bind]
    pipe = subprocess.PIPE
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, cwd=folder) as process,
    ):
        try:
            line = process.stdout.readline()
            if not line.startswith("listening on "):
                raise RuntimeError(f"the service did not start: {process.stderr.read()}")
            yield Service(process, line.split()[-1])
        finally:
            process.terminate()


def tell(endpoint: str, command: str, **fields: object) -> dict:
    """Send a service one command, and return its reply."""
    with dealer(endpoint, None) as socket:
        socket.rcvtimeo = socket.sndtimeo = 60_000
        socket.send(msgpack.packb({"type": "tell", "command": command, **fields}))
        return msgpack.unpackb(socket.recv())


def memory(pid: int) -> float:
    """Return a process's resident memory in MB."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def pendulum_returns(endpoint: str, reset_seeds: Iterable[int]) -> list[float]:
    """Drive Gymnasium's Pendulum-v1 through the wire, and return each episode's return."""
    plant, returns = gymnasium.make("Pendulum-v1"), []
    with Client("gymnasium", 0.05, ["angle", "rate"], ["torque"], endpoint=endpoint) as client:
        for seed in reset_seeds:
            (cos, sin, rate), _ = plant.reset(seed=seed)
            total, over = 0.0, False
            while not over:
                reply = client.step([np.arctan2(sin, cos), rate])
                (cos, sin, rate), reward, _, over, _ = plant.step(np.float32(reply.action))
                total += float(reward)
            client.step([np.arctan2(sin, cos), rate], end="timeout")
            returns.append(total)
    return returns
