"""A service that stages faults for one client, and notes what that client does wrong."""

import time
from collections.abc import Callable

from dhpctl.clients.messages import Message
from dhpctl.errors import RunError
from dhpctl.service.desk import Desk
from dhpctl.service.gate import Gate
from dhpctl.service.keeper import Keeper
from dhpctl.service.requests import Request
from dhpctl.service.session import Later

CHECKS = {
    "hello": "begins with a hello that fits the scenario",
    "states": "sends well-formed states, and ignores unknown keys in replies",
    "counting": "raises `seq` by one each period, and `episode` after an `end`",
    "pace": "keeps to the period",
    "late reply": "goes on when a reply is late, says what it applied, and drops that reply",
    "watchdog": "moves to the safe action when the service falls silent",
    "restart": "says hello again when the service has restarted",
}
#: Each stage lasts this many states. A watchdog has this many to reach the safe action.
STAGE, SILENT = 20, 50


class _Gone(Exception):
    """The client has left, or fallen silent."""


class Examiner:
    """`faults` has a list for each check that was reached, which is empty if it passed."""

    def __init__(self, gate: Gate, keeper: Keeper) -> None:
        self._gate, self._desk = gate, Desk(keeper, gate.peers)
        self._scenario = keeper.controller.scenario
        self._realtime = self._scenario.clock == "realtime"
        self.faults: dict[str, list[str]] = {}
        self._welcome: Message = {}
        self._names: list[str] = []
        self._last: Message | None = None
        self._patience = 0.0

    def run(self, wait: float) -> None:
        """Examine the first client. Raises `RunError` if none comes within `wait` seconds."""
        self._patience = wait
        stages: list[Callable[[], None]] = [self._plain, self._restart]
        if self._realtime:
            stages[1:1] = [self._late_reply, self._silence]
        try:
            for stage in stages:
                stage()
        except _Gone:
            if not self.faults:
                raise RunError(f"no client spoke within {wait:g} s.") from None

    def _plain(self) -> None:
        first, began = self._answer(), time.monotonic()
        try:
            for _ in range(STAGE):
                last = self._answer()
        except _Gone:
            self._note("states", "It stopped after only a few states.")
            raise
        if self._realtime:
            period = (time.monotonic() - began) / max(last["seq"] - first["seq"], 1)
            self._note("pace")
            if abs(period / self._scenario.period - 1) > 0.25:
                self._note("pace", f"`seq` rose once in {period:.3g} s, which is not the period.")

    def _late_reply(self) -> None:
        request, reply = self._next_state()
        limits = (self._scenario.actions[name].limits for name in self._names)
        pairs = zip(reply["action"], limits, strict=True)
        marked = [
            each + 1e-3 * (high - low) * (1 if each < (low + high) / 2 else -1)
            for each, (low, high) in pairs
        ]
        self._note("late reply")
        try:
            following = self._next_state()
        except _Gone:
            self._note("late reply", "It waited for a reply. Give up when the period ends.")
            raise
        self._gate.send(request, reply | {"action": marked})
        self._gate.send(*following)
        states = [
            following[0].read(),
            *(self._answer() for _ in range(STAGE + self._scenario.delay)),
        ]
        if all(each.get("applied") is None for each in states) and not request.read().get("end"):
            self._note("late reply", "It did not send `applied` after a period with no reply.")
        if any(each.get("applied") == marked for each in states):
            self._note("late reply", "It applied a late reply. Match each reply's `seq`.")

    def _silence(self) -> None:
        safe, period = self._welcome["safe"], self._scenario.period
        actions = [self._scenario.actions[name] for name in self._names]
        slowest = max(
            (b - a) / (e.rate_limit or float("inf")) for e in actions for a, b in [e.limits]
        )
        self._note("watchdog")
        for _ in range(SILENT + self._scenario.delay + round(slowest / period)):
            applied = self._next_state()[0].read().get("applied")
            if applied and all(s in ("hold", a) for s, a in zip(safe, applied, strict=True)):
                break
        else:
            self._note(
                "watchdog", f"After {SILENT} periods with no reply, `applied` was not {safe}."
            )
        for _ in range(STAGE):
            self._answer()

    def _restart(self) -> None:
        self._answer()
        self._desk.sessions.clear()
        self._note("restart", "It did not say hello after the error `hello_required`.")
        for _ in range(STAGE):
            if self._handle(self._receive(), refusable=True).get("type") == "welcome":
                self.faults["restart"] = []
                self._answer()
                return

    def _answer(self) -> Message:
        request, reply = self._next_state()
        self._gate.send(request, reply | {"a_later_field": [1]})
        return request.read()

    def _next_state(self) -> tuple[Request, Message]:
        """Return the next sound state, and the reply to it, which is not yet sent."""
        for _ in range(STAGE):
            if (reply := self._handle(request := self._receive()))["type"] == "action":
                self._check_counting(request.read())
                return request, reply
            if reply["type"] == "bye":
                break
        raise _Gone

    def _receive(self) -> Request:
        end = time.monotonic() + self._patience
        while time.monotonic() < end:
            if request := self._gate.receive():
                self._patience = 2 + 5 * self._scenario.period
                return request
        raise _Gone

    def _handle(self, request: Request, refusable: bool = False) -> Message:
        """Work out the reply, and send it unless it is an action."""
        try:
            reply = self._desk.reply(request)
        except Later as later:
            later.work()
            reply = self._desk.reply(request, later.finish)
        if reply["type"] == "welcome":
            self._welcome, self._names, self._last = reply, request.read()["actions"], None
            self._note("hello")
        elif reply["type"] == "error" and not (refusable and reply["code"] == "hello_required"):
            check = "counting" if reply["code"] == "stale" else "states"
            self._note(check if self._welcome else "hello", reply["message"])
        if reply["type"] != "action":
            self._gate.send(request, reply)
        return reply

    def _check_counting(self, state: Message) -> None:
        last, self._last = self._last, state
        self._note("states")
        if type(state.get("time")) not in (int, float):
            self._note("states", "A state needs a number for `time`.")
        if last:
            self._note("counting")
            if state["seq"] > last["seq"] + 1 and not self._realtime:
                self._note(
                    "counting", "`seq` jumped, which in lockstep loses what could be learned."
                )
            if state["episode"] < last["episode"] + bool(last.get("end")):
                self._note("counting", "`episode` must rise after an `end`, and never fall.")

    def _note(self, check: str, fault: str | None = None) -> None:
        faults = self.faults.setdefault(check, [])
        if fault and fault not in faults:
            faults.append(fault)
