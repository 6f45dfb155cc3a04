"""From a file or a shipped name, and overrides, to a checked scenario."""

import os
from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from dhpctl.config import document, rules
from dhpctl.config.fields import Misplaced
from dhpctl.config.origin import SHIPPED, Key, Origin, suggest
from dhpctl.config.schema import Scenario
from dhpctl.errors import InputError


def shipped_names() -> list[str]:
    """Return the names of the scenarios that come with dhpctl."""
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def load_scenario(
    source: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None
) -> Scenario:
    """Read a scenario file, or a shipped scenario by name.

    `overrides` maps dotted keys to values, as in `{"model.parameters.length": 0.7}`.
    Raises `InputError`, which names the file, the line and the cure.
    """
    path = Path(source)
    if not path.is_file() and str(source) in shipped_names():
        path = SHIPPED / f"{source}.yaml"
    origin = Origin(str(source), path.absolute().parent)
    try:
        with path.open("rb") as file:
            text = file.read(document.MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"{source}: {error.strerror}. Give a YAML file or a shipped scenario: "
            f"{', '.join(shipped_names())}."
        ) from None
    data = document.parse(text, origin)
    if not isinstance(data, dict):
        raise origin.error((), "a scenario needs the keys period, observations, actions and model.")
    for dotted, value in (overrides or {}).items():
        _override(data, dotted, deepcopy(value), origin)
    return validate(data, origin)


def parse_overrides(settings: Iterable[str]) -> dict[str, Any]:
    """Turn the command line's `dotted.key=value` settings into overrides."""
    overrides = {}
    for setting in settings:
        dotted, equals, text = setting.partition("=")
        if not equals or not dotted.strip():
            raise InputError(f"--set {setting}: write it as dotted.key=value.")
        overrides[dotted.strip()] = document.parse(text, Origin("--set"), (dotted,))
    return overrides


def validate(data: dict[str, Any], origin: Origin) -> Scenario:
    """Check plain data against the schema and the rules that span several keys."""
    try:
        scenario = Scenario.model_validate(data)
    except ValidationError as failure:
        messages = (str(origin.error(*_explain(error))) for error in failure.errors()[:10])
        raise InputError("\n".join(dict.fromkeys(messages))) from None
    scenario._origin = origin
    rules.check(scenario)
    return scenario


def _override(data: dict[str, Any], dotted: str, value: Any, origin: Origin) -> None:
    key: Key = ()
    node: Any = data
    names = dotted.split(".")
    for depth, name in enumerate(names, start=1):
        slot: str | int = name
        if isinstance(node, list):
            if not name.isdecimal() or int(name) >= len(node):
                raise InputError(f"--set {dotted}: '{name}' is not an index below {len(node)}.")
            slot = int(name)
        elif not isinstance(node, dict):
            raise InputError(f"--set {dotted}: {names[depth - 2]} is one value and has no keys.")
        elif key in (("observations",), ("actions",)) and name not in node and depth < len(names):
            raise InputError(f"--set {dotted}: there is no '{name}'. {suggest(name, node)}")
        key = (*key, slot)
        if depth == len(names):
            node[slot] = value
        elif isinstance(node, dict) and node.get(slot) is None:
            node[slot] = {}
        elif key in (("model",), ("plant",)) and isinstance(node[slot], str):
            node[slot] = {"source": node[slot]}
        node = node[slot]
    origin.overridden.append(key)


def _explain(error: ErrorDetails) -> tuple[Key, str]:
    """Put one of pydantic's findings into words that name the cure."""
    key, kind, given = error["loc"], error["type"], error["input"]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, Misplaced):
        return (*key, cause.key), str(cause)
    if cause is not None:
        return key, str(cause)
    if kind == "missing":
        return key, f"this key is required. Add `{key[-1]}: ...`."
    shown = "nothing" if given is None else repr(given)[:60]
    if kind in ("float_parsing", "float_type", "finite_number"):
        return key, f"{shown} is not a finite number. Write one such as 0.5 or 1e-3, with no unit."
    if kind in ("model_type", "dict_type"):
        return key, f"found {shown} where keys belong. Write {{key: value, ...}}."
    return key, f"found {shown}. {error['msg'].replace('Input should', 'It must')}."
