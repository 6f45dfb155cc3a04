"""`dhpctl replay`: prove that a recorded run's actions follow from what its controller was sent."""

from pathlib import Path

from dhpctl.cli.display import print_json, progress
from dhpctl.errors import RunError
from dhpctl.records.reader import Recording
from dhpctl.records.writer import versions
from dhpctl.service.replay import Replay


def replay(folder: Path, as_json: bool) -> None:
    """Replay a run. Raises `RunError` at the first action that differs."""
    recording = Recording(folder)
    total = max((each.step for each in recording.events), default=0)
    with progress("Replaying") as update:
        again = Replay(recording)
        found = again.run(lambda done: update(done, max(done, total)))
    if as_json:
        difference = found and found._asdict()
        print_json({"matches": not found, "steps": again.steps, "difference": difference})
    if found:
        where = "" if found.plant is None else f" (plant {found.plant!r}, seq {found.seq})"
        raise RunError(f"Step {found.step}{where} differs: {found.cause}.{_changes(recording)}")
    if not as_json:
        print(f"All {again.steps:,} actions match.")


def _changes(recording: Recording) -> str:
    then = recording.about.get("versions", {})
    other = [
        f"{name} {then[name]}" for name, now in versions().items() if then.get(name, now) != now
    ]
    return f" It was recorded with {', '.join(other)}; try those versions." if other else ""
