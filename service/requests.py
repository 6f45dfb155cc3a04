"""Requests as they arrive, and which of those that wait are still worth answering."""

from collections import deque
from dataclasses import dataclass, field

import zmq

from dhpctl.clients.messages import Message, Refusal, decode, whole


@dataclass(slots=True)
class Request:
    """One message as it came. `flaw` is why it cannot be read, if that is already known."""

    identity: bytes
    delimited: bool  # it began with an empty frame, as REQ sends
    frame: zmq.Frame
    arrived: float  # by `perf_counter`
    flaw: Refusal | None = None
    message: Message | None = field(default=None, repr=False)

    def read(self) -> Message:
        """Return the message. Raises `Refusal` if there is none."""
        if self.message is None:
            if self.flaw:
                raise Refusal(self.flaw.code, str(self.flaw))
            self.message = decode(self.frame.bytes)
        return self.message


def supersede(waiting: deque[Request]) -> int:
    """Drop leading states that a later one overtakes, and return how many. Targets carry over."""
    dropped = 0
    while len(waiting) > 1:
        old = _state(waiting[0])
        new = old and _state(waiting[1])
        if not (old and new) or old.get("end") is not None or new["seq"] <= old["seq"]:
            break
        if old.get("target"):
            new["target"] = old["target"] | (new.get("target") or {})
        waiting.popleft()
        dropped += 1
    return dropped


def _state(request: Request) -> Message | None:
    try:
        message = request.read()
    except Refusal as refusal:
        request.flaw = Refusal(refusal.code, str(refusal))
        return None
    sound = whole(message.get("seq")) is not None and type(message.get("target") or {}) is dict
    return message if sound and message.get("type") == "state" else None
