"""One plant's conversation with its controller, from `hello` on."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from dhpctl.clients.messages import PROTOCOL, Message, Refusal, whole
from dhpctl.control.controller import Controller
from dhpctl.errors import InputError

#: An action that was applied is believed up to this many spans beyond its limits.
CREDIBLE = 10
LARGEST, COUNTABLE = 1e100, 2**63

_NUMBERS = {int, float}


class Later(Exception):
    """A reply needs slow `work` first, which must not hold up other plants. `finish` gives it."""

    def __init__(self, work: Callable[[], object], finish: Callable[[], Message]) -> None:
        self.work, self.finish = work, finish


def with_target(controller: Controller, target: Any, finish: Callable[[], Message]) -> Message:
    """Change a controller's targets, and return what `finish` does."""
    if not isinstance(target, dict) or not _NUMBERS.issuperset(map(type, target.values())):
        raise Refusal("bad_target", "`target` must map names to numbers.")

    def retargeted() -> Message:
        try:
            controller.retarget(target)
        except InputError as error:
            raise Refusal("bad_target", str(error)) from None
        return finish()

    if search := controller.loop.problem.search_for(controller.loop.nominal, target):
        raise Later(search, retargeted)
    return retargeted()


class Session:
    """Checks each state, puts its lists in the scenario's order, and tracks episodes."""

    COUNTS = ("answered", "superseded", "refused")

    def __init__(self, name: str, hello: Message, controller: Controller) -> None:
        self.name, self.controller = name, controller
        self.simulated = hello.get("simulated") is True
        scenario, observations, actions = (
            controller.scenario,
            hello["observations"],
            hello["actions"],
        )
        self._observations, self._actions = len(observations), len(actions)
        self._observation_from = _order(observations, scenario.measured)
        self._applied_from = _order(actions, list(scenario.actions))
        self._action_from = _order(list(scenario.actions), actions)
        spans = (each.limits for each in scenario.actions.values())
        self._credible = [(a - CREDIBLE * (b - a), b + CREDIBLE * (b - a)) for a, b in spans]
        self.answered = self.superseded = self.refused = 0
        self._seq: float = -math.inf
        self._episode: int | None = None
        #: The last step, in the scenario's order, for a recorder.
        self.latest: tuple[Any, ...] = ()
        controller.reset()

    def welcome(self) -> Message:
        """Return the reply to the hello, with whatever else a watchdog needs for this scenario."""
        controller, problem = self.controller, self.controller.loop.problem
        lists: dict[str, list[Any]] = {"safe": controller.safe}
        if "hold" in controller.safe:
            lists["idle"] = problem.idle_action().tolist()
        if any(each.rate_limit for each in problem.scenario.actions.values()):
            lists["rate_limit"] = [each.rate_limit for each in problem.scenario.actions.values()]
        welcome: Message = {"type": "welcome", "protocol": PROTOCOL}
        welcome |= {key: _ordered(values, self._action_from) for key, values in lists.items()}
        return welcome | ({"delay": problem.scenario.delay} if problem.scenario.delay else {})

    def answer(self, state: Message) -> Message:
        """Return the action for a state. A refused state changes nothing."""
        seq, episode = state.get("seq"), state.get("episode")
        if type(seq) is not int or type(episode) is not int:
            seq, episode = whole(seq), whole(episode)
            if seq is None or episode is None:
                raise Refusal("malformed", "A state needs whole numbers for `seq` and `episode`.")
        if not (-COUNTABLE <= seq < COUNTABLE and -COUNTABLE <= episode < COUNTABLE):
            raise Refusal("bad_value", "`seq` and `episode` must be under 2^63.")
        if seq <= self._seq:
            raise Refusal("stale", f"`seq` must rise, and {self._seq} has been answered.")
        observation = _numbers(state, "observation", self._observations, self._observation_from)
        time, applied, end = state.get("time"), state.get("applied"), state.get("end")
        if applied is not None:
            applied = _numbers(state, "applied", self._actions, self._applied_from)
            if not all(
                low < each < high for each, (low, high) in zip(applied, self._credible, strict=True)
            ):
                raise Refusal("bad_value", "`applied` is far outside the actions' limits.")
        if end is not None and end not in ("failed", "timeout"):
            raise Refusal("malformed", '`end` must be "failed" or "timeout".')
        if (target := state.get("target")) is not None:
            finish = partial(self.act, seq, episode, time, observation, applied, end)
            return with_target(self.controller, target, finish)
        return self.act(seq, episode, time, observation, applied, end)

    def act(
        self,
        seq: int,
        episode: int,
        time: object,
        observation: list[float],
        applied: list[float] | None,
        end: str | None,
    ) -> Message:
        """Return the reply to a checked state, whose lists are in the scenario's order."""
        controller = self.controller
        if episode != self._episode:
            controller.reset()
        elif seq > self._seq + 1:
            controller.skip(int(seq - self._seq - 1))
        self._seq, self._episode = seq, episode
        self.answered += 1
        action, mode = controller.reply(observation, None, applied, end), controller.mode
        self.latest = episode, seq, time, observation, action, applied, mode, end
        if self._action_from:
            action = _ordered(action, self._action_from)
        return {"type": "action", "seq": seq, "action": action, "mode": mode}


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
    if order:
        values = _ordered(values, order)
    for value in values:
        if type(value) not in _NUMBERS or not -LARGEST < value < LARGEST:
            raise Refusal("bad_value", f"`{key}` must hold finite numbers, under {LARGEST:g}.")
    return values
