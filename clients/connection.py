"""A plant's side of the protocol. It never waits: the blocking and asyncio clients do that."""

import logging
import math
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgpack
import zmq

from dhpctl.clients.messages import DEFAULT_ENDPOINT, PROTOCOL, Message, Refusal, decode
from dhpctl.clients.metronome import Metronome
from dhpctl.clients.sockets import RECONNECT, dealer, unanswered
from dhpctl.clients.watchdog import PATIENCE, Watchdog

#: A request that is not answered within this many seconds is sent again.
RETRY = 0.5
#: `control` gives up this share of a period before its end, to leave time for acting.
MARGIN = 0.05

_EVENTS, _READABLE, _NOW = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.DONTWAIT)


class Reply(NamedTuple):
    """The action for one state, and who chose it."""

    action: list[float]
    mode: str


class Connection:
    """One plant's connection to a service, which is greeted again whenever it restarts.

    `units` and `clock`, if given, must match the scenario's. `timeout` is in seconds. `keys` is a
    plant's file from `dhpctl keys`. `patience` is the periods for which `control` holds an action.
    """

    def __init__(
        self,
        plant: str,
        period: float,
        observations: Sequence[str],
        actions: Sequence[str],
        *,
        endpoint: str = DEFAULT_ENDPOINT,
        units: Mapping[str, str] | None = None,
        clock: str | None = None,
        timeout: float = 60.0,
        keys: str | os.PathLike[str] | None = None,
        patience: int = PATIENCE,
    ) -> None:
        #: What to apply when there is no controller: a number or "hold" for each action.
        self.safe: list[float | str] = []
        self._hello: Message = {"type": "hello", "protocol": PROTOCOL, "plant": plant}
        self._hello |= {"period": period, "units": dict(units or {}), "clock": clock}
        self._hello |= {"observations": list(observations), "actions": list(actions)}
        self._period, self._endpoint, self._timeout = period, endpoint, timeout
        self._seq, self._episode, self._welcomed = -1, 0, False
        self._targets: dict[str, float] = {}  # those that the service has accepted
        self._untold: dict[str, float] = {}  # those that it is not known to have
        self._reply = Reply([], "")
        self._pack = msgpack.Packer().pack
        #: Periods for which `control` had no reply in time, or which went by unused.
        self.misses = 0
        #: The latest refusal that `control` rode out.
        self.refusal: Refusal | None = None
        self._patience, self._metronome, self._delay = patience, Metronome(period), 0
        self._watchdog: Watchdog | None = None
        self._outputs: deque[list[float]] = deque()  # the oldest is what has just been applied
        self._socket = dealer(endpoint, keys)
        self._descriptor = int(self._socket.getsockopt(zmq.FD))

    def skip(self, periods: int = 1) -> None:
        """Count periods that passed with no state sent, as after an overrun."""
        self._seq += periods

    def close(self) -> None:
        """Say goodbye and close the socket."""
        if not self._socket.closed:
            self._socket.close(linger=100 * (self._welcomed and self._send({"type": "bye"})))

    def _state(
        self,
        observation: Iterable[float],
        target: Mapping[str, float] | None,
        applied: Iterable[float] | None,
        end: str | None,
    ) -> Message:
        self._seq += 1
        state: Message = {
            "type": "state",
            "episode": self._episode,
            "seq": self._seq,
            "time": self._seq * self._period,
            "observation": list(map(float, observation)),
        }
        if target:
            self._untold |= {name: float(value) for name, value in target.items()}
        if applied is not None:
            state["applied"] = list(map(float, applied))
        if end:
            state["end"] = end
            self._episode += 1
        return state

    def _new_period(self) -> int:
        """Count any periods that have gone by unused, and return the present one's number."""
        if passed := self._metronome.catch_up():
            self.skip(passed)
            self.misses += passed
            if self._watchdog:
                self._watchdog.silence += passed
                self._outputs.extend([self._watchdog.action] * min(passed, self._delay + 1))
        return self._metronome.count

    def _controlling(
        self, observation: Iterable[float], target: Mapping[str, float] | None, end: str | None
    ) -> Iterator[float]:
        """Get an action into `_reply` before the period ends, come what may."""
        if self._watchdog is None:
            yield from self._exchange(None, None)
        assert self._watchdog
        left = self._metronome.left() if self._metronome.count >= 0 else self._period
        state = self._state(observation, target, self._outputs[0], end)
        deadline, reply = time.perf_counter() + left, None
        try:
            yield from self._exchange(state, left - MARGIN * self._period)
            reply = self._reply if time.perf_counter() <= deadline else None
        except TimeoutError:
            pass
        except Refusal as refusal:
            if refusal.code != getattr(self.refusal, "code", None):
                logging.getLogger("dhpctl").warning("The service refused: %s", refusal)
            self.refusal = refusal
        self.misses += reply is None
        self._outputs.append(action := self._watchdog.advance(reply and reply.action))
        self._reply = Reply(action, reply.mode if reply else self._watchdog.mode)
        if end:
            self._watchdog.reset()
            self._outputs.extend([self._watchdog.action] * (self._delay + 1))

    def _take_welcome(self, welcome: Message) -> None:
        self.safe, self._welcomed = welcome["safe"], True
        self._untold = self._targets | self._untold
        limits = welcome.get("rate_limit")
        reach = limits and [self._period * (each or math.inf) for each in limits]
        before, self._delay = self._watchdog, welcome.get("delay", 0)
        self._watchdog = Watchdog(
            self.safe, welcome.get("idle") or welcome["safe"], reach, self._patience
        )
        if before:
            self._watchdog.action, self._watchdog.silence = before.action, before.silence
        outputs = self._outputs or [self._watchdog.action] * (self._delay + 1)
        self._outputs = deque(outputs, maxlen=self._delay + 1)

    def _exchange(self, state: Message | None, timeout: float | None) -> Iterator[float]:
        """Get the reply to `state` into `_reply`, or with no state just be welcomed.

        Yields the longest time to wait for the socket's descriptor. That only signals changes,
        so the socket itself is always asked first.
        """
        now = time.perf_counter()
        deadline, due = now + (self._timeout if timeout is None else timeout), now
        while state or not self._welcomed:
            if now >= due:
                request = state if state and self._welcomed else self._hello
                if request is state and self._untold:
                    request = {**request, "target": self._untold}
                due = now + (RETRY if self._send(request) else RECONNECT)
            while int(self._socket.getsockopt(_EVENTS)) & _READABLE:
                welcomed = self._welcomed
                if self._read(decode(self._socket.recv())):
                    return
                if self._welcomed != welcomed:
                    due = now
            if now >= deadline:
                raise unanswered(self._endpoint)
            yield max(min(deadline, due) - time.perf_counter(), 0)
            now = time.perf_counter()

    def _read(self, message: Message) -> bool:
        """Take in a reply, and return whether it answers the latest state. Drop late ones."""
        kind = message.get("type")
        if message.get("seq", self._seq) != self._seq:
            return False
        if kind == "action":
            self._reply = Reply(message["action"], message["mode"])
            if self._untold:
                self._targets, self._untold = self._targets | self._untold, {}
            return True
        if kind == "welcome":
            self._take_welcome(message)
        elif kind == "error" and message["code"] == "name_in_use" and self._watchdog:
            pass  # by this plant's own lost connection, until the service notices that it is gone
        elif kind == "error" and message["code"] == "hello_required":
            self._welcomed = False
        elif kind == "error":
            if message["code"] == "bad_target":
                self._untold = dict(self._targets)
            raise Refusal(message["code"], message["message"])
        return False

    def _send(self, message: Message) -> bool:
        try:
            self._socket.send(self._pack(message), _NOW)
        except zmq.Again:
            return False
        return True
