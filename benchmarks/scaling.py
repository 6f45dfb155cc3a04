"""How costs grow with the job, through each interface: `make scaling`. Run nothing else."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import msgpack
import numpy as np
import pandas as pd

import dhpctl
from benchmarks.harness import DHPCTL, memory, serving, tell
from benchmarks.plants import sized
from dhpctl.clients.sockets import dealer
from dhpctl.dynamics.problem import Problem
from dhpctl.native.compiler import machine_code
from dhpctl.plant_sim.simulation import Simulation

SIZES = (4, 1), (8, 2), (16, 4), (32, 8), (64, 1), (64, 16)
BRIEF = "--set=learner.max_updates=100"


def _seconds(work: Callable[[], object], repeats: int = 1) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - began) / repeats


def _command(*arguments: object) -> float:
    words = [*DHPCTL, *map(str, arguments)]
    return _seconds(lambda: subprocess.run(words, check=True, capture_output=True))


def _show(rows: list[dict[str, object]]) -> None:
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3g}".format), flush=True)


def _calls(folder: Path, states: int, actions: int) -> dict[str, object]:
    scenario, row = sized.scenario(states, actions), {"states": states, "actions": actions}
    made, rest = [], np.zeros(states)
    machine_code.cache_clear()
    row["Controller s"] = _seconds(lambda: made.append(dhpctl.Controller(scenario)))
    [controller] = made
    row["weights"] = len(controller.remembered()["actor"])
    row["update ms"] = 10 * _seconds(lambda: controller.train(100))
    row["act µs"] = 1e6 * _seconds(lambda: controller.act(rest), 5000)
    row["step µs"] = 1e6 * _seconds(lambda: controller.step(rest), 5000)
    changed = {"plant.parameters.gravity": 5, "duration": 0.8}
    Simulation(Problem.of(sized.scenario(states, actions, changed))).run(controller.reply)
    row["adapting µs"] = 1e6 * np.median(
        [_seconds(lambda: controller.step(rest)) for _ in range(9)]
    )
    row["save ms"] = 1e3 * _seconds(lambda: controller.save(folder / "saved"))
    machine_code.cache_clear()
    row["load s"] = _seconds(lambda: dhpctl.Controller.load(folder / "saved"))
    return row


def calls(folder: Path) -> None:
    """The Python calls, by the plant's size."""
    for size in SIZES[0], SIZES[3]:  # loads the kernels
        dhpctl.Controller(sized.scenario(*size)).train(1)
    _show([_calls(folder, *size) for size in SIZES])


def _commands(folder: Path, states: int, actions: int) -> dict[str, object]:
    file, out = sized.write(folder, states, actions), folder / f"{states}x{actions}"
    lines = {
        "check": ("check", file),
        "train": ("train", file, BRIEF, "--out", out / "trained"),
        "run": ("run", file, BRIEF, "--out", out),
        "replay": ("replay", out),
        "report": ("report", out),
        **{to: ("export", out, "--to", to, "--out", out / to) for to in ("c", "onnx", "csv")},
    }
    return {"states": states, "actions": actions} | {k: _command(*v) for k, v in lines.items()}


def commands(folder: Path) -> None:
    """Each command's seconds, with 100 updates of training, by the plant's size."""
    for arguments in (["--help"], ["check", "cartpole"], ["init", "cartpole"]):
        seconds = np.median([_command(*arguments) for _ in range(5)])
        print(f"dhpctl {' '.join(arguments)}: {seconds:.2f} s")
    _show([_commands(folder, *size) for size in (SIZES[0], SIZES[2], SIZES[-1])])


def _crowd(file: Path, count: int) -> dict[str, object]:
    scenario, row = dhpctl.load_scenario(file), {"plants": count}
    hello = {"type": "hello", "protocol": 1, "period": scenario.period}
    hello |= {"observations": scenario.measured, "actions": list(scenario.actions)}
    with serving(file, BRIEF) as service, ExitStack() as stack:
        sockets = [stack.enter_context(dealer(service.endpoint, None)) for _ in range(count)]

        def ask(message: Callable[[int], dict]) -> None:
            for index, socket in enumerate(sockets):
                socket.send(msgpack.packb(message(index)))
            assert all(msgpack.unpackb(each.recv())["type"] != "error" for each in sockets)

        row["hello ms"] = 1e3 * _seconds(lambda: ask(lambda k: hello | {"plant": str(k)})) / count
        state, times = {"type": "state", "episode": 0, "observation": [0.0] * 4}, []
        for seq in range(max(5000 // count, 50)):
            times.append(_seconds(lambda: ask(lambda _: state | {"seq": seq})))  # noqa: B023
        row["step µs"] = 1e6 * np.median(times) / count
        for word in ("status", "save"):
            row[f"{word} ms"] = 1e3 * _seconds(lambda: tell(service.endpoint, word))  # noqa: B023
        return row | {"MB": memory(service.process.pid)}


def plants(folder: Path) -> None:
    """One service's costs by its number of plants: a hello and a step are for each plant."""
    _show([_crowd(sized.write(folder, 4, 1), count) for count in (1, 4, 16, 64, 256)])


def _data(folder: Path, times: int) -> dict[str, object]:
    file, out, steps = sized.write(folder, 4, 1), folder / str(times), 5000 * times
    noisy = (
        f"--set=duration={0.04 * steps}",
        "--set=plant.episode=2",
        "--set=plant.action_noise.motor1=1",
    )
    row = {"steps": steps, "run": _command("run", file, BRIEF, *noisy, "--out", out)}
    row |= {word: _command(word, out) for word in ("replay", "report")}
    row |= {to: _command("export", out, "--to", to, "--out", out / to) for to in ("csv", "parquet")}
    row["load_run"] = _seconds(lambda: dhpctl.load_run(out))
    rng, lines = np.random.default_rng(0), []

    def stirred(observation: list[float], *_: object) -> list[float]:
        lines.append([*observation, rng.uniform(-3, 3)])
        return lines[-1][-1:]

    scenario = sized.scenario(4, 1, {"duration": 0.04 * steps, "plant.episode": 0.04 * steps})
    Simulation(Problem.of(scenario)).run(stirred)
    pd.DataFrame(lines, columns=[*scenario.measured, "motor1"]).to_csv(out / "log.csv", index=False)
    learned = "--set=model=learned", "--set=actions.motor1.safe=0"
    for name, settings in (("identify", ()), ("identify, no model", learned)):
        row[name] = _command(
            "identify", file, out / "log.csv", BRIEF, *settings, "--out", out / name
        )
    sweep = "--seeds", 20 * times, "--set=learner.method=lqr", "--out", out / "sweep"
    return row | {"trials": 20 * times, "sweep": _command("sweep", file, *sweep)}


def data(folder: Path) -> None:
    """Seconds for recordings, logs and sweeps, at a usual size and at ten times that."""
    for times in (1, 10):
        _show([_data(folder, times)])


def start_up(folder: Path) -> None:
    """Wall time until the service listens, training apart, and its memory."""
    os.environ["NUMBA_CACHE_DIR"] = str(folder)
    for label in ("empty", "warm"):
        began = time.perf_counter()
        with serving("cartpole", "--set=learner.max_updates=50") as service:
            seconds, size = time.perf_counter() - began, memory(service.process.pid)
        print(f"cart-pole, {label} cache: listening after {seconds:.1f} s, with {size:.0f} MB")
    del os.environ["NUMBA_CACHE_DIR"]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calls, commands, plants, data, start_up)}
    for name in sys.argv[1:] or parts:
        print(parts[name].__doc__)
        with TemporaryDirectory() as place:
            parts[name](Path(place))
