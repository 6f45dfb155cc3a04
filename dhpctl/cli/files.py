"""Where commands write, checked before the work that would be lost."""

import os
import zipfile
from pathlib import Path

from dhpctl.errors import InputError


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
