"""The service under abuse: `make faults`. The tests run smaller versions of these."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryDirectory
from threading import Event

import msgpack
import numpy as np

import dhpctl
from benchmarks.harness import DHPCTL, PLANTS, memory, serving, tell
from dhpctl.clients import Client
from dhpctl.clients.sockets import dealer
from dhpctl.clients.watchdog import PATIENCE
from dhpctl.records import layout

PERIOD = 0.02
SIGNALS = ["position", "velocity", "angle", "angle_rate"], ["force"]
CARTPOLE = PLANTS / "tuning" / "cartpole.yaml", "--set=learner.max_updates=50"


def _watched(endpoint: str, log: list[tuple[float, str, float]], stop: Event) -> None:
    """Run a plant that is held off its target, and note each period's time, mode and action."""
    with Client("plant", PERIOD, *SIGNALS, endpoint=endpoint) as client:
        for _ in client.periods():
            (force,), mode = client.control([0.1, 0, 0, 0])
            log.append((time.monotonic(), mode, force))
            if stop.is_set():
                return


def _first(log: list[tuple[float, str, float]], since: float, mode: str) -> tuple[float, float]:
    """Wait for a mode, and return the seconds until it came, and its action."""
    while time.monotonic() < since + 120:
        if found := [each for each in log[-2000:] if each[0] > since and each[1] == mode]:
            return found[0][0] - since, found[0][2]
        time.sleep(0.005)
    raise TimeoutError(mode)


def kills(trials: int = 100) -> dict[str, float]:
    """Kill a service that saves ten times a second, at random. A third of kills aim at a save."""
    rng, log, stop, waits, caught = np.random.default_rng(0), [], Event(), [], 0
    with TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        folder, endpoint = Path(name), f"ipc://{name}/s"
        saving = "--checkpoint", folder / "saved", "--save-every=0.1", "--bind", endpoint
        plant = pool.submit(_watched, endpoint, log, stop)
        try:
            for trial in range(trials):
                command = [*DHPCTL, "serve", *CARTPOLE, *saving]
                with Popen(command, stdout=PIPE, stderr=DEVNULL, cwd=folder) as service:
                    try:
                        assert service.stdout.readline().startswith(b"listening")
                        resumed = _first(log, time.monotonic(), "actor")[0]
                        assert trial == 0 or "plant" in tell(endpoint, "status")["plants"]
                        time.sleep(rng.uniform(0, 0.4))
                        while trial % 3 == 0 and not any(folder.glob("*.unfinished")):
                            pass
                    finally:
                        service.kill()
                        killed = time.monotonic()
                caught += any(folder.glob("*.unfinished"))
                safe, force = _first(log, killed, "safe")
                assert force == 0
                assert np.isfinite(dhpctl.Controller.load(folder / "saved").act([0.1, 0, 0, 0]))
                waits.append((safe / PERIOD, resumed))
        finally:
            stop.set()
        plant.result()
    return {
        "checkpoints that opened": len(waits),
        "kills in the middle of a save": caught,
        f"most periods until the safe action, after holding for {PATIENCE}": max(waits)[0],
        "most seconds from listening to control": max(each for _, each in waits),
    }


def bad_messages(count: int) -> Iterator[list[bytes]]:
    """Yield messages that are each wrong in one way, as lists of frames."""
    rng = np.random.default_rng(0)
    junk = [None, True, "text", b"\xff", [], {}, [[0.0] * 4], {"a": 1}, 0.5, [0] * 3, ["1"] * 4]
    numbers = [np.nan, np.inf, -np.inf, 1e300, -1.7e308]
    hello = {"type": "hello", "protocol": 1, "plant": "new", "period": PERIOD}
    hello |= dict(zip(("observations", "actions"), SIGNALS, strict=True))

    def pick(options: list | tuple) -> object:
        return options[rng.integers(len(options))]

    for seq in range(10, count + 10):
        state = {"type": "state", "episode": 0, "seq": seq, "time": 0, "observation": [0.0] * 4}
        whole = msgpack.packb(state)
        match pick(range(12)):
            case 0:
                change = {pick(["type", "seq", "episode", "observation"]): pick(junk)}
            case 1:
                change = {"observation": rng.permutation([0, 0, 0, pick(numbers)]).tolist()}
            case 2:
                change = {"applied": pick([[pick(numbers)], [1e6], [0, 0], "none"])}
            case 3:
                change = {"target": pick([{"position": pick(numbers)}, {"x": 0}, [1], {1: "a"}])}
            case 4:
                change = {"seq": pick([0, -(2**63), 1])}
            case 5:
                change = {"end": pick(junk[1:])}
            case 6:
                change = hello | {pick(["protocol", "period", "observations"]): pick(junk[2:])}
            case 7:
                change = {"type": "tell", "command": pick(junk)}
            case kind:
                nested = pick([b"\x91", b"\x81\x00", b"\xdc\x01\xff", b"\xdc\xff\xff"])
                yield [
                    [whole[: rng.integers(1, len(whole))]],
                    [rng.bytes(rng.integers(1, 200))],
                    [nested * pick([100, 2500, 30_000])],
                    [whole, whole],
                ][kind - 8]
                continue
        yield [msgpack.packb(state | change)]


def _recording_began(endpoint: str) -> bool:
    """Return whether the service has written steps, or has tried to and failed."""
    status = tell(endpoint, "status")["recording"]
    files = layout.streams(Path(status["folder"]) / layout.FOLDER, "steps")
    return bool(status["fault"]) or any(each.stat().st_size for each in files)


def rubbish(count: int = 100_000) -> dict[str, object]:
    """Send bad messages beside a good plant, and compare its actions with an undisturbed one's."""
    states = np.random.default_rng(1).normal(0, 0.01, (count // 100, 4))
    with (
        serving(*CARTPOLE, "--set=clock=lockstep") as service,
        dealer(service.endpoint, None) as bad,
    ):
        with Client("alone", PERIOD, *SIGNALS, endpoint=service.endpoint) as client:
            alone = [client.step(each).action for each in states]
        while not _recording_began(service.endpoint):  # its first write makes its buffers
            time.sleep(0.01)
        hello = {"type": "hello", "protocol": 1, "plant": "bad", "period": PERIOD}
        hello |= dict(zip(("observations", "actions"), SIGNALS, strict=True))
        probe = {"type": "state", "episode": 0, "seq": 1, "observation": [0.1, 0, 0.1, 0]}

        def ask(*frames: bytes) -> dict:
            bad.send_multipart(frames)
            return msgpack.unpackb(bad.recv())

        ask(msgpack.packb(hello))
        before, codes, beside, sizes = ask(msgpack.packb(probe)), Counter(), [], []
        with Client("beside", PERIOD, *SIGNALS, endpoint=service.endpoint) as client:
            for index, frames in enumerate(bad_messages(count)):
                codes[ask(*frames).get("code")] += 1
                if index % 100 == 0:
                    beside.append(client.step(states[index // 100]).action)
                    sizes.append(memory(service.process.pid))
        after = ask(msgpack.packb(probe | {"episode": 1, "seq": 2}))
        status = tell(service.endpoint, "status", plant="bad")["plants"]["bad"]
    return {
        "refusals": dict(codes),
        "the other plant's actions are the same": beside == alone,
        "the sender's controller is the same": before["action"] == after["action"]
        and status["answered"] == 2,
        "MB gained after the first fifth": sizes[-1] - sizes[len(sizes) // 5],
    }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (kills, rubbish)}
    for part in sys.argv[1:] or parts:
        for label, figure in parts[part]().items():
            print(f"{part}: {label}: {figure}", flush=True)
