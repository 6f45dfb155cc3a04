"""Where commands write, checked before the work that would be lost."""

import os
import time
import zipfile
from pathlib import Path

from dhpctl.cli.check import as_yaml, filled
from dhpctl.cli.display import tell
from dhpctl.dynamics.problem import Problem
from dhpctl.errors import InputError
from dhpctl.records.layout import CHECKPOINT, FOLDER, REPORT, SCENARIO, SUMMARY

RUNS = Path("runs")


def check_writable(path: Path) -> None:
    """Make the folder for a file, and refuse a path where none can be written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path.parent}: {error.strerror}. Choose another place.") from None
    if (path.exists() and not path.is_file()) or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: a file cannot be written here. Choose another name.")


def check_checkpoint_place(path: Path) -> None:
    """Also refuse to replace anything but a checkpoint."""
    check_writable(path)
    if path.exists() and path.stat().st_size and not _is_checkpoint(path):
        raise InputError(f"{path} exists and is not a checkpoint. Choose another name.")


def _is_checkpoint(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "header.npy" in archive.namelist()


def run_folder(out: Path | None, name: str, recording: bool) -> Path | None:
    """Return where a run is to be kept, if anywhere: in `out`, or else under `RUNS`."""
    if out:
        check_writable(out / SCENARIO)
    elif recording and os.access(RUNS if RUNS.exists() else ".", os.W_OK) and not RUNS.is_file():
        return RUNS / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    elif recording:
        tell(f"{RUNS.resolve()} cannot be written, so nothing is recorded. Give `--out DIR`.")
    return out


def claim_folder(folder: Path, problem: Problem) -> Path:
    """Write the filled scenario into `folder`, or the first of folder/2... that holds no run."""
    text, number = as_yaml(problem, filled(problem)), 1
    while True:
        chosen, number = folder / str(number) if number > 1 else folder, number + 1
        if any((chosen / name).exists() for name in (CHECKPOINT, SUMMARY, REPORT, FOLDER)):
            continue
        check_writable(chosen / CHECKPOINT)
        try:
            with (chosen / SCENARIO).open("x", encoding="utf-8") as file:
                file.write(text)
        except FileExistsError:
            continue
        return chosen
