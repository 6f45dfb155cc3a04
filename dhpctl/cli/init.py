"""`dhpctl init`: a scenario to start from."""

import os
import textwrap
from pathlib import Path

import yaml

from dhpctl.cli.display import tell
from dhpctl.config.loader import shipped_names
from dhpctl.config.origin import SHIPPED, suggest
from dhpctl.config.plant import adapter_of
from dhpctl.errors import InputError
from dhpctl.plant_sim.adapters.draft import draft
from dhpctl.plant_sim.adapters.loading import open_backend


def init(source: str, out: Path | None) -> None:
    """Write a scenario for `source` to `out`, which must be new, or to standard output."""
    if source in shipped_names():
        text = (SHIPPED / f"{source}.yaml").read_text(encoding="utf-8")
    elif adapter_of(source) in ("gymnasium", "fmu"):
        text = _drafted(source, out.parent if out else Path())
    else:
        cure = suggest(source, shipped_names())
        raise InputError(f"{source}: give gymnasium:ID, FILE.fmu or a shipped scenario. {cure}")
    if out is None:
        print(text, end="")
        return
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}. Choose another name.") from None
    tell(f"Wrote {out}. Check it, then try `dhpctl run {out}`.")


def _drafted(source: str, folder: Path) -> str:
    backend = open_backend(source, Path())
    scenario, guesses = draft(
        backend, os.path.relpath(source, folder) if adapter_of(source) == "fmu" else source
    )
    note = f"These are guesses, so check them: {'; '.join(guesses)}. Add `limits` to any "
    note += "observation that must stay safe."
    body = yaml.safe_dump(scenario, sort_keys=False, default_flow_style=None, allow_unicode=True)
    return textwrap.fill(note, 100, initial_indent="# ", subsequent_indent="# ") + "\n" + body
