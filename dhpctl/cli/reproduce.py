"""`dhpctl reproduce`: an experiment's table, its verdicts and its plots."""

import textwrap
from pathlib import Path

from dhpctl.cli import files
from dhpctl.cli.display import print_json, print_table, progress, tell
from dhpctl.config.origin import suggest
from dhpctl.errors import InputError
from dhpctl.studies import fairbank, lendaris_testing, lendaris_training
from dhpctl.studies.plots import draw

PAPERS = {
    "Fairbank and Alonso": fairbank.EXPERIMENTS,
    "Lendaris and Shannon": lendaris_training.EXPERIMENTS | lendaris_testing.EXPERIMENTS,
}
EXPERIMENTS = {name: each for paper in PAPERS.values() for name, each in paper.items()}


def reproduce(name: str | None, out: Path, trials: int | None, as_json: bool) -> None:
    """Run the experiment, or with no name list them all."""
    if name is None:
        listed = [
            {"name": name, "paper": paper, "experiment": each.run.__doc__}
            for paper, experiments in PAPERS.items()
            for name, each in experiments.items()
        ]
        return print_json(listed) if as_json else print_table(listed)
    if name not in EXPERIMENTS:
        raise InputError(f"{name}: no such experiment. {suggest(name, EXPERIMENTS)}")
    (run, usual), picture = EXPERIMENTS[name], out / f"{name}.png"
    files.check_writable(picture)
    with progress("Running"):
        rows, claims, panels, chosen, default = run(trials or usual)
    draw(picture, panels)
    tell(f"The plots are in {picture}")
    if as_json:
        whole = {"rows": rows, "claims": [each._asdict() for each in claims]}
        whole |= {"chosen": chosen, "default": default}  # type: ignore[dict-item]
        return print_json(rows if name == "td-versus-dhp" else whole)
    print(f"{run.__doc__}, {trials or usual} trials each\n")
    print_table(rows)
    print()
    for claim, found, reproduced in claims:
        print(f"{'Reproduced' if reproduced else 'NOT reproduced':16}{claim}: {found}.")
    for label, text in (("Chosen here", chosen), ("The default learner, seed 0", default)):
        if text:
            print("\n" + textwrap.fill(f"{label}: {text}", 100))
    return None
