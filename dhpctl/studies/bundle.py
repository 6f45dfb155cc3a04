"""A scenario with the files that it needs, so that it runs the same on any machine."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from dhpctl.config.loader import load_scenario
from dhpctl.config.origin import SHIPPED
from dhpctl.config.schema import Scenario
from dhpctl.dynamics.problem import Problem
from dhpctl.errors import InputError
from dhpctl.plant_sim.simulation import Simulation

MAX_BYTES = 100 << 20


class Bundle(NamedTuple):
    """`files` has contents by relative path, and `scenario` is one of those paths."""

    scenario: str
    files: dict[str, bytes]

    @classmethod
    def of(cls, source: str, variants: Iterable[Mapping[str, Any]]) -> "Bundle":
        """Gather what the scenario names under any of the overrides, and what that imports."""
        first = Path(source) if Path(source).is_file() else SHIPPED / f"{source}.yaml"
        paths, seen = {Path(os.path.abspath(first))}, set[frozenset[Path]]()  # noqa: PTH100
        for overrides in variants:
            with suppress(InputError):  # the trial will say so
                scenario = load_scenario(source, overrides)
                if (named := frozenset(_named(scenario))) not in seen:
                    seen.add(named)
                    paths |= named | _imported(scenario, named)
        if sum(each.stat().st_size for each in paths) > MAX_BYTES:
            raise InputError(
                f"{source}: its files hold over {MAX_BYTES >> 20} MB. Use smaller ones."
            )
        root = Path(os.path.commonpath([each.parent for each in paths]))
        files = {str(each.relative_to(root)): each.read_bytes() for each in sorted(paths)}
        return cls(os.path.relpath(first, root), files)

    @property
    def digest(self) -> str:
        """What tells this from a bundle with any other contents."""
        return hashlib.sha256(repr(self).encode()).hexdigest()

    @contextmanager
    def unpacked(self) -> Iterator[Path]:
        """Yield a folder that holds the files. What was imported from it is forgotten after."""
        with TemporaryDirectory(prefix="dhpctl-") as name:
            for path, content in self.files.items():
                (Path(name) / path).parent.mkdir(parents=True, exist_ok=True)
                (Path(name) / path).write_bytes(content)
            before = set(sys.modules)
            try:
                yield Path(name)
            finally:
                for module in sys.modules.keys() - before:
                    if str(getattr(sys.modules[module], "__file__", "")).startswith(name):
                        del sys.modules[module]


def _named(scenario: Scenario) -> Iterator[Path]:
    model, plant, learner = scenario.model, scenario.plant, scenario.learner
    sources = [model.source, model.output, scenario.cost, plant.source, plant.output]
    for source in filter(None, [*sources, learner.value, learner.terminal]):
        file = source if source.lower().endswith(".fmu") else source.rpartition(":")[0]
        path = scenario.folder / file.removeprefix("control:")
        if path.is_file():
            yield Path(os.path.abspath(path))  # noqa: PTH100


def _imported(scenario: Scenario, named: Iterable[Path]) -> set[Path]:
    """Load the scenario, and return the modules that came from beside its files."""
    with suppress(InputError):
        Simulation(Problem.of(scenario))
    folders = {each.parent for each in named if each.suffix == ".py"}
    found = set()
    for name, module in list(sys.modules.items()):
        for folder in folders:
            stem = folder.joinpath(*name.split("."))
            file = Path(getattr(module, "__file__", None) or "")
            if file in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py"):
                found |= set() if name.partition(".")[0] == "dhpctl" else {file}
    return found
