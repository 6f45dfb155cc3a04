"""The Python clients, against a real service."""

import asyncio
import signal
import subprocess
import sys
from uuid import uuid4

import numpy as np
import pytest

from benchmarks.harness import serving
from dhpctl.clients import AsyncClient, Client, Refusal

SIGNALS = 0.1, ["place", "speed"], ["push"]


def test_a_refusal_is_raised_and_the_client_goes_on(service):
    with Client(uuid4().hex, *SIGNALS, endpoint=service.endpoint) as client:
        with pytest.raises(Refusal, match="outside the range"):
            client.step([0, 0], target={"place": 5})
        assert client.step(np.zeros(2, dtype=np.float32)) == ([0], "actor")
    with (
        pytest.raises(Refusal, match="period"),
        Client("a", 1, *SIGNALS[1:], endpoint=service.endpoint),
    ):
        pass


def test_no_service_is_a_timeout(tmp_path):
    client = Client("a", *SIGNALS, endpoint=f"ipc://{tmp_path}/s", timeout=0.05)
    with pytest.raises(TimeoutError, match="dhpctl serve"), client:
        pass


def test_a_late_reply_is_never_taken_for_the_next(service):
    with Client(uuid4().hex, *SIGNALS, endpoint=service.endpoint) as client:
        service.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(TimeoutError):
                for _ in range(1000):  # until the stop has taken hold
                    client.step([1, 1], timeout=0.05)
        finally:
            service.process.send_signal(signal.SIGCONT)
        assert client.step([-1, -1]).action == [2]


def test_a_restarted_service_is_greeted_again_and_told_the_target(mass_file):
    lqr = mass_file, "--set=learner.method=lqr"
    with serving(*lqr) as first:
        client = Client("a", *SIGNALS, endpoint=first.endpoint)
        client.step([0, 0], target={"place": 0.5})
    with pytest.raises(TimeoutError):
        client.step([0, 0], timeout=0.01)
    with serving(*lqr, bind=first.endpoint):
        assert client.step([0.5, 0]).action == [0]
        client.close()


async def test_asyncio_plants_share_a_loop_and_each_reaches_its_own_target(service):
    async def drive(target):
        place = speed = 0.0
        async with AsyncClient(uuid4().hex, *SIGNALS, endpoint=service.endpoint) as client:
            for _ in range(150):
                [push] = (await client.step([place, speed], target={"place": target})).action
                place, speed = place + 0.1 * speed + 0.005 * push, speed + 0.1 * push
        return place

    targets = [-0.5, 0.2, 0.9]
    assert await asyncio.gather(*map(drive, targets)) == pytest.approx(targets, abs=1e-4)


async def test_an_asyncio_wait_leaves_the_loop_free_and_can_be_cancelled(tmp_path):
    client = AsyncClient("a", *SIGNALS, endpoint=f"ipc://{tmp_path}/s")
    with pytest.raises(TimeoutError) as caught:
        await asyncio.wait_for(client.step([0, 0]), 0.05)
    assert not str(caught.value)  # asyncio's own, not the client's a minute later
    client.close()


def test_the_clients_import_without_the_compiler():
    code = "import sys, dhpctl.clients; print({'numba', 'casadi', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
