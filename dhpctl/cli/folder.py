"""The folder in which a service keeps its run."""

import time
from pathlib import Path

from dhpctl.cli import files
from dhpctl.cli.check import as_yaml, filled
from dhpctl.cli.display import tell
from dhpctl.dynamics.problem import Problem
from dhpctl.errors import InputError
from dhpctl.records.layout import CHECKPOINT, FOLDER, REPORT, SCENARIO, SUMMARY
from dhpctl.service.keeper import Keeper
from dhpctl.service.recorder import Recorder

RUNS = Path("runs")


def choose(out: Path | None, name: str, record: bool) -> Path | None:
    """Return where a run is to be kept, if anywhere. Only an `out` that was given is refused."""
    if out:
        files.check_writable(out / SCENARIO)
        return out
    return RUNS / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}" if record else None


def begin(folder: Path, record: bool, keeper: Keeper) -> tuple[Path | None, Recorder | None]:
    """Begin a run's folder. A full disk is no reason to leave a plant without its controller."""
    try:
        folder = _claim(folder, keeper.controller.loop.problem)
        recorder = Recorder(folder, keeper.snapshot()[1]) if record else None
    except OSError as error:
        tell(f"{folder.absolute()}: {error.strerror}. Nothing is recorded. Choose another --out.")
        return None, None
    except InputError as error:  # in the `plant` section, which a service does not need
        tell(f"{error} Nothing is recorded.")
        return None, None
    keeper.paths.append(folder / CHECKPOINT)
    return folder, recorder


def _claim(folder: Path, problem: Problem) -> Path:
    """Write the filled scenario into `folder`, or the first of folder/2... that holds no run."""
    text, number = as_yaml(problem, filled(problem)), 1
    while True:
        chosen, number = folder / str(number) if number > 1 else folder, number + 1
        if any((chosen / name).exists() for name in (CHECKPOINT, SUMMARY, REPORT, FOLDER)):
            continue
        chosen.mkdir(parents=True, exist_ok=True)
        try:
            with (chosen / SCENARIO).open("x", encoding="utf-8") as file:
                file.write(text)
        except FileExistsError:
            continue
        return chosen
