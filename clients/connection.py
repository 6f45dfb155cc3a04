"""A plant's side of the protocol. It never waits: the blocking and asyncio clients do that."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgpack
import zmq

from dhpctl.clients.messages import DEFAULT_ENDPOINT, PROTOCOL, Message, Refusal, decode, unusable

#: A request that is not answered within this many seconds is sent again.
RETRY = 0.5
#: While there is no service, sending is tried this often.
RECONNECT = 0.005

_EVENTS, _READABLE, _NOW = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.DONTWAIT)


class Reply(NamedTuple):
    """The action for one state, and who chose it."""

    action: list[float]
    mode: str


class Connection:
    """One plant's connection to a service, which is greeted again whenever it restarts.

    `units` and `clock`, if given, must match the scenario's. `timeout` is in seconds.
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
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._socket.setsockopt(zmq.IMMEDIATE, 1)  # queue nothing for a service that is away
        self._socket.setsockopt(zmq.RECONNECT_IVL, round(1000 * RECONNECT))
        self._socket.setsockopt(zmq.IPV6, int("[" in endpoint))
        try:
            self._socket.connect(endpoint)
        except zmq.ZMQError as error:
            self._socket.close()
            raise unusable(endpoint, error) from None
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
                raise TimeoutError(f"no reply from {self._endpoint}. Is `dhpctl serve` running?")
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
            self.safe, self._welcomed = message["safe"], True
            self._untold = self._targets | self._untold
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
