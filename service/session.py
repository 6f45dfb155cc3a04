"""One plant's conversation with its controller, from `hello` on."""

import math
from typing import Any

from dhpctl.clients.messages import PROTOCOL, Message, Refusal
from dhpctl.config.schema import Scenario
from dhpctl.control.controller import Controller
from dhpctl.errors import InputError

MAX_NAME = 200

_NUMBERS = {int, float}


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


def whole(value: Any) -> int | None:
    """Return a whole number, which some languages send as a float, or None for anything else."""
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value if type(value) is int else None


class Session:
    """Checks each state, puts its lists in the scenario's order, and tracks episodes."""

    def __init__(self, name: str, hello: Message, controller: Controller) -> None:
        self.name, self.controller = name, controller
        scenario, observations, actions = (
            controller.scenario,
            hello["observations"],
            hello["actions"],
        )
        self._observations, self._actions = len(observations), len(actions)
        self._observation_from = _order(observations, scenario.measured)
        self._applied_from = _order(actions, list(scenario.actions))
        self._action_from = _order(list(scenario.actions), actions)
        self._seq: int | None = None
        self._episode: int | None = None
        controller.reset()

    def welcome(self) -> Message:
        """Return the reply to the hello."""
        safe = _ordered(self.controller.safe, self._action_from)
        return {"type": "welcome", "protocol": PROTOCOL, "safe": safe}

    def answer(self, state: Message) -> Message:
        """Return the action for a state. A refused state changes nothing."""
        seq, episode = whole(state.get("seq")), whole(state.get("episode"))
        if seq is None or episode is None:
            raise Refusal("malformed", "A state needs whole numbers for `seq` and `episode`.")
        if self._seq is not None and seq <= self._seq:
            raise Refusal("stale", f"`seq` must rise, and {self._seq} has been answered.")
        observation = _numbers(state, "observation", self._observations, self._observation_from)
        applied, target, end = state.get("applied"), state.get("target"), state.get("end")
        if applied is not None:
            applied = _numbers(state, "applied", self._actions, self._applied_from)
        if end not in (None, "failed", "timeout"):
            raise Refusal("malformed", '`end` must be "failed" or "timeout".')
        if target is not None:
            self._retarget(target)
        if episode != self._episode:
            self.controller.reset()
        elif self._seq is not None and seq > self._seq + 1:
            self.controller.skip(seq - self._seq - 1)
        self._seq, self._episode = seq, episode
        action = self.controller.reply(observation, None, applied, end)
        action = _ordered(action, self._action_from)
        return {"type": "action", "seq": seq, "action": action, "mode": self.controller.mode}

    def _retarget(self, target: Any) -> None:
        if not isinstance(target, dict) or not _NUMBERS.issuperset(map(type, target.values())):
            raise Refusal("bad_target", "`target` must map names to numbers.")
        try:
            self.controller.retarget(target)
        except InputError as error:
            raise Refusal("bad_target", str(error)) from None


def _order(given: list[str], wanted: list[str]) -> list[int] | None:
    return None if given == wanted else [given.index(name) for name in wanted]


def _ordered(values: list[Any], order: list[int] | None) -> list[Any]:
    return values if order is None else [values[index] for index in order]


def _numbers(state: Message, key: str, count: int, order: list[int] | None) -> list[float]:
    values = state.get(key)
    if type(values) is not list or len(values) != count:
        raise Refusal(
            "malformed", f"`{key}` must be a list of {count}, one for each name in hello."
        )
    values = _ordered(values, order)
    if not _NUMBERS.issuperset(map(type, values)) or not all(map(math.isfinite, values)):
        raise Refusal("bad_value", f"`{key}` must hold finite numbers.")
    return values
