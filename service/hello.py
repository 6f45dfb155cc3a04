"""Checking a plant's `hello` against the scenario."""

import math
from typing import Any

from dhpctl.clients.messages import PROTOCOL, Message, Refusal
from dhpctl.config.schema import Scenario

MAX_NAME = 200


def check_hello(hello: Message, scenario: Scenario) -> str:
    """Return the plant's name, or refuse a hello that does not fit the scenario."""
    if hello.get("protocol") != PROTOCOL:
        found = _shown(hello.get("protocol"))
        raise Refusal("protocol", f"The service speaks protocol {PROTOCOL}, not {found}.")
    name, period = hello.get("plant"), hello.get("period")
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME:
        raise Refusal("malformed", f"`plant` must be a name of 1 to {MAX_NAME} characters.")
    if not isinstance(period, int | float) or not math.isclose(
        period, scenario.period, rel_tol=1e-6
    ):
        raise Refusal(
            "mismatch", f"The scenario's period is {scenario.period:g} s, not {_shown(period)}."
        )
    clock = scenario.clock or "realtime"
    if hello.get("clock") not in (None, clock):
        raise Refusal("mismatch", f"The service's clock is {clock}, not {_shown(hello['clock'])}.")
    _check_names(hello, "observations", scenario.measured)
    _check_names(hello, "actions", list(scenario.actions))
    if extra := [each for each in hello["actions"] if each not in scenario.actions]:
        raise Refusal("mismatch", f"The scenario has no action {_shown(extra[0])}.")
    _check_units(hello.get("units") or {}, scenario)
    return name


def _check_names(hello: Message, key: str, wanted: list[str]) -> None:
    names = hello.get(key)
    if not isinstance(names, list) or not all(isinstance(each, str) for each in names):
        raise Refusal("malformed", f"`{key}` must be a list of names.")
    if len(set(names)) < len(names):
        raise Refusal("malformed", f"`{key}` holds a name twice.")
    if missing := [each for each in wanted if each not in names]:
        raise Refusal("mismatch", f"`{key}` lacks {', '.join(missing)}, which the scenario has.")


def _check_units(units: Any, scenario: Scenario) -> None:
    if not isinstance(units, dict):
        raise Refusal("malformed", "`units` must map names to text.")
    for name, unit in scenario.units.items():
        if units.get(name, unit) != unit:
            raise Refusal(
                "mismatch",
                f"The scenario's unit for {name} is {unit}, not {_shown(units[name])}. "
                "Nothing is converted.",
            )


def _shown(value: Any) -> str:
    return f"a {type(value).__name__}" if isinstance(value, list | dict) else repr(value)[:80]
