"""`dhpctl export`, for a controller."""

from pathlib import Path

from dhpctl.cli import files
from dhpctl.cli.display import progress, tell
from dhpctl.cli.train import COMPILING
from dhpctl.control import checkpoint
from dhpctl.control.controller import Controller
from dhpctl.errors import InputError, RunError
from dhpctl.export.c import c_files
from dhpctl.export.frozen import MARK, frozen_step, usual_target
from dhpctl.export.onnx import onnx_files
from dhpctl.records.layout import CHECKPOINT


def export(source: Path, to: str, out: Path, plant: str | None) -> None:
    """Write the frozen controller of a checkpoint, or of a run's folder, into `out`."""
    path = source / CHECKPOINT if source.is_dir() else source
    with progress(COMPILING):
        controller = Controller.load(path, plant)
    if plant is None and len(plants := checkpoint.read(path).plants) > 1:
        tell(f"This is what new plants start from. --plant takes: {', '.join(plants)}.")
    if controller.exploring:
        raise InputError(
            f"{path}: the controller is still exploring, so it has no model to act on. Let it run "
            "for longer, use `dhpctl identify` on a log, or choose a plant with --plant."
        )
    if controller.loop.nominal.target.tolist() != usual_target(controller.scenario):
        tell(f"It was last steering for {controller.target}. A null target means the scenario's.")
    write = c_files if to == "c" else onnx_files
    made = write(frozen_step(controller), controller.scenario)
    try:
        for name in made:
            _check_place(out / name)
        for name, content in made.items():
            (out / name).write_bytes(content)
            print(f"Saved {out / name}")
    except OSError as error:
        raise RunError(f"{out}: the export was not saved: {error.strerror}.") from None


def _check_place(path: Path) -> None:
    """Refuse to replace anything but an earlier export."""
    files.check_writable(path)
    if path.exists() and path.stat().st_size and MARK.encode() not in path.read_bytes()[:40]:
        raise InputError(f"{path} exists and is not an export. Choose another folder.")
