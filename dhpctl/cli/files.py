"""Where commands write, checked before the work that would be lost."""

import os
import zipfile
from pathlib import Path

from dhpctl.cli.check import as_yaml, filled
from dhpctl.dynamics.problem import Problem
from dhpctl.errors import InputError

CHECKPOINT = "controller.npz"
SCENARIO = "scenario.yaml"
SUMMARY = "summary.json"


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


def unused_folder(folder: Path) -> Path:
    """Return `folder`, or the first of folder/2, folder/3... that holds none of a run's files."""
    chosen, number = folder, 1
    while any((chosen / name).exists() for name in (CHECKPOINT, SCENARIO, SUMMARY)):
        number += 1
        chosen = folder / str(number)
    check_writable(chosen / SCENARIO)
    return chosen


def keep_scenario(folder: Path, problem: Problem) -> None:
    """Write the filled scenario into a run's folder."""
    (folder / SCENARIO).write_text(as_yaml(problem, filled(problem)), encoding="utf-8")
