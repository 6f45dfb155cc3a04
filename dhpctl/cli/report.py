"""`dhpctl report`: one page about recorded runs, which works offline."""

import os
from collections.abc import Sequence
from pathlib import Path

from dhpctl.cli import files
from dhpctl.cli.display import tell
from dhpctl.errors import InputError, RunError
from dhpctl.records.layout import REPORT
from dhpctl.report.page import SIGNATURE, page
from dhpctl.report.runs import read_runs


def report(folders: Sequence[Path], plant: str | None) -> None:
    """Write the report into the first folder, in the place of any earlier one."""
    runs, others = read_runs(folders, plant)
    path = folders[0] / REPORT
    files.check_writable(path)
    new = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        if path.exists() and not _is_report(path):
            raise InputError(
                f"{path} exists and is not a report. Move it, or give another run first."
            )
        new.write_text(page(runs, others), encoding="utf-8", errors="replace")
        new.replace(path)
    except OSError as error:
        raise RunError(f"{path}: the report was not saved: {error.strerror}.") from None
    finally:
        new.unlink(missing_ok=True)
    tell(f"Report: {path}")


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return SIGNATURE.encode() in file.read(1000)
