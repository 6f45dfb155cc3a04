"""Checkpoint files: a NumPy `.npz` of plain arrays with a JSON header, and never a pickle.

The model is stored as arithmetic steps, so opening a checkpoint runs none of its author's code.
"""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from dhpctl.arrays import Learned
from dhpctl.config.loader import validate
from dhpctl.config.origin import Origin
from dhpctl.control.migration import migrated
from dhpctl.dynamics.problem import Problem
from dhpctl.dynamics.program import Program, record, replay
from dhpctl.dynamics.sources import Equations, sample_points
from dhpctl.errors import InputError, RunError
from dhpctl.learning.report import Training

FORMAT = 5
#: The ending of a checkpoint that is still being written.
UNFINISHED = ".unfinished"


class Checkpoint(NamedTuple):
    """A problem, what training learned, and what each named plant's controller has become."""

    problem: Problem
    training: Training | None
    learned: Learned
    plants: dict[str, Learned]


@lru_cache(1)
def _described(problem: Problem) -> dict[str, Any]:
    return {
        "scenario": problem.scenario.model_dump(exclude={"plant", "test"}, exclude_none=True),
        "parameters": problem.model.parameters,
        "model": record(problem.model.function),
        "output": record(problem.model.output),
        "cost": problem.own_cost and record(problem.own_cost),
        "functions": {key: record(each) for key, each in problem.functions.items()},
    }


def write(path: Path, checkpoint: Checkpoint) -> None:
    """Replace `path` in one move, so that it is never half written."""
    problem, training = checkpoint.problem, checkpoint.training
    header = {
        "format": FORMAT,
        **_described(problem),
        "training": training and training._asdict(),
        "plants": list(checkpoint.plants),
    }
    arrays: dict[str, Any] = {"header": np.array(json.dumps(header))}
    for index, learned in enumerate([checkpoint.learned, *checkpoint.plants.values()]):
        arrays |= {f"{index}/{name}": array for name, array in learned.items()}
    try:
        with NamedTemporaryFile(
            dir=path.parent, prefix=f".{path.name}.", suffix=UNFINISHED, delete=False
        ) as file:
            try:
                np.savez(file, **arrays)
                file.flush()
                os.fsync(file.fileno())
                Path(file.name).replace(path)
            finally:
                Path(file.name).unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"{path}: the checkpoint was not saved: {error.strerror}.") from None


def read(path: Path) -> Checkpoint:
    """Open a checkpoint. Raises `InputError` if it is not one, or is from a later version."""
    with blaming(path):
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].item())
            if header["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {header['format']}. Upgrade dhpctl to open it."
                )
            groups: list[Learned] = [{} for _ in range(1 + len(header["plants"]))]
            for key in set(archive.files) - {"header"}:
                index, name = key.split("/")
                groups[int(index)][name] = archive[key]
        scenario = validate(header["scenario"], Origin(str(path)))
        function, output = (replay(Program(*header[key])) for key in ("model", "output"))
        model = Equations(function, output, header["parameters"])
        cost = header["cost"] and replay(Program(*header["cost"]))
        own = {key: replay(Program(*each)) for key, each in header.get("functions", {}).items()}
        problem = Problem(scenario, model, cost, own)
        groups = [migrated(each, problem, header["format"]) for each in groups]
        training = header["training"] and Training(**header["training"])
        return Checkpoint(
            problem, training, groups[0], dict(zip(header["plants"], groups[1:], strict=True))
        )


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Report whatever goes wrong with a checkpoint's contents as damage to that file."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from None
    except (ValueError, LookupError, TypeError, RuntimeError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is not a dhpctl checkpoint, or is damaged. Choose another file."
        ) from None


def differences(saved: Problem, wanted: Problem) -> list[str]:
    """Name what makes a checkpoint of `saved` unfit for `wanted`. Limits may differ."""
    old, new = dict(_identity(saved)), dict(_identity(wanted))
    found = [
        f"{key} is {old[key]} in the checkpoint and {new[key]} in the scenario"
        for key in old
        if key in new and old[key] != new[key]
    ]
    if not found and not _same(saved.model.function, saved, wanted.model.function, wanted):
        found.append("the model's equations differ")
    if not found and not _same(saved.model.output, saved, wanted.model.output, wanted):
        found.append("the model's output differs")
    if not found and not _same(saved.own_cost, saved, wanted.own_cost, wanted):
        found.append("the cost function differs")
    return found


def same_limits(saved: Problem, wanted: Problem) -> bool:
    """Return whether two problems with the same signals have the same limits and rate limits."""
    return all(
        np.array_equal(getattr(saved, key), getattr(wanted, key))
        for key in ("limits", "bounds", "rate_limit")
    )


def _identity(problem: Problem) -> Iterator[tuple[str, Any]]:
    scenario = problem.scenario
    yield "period", scenario.period
    yield "delay", scenario.delay
    for section, signals in (
        ("observations", scenario.observations),
        ("actions", scenario.actions),
        ("inputs", scenario.inputs),
        ("model.states", scenario.model.states),
    ):
        yield section, list(signals)
        for name, signal in signals.items():
            for key, value in signal.model_dump(
                mode="json", exclude={"limits", "rate_limit", "safe"}
            ).items():
                yield f"{section}.{name}.{key}", value
    yield "model.source", "learned" if problem.learned else "given"
    yield "model.integrator", "discrete" if problem.discrete else scenario.model.integrator
    yield "model.estimate", scenario.model.estimate
    yield "model.substeps", scenario.model.substeps
    for name, value in problem.model.parameters.items():
        yield f"model.parameters.{name}", value
    for key in (
        "method",
        "critic",
        "policy",
        "actor_inputs",
        "critic_inputs",
        "actor_output",
        "critic_output",
    ):
        yield f"learner.{key}", getattr(problem.learner, key)


def _same(
    first: ca.Function | None, saved: Problem, second: ca.Function | None, wanted: Problem
) -> bool:
    if first is None or second is None:
        return first is second
    points = sample_points(wanted.scenario, 64)
    old, new = (
        first(*points, saved.model.values).full(),
        second(*points, wanted.model.values).full(),
    )
    return bool(
        np.allclose(old, new, rtol=1e-9, atol=1e-12 * np.nanmax(np.abs(new)), equal_nan=True)
    )
