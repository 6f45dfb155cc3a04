"""`dhpctl export` of a recording: its steps and events as CSV, Parquet or a MAT-file."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from dhpctl.cli import files
from dhpctl.errors import InputError, RunError
from dhpctl.records.matlab import write_mat
from dhpctl.records.reader import Recording
from dhpctl.records.tables import Tables, write_csv, write_parquet

FORMATS: dict[str, tuple[Callable[..., int], list[str]]] = {
    "csv": (write_csv, ["steps.csv", "events.csv", "units.csv"]),
    "parquet": (write_parquet, ["steps.parquet", "events.parquet"]),
    "mat": (write_mat, ["run.mat"]),
}


def export(source: Path, to: str, out: Path, plant: str | None) -> None:
    """Write the files aside, and move them into `out` once all are whole."""
    tables, (write, names) = Tables(Recording(source), plant), FORMATS[to]
    paths = [out / name for name in names]
    _check_free(paths)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so as to clear up
    try:
        with TemporaryDirectory(prefix=".unfinished-", dir=out) as aside:
            steps = write(tables, *(Path(aside, name) for name in names))
            _check_free(paths)
            for path in paths:
                Path(aside, path.name).rename(path)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise RunError(f"{out}: {cause}. Nothing was exported. Choose another --out.") from None
    print(f"Wrote {steps:,} steps, and their events:", *paths, sep="\n  ")


def _check_free(paths: list[Path]) -> None:
    for path in paths:
        files.check_writable(path)
        if os.path.lexists(path):
            raise InputError(f"{path} exists. Remove it, or choose another --out.")
