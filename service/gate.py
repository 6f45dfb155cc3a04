"""The service's socket, as whole requests in and whole replies out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import msgpack
import zmq

from dhpctl.adaptation.priority import Priority
from dhpctl.clients.messages import Message, Refusal
from dhpctl.clients.sockets import new_socket
from dhpctl.config.schema import Scenario
from dhpctl.service import endpoint
from dhpctl.service.peers import Peers
from dhpctl.service.requests import Request

#: ZeroMQ closes a connection that sends a longer frame, and queues this many from each.
MAX_FRAME, QUEUE = 1 << 20, 256
#: Seconds for which `receive` waits.
TICK = 0.1

_MORE, _EVENTS, _READABLE = int(zmq.SNDMORE), int(zmq.EVENTS), int(zmq.POLLIN)
_EMPTY = zmq.Frame(b"")


class Gate:
    """A bound ROUTER. `address` has any `*` port filled in."""

    def __init__(self, socket: zmq.Socket[bytes], scenario: Scenario) -> None:
        self.socket, self.peers, self.address = socket, Peers(socket), ""
        self._pack, self._receive, self._option = msgpack.Packer().pack, socket.recv, socket.get
        # The sugar around `send` only deals with socket types that this is not.
        self._send = super(zmq.Socket, socket).send
        self._replying = Priority.replying
        self._replying.acquire()
        names = [*scenario.measured, *scenario.actions]
        # Deeply nested msgpack is slow to refuse, so a frame's length is checked first.
        self._longest = 8192 + sum(64 + 2 * len(name.encode()) for name in names)

    def waiting(self) -> bool:
        """Return whether a request can be had at once."""
        return bool(self._option(_EVENTS) & _READABLE)  # type: ignore[operator]

    def pause(self) -> None:
        """Wait for a request for a millisecond at most."""
        self._replying.release()
        try:
            self.socket.poll(1)
        finally:
            self._replying.acquire()

    def receive(self) -> Request | None:
        """Return the next request, or None if none comes within a tick."""
        self._replying.release()
        try:
            identity = self._receive()
        except zmq.Again:
            return None
        finally:
            self._replying.acquire()
        arrived, frame = perf_counter(), self._receive(0, False)
        if not frame.more and len(frame) <= self._longest:
            return Request(identity, False, frame, arrived)
        if delimited := frame.more and not len(frame):
            frame = self._receive(0, False)
        if frame.more:
            while self._receive(0, False).more:
                pass
            flaw = Refusal("malformed", "A message must be one frame.")
        elif len(frame) > self._longest:
            flaw = Refusal("too_long", f"A frame may hold at most {self._longest} bytes.")
        else:
            return Request(identity, delimited, frame, arrived)
        return Request(identity, delimited, _EMPTY, arrived, flaw)

    def send(self, request: Request, reply: Message) -> None:
        """Answer a request. This never waits: a peer that does not read loses its replies."""
        self._send(request.identity, _MORE)
        if request.delimited:
            self._send(b"", _MORE)
        self._send(self._pack(reply))

    def close(self) -> None:
        """Stop watching the connections, and let background work go at full speed."""
        self.peers.close()
        self._replying.release()


@contextmanager
def opened(address: str, keys: Path | None, scenario: Scenario) -> Iterator[Gate]:
    """Listen at `address` until the block ends."""
    with new_socket(zmq.ROUTER) as socket:
        socket.maxmsgsize, socket.rcvhwm, socket.rcvtimeo = MAX_FRAME, QUEUE, round(1000 * TICK)
        socket.backlog = 1024
        gate = Gate(socket, scenario)
        try:
            with endpoint.bound(socket, address, keys) as gate.address:
                yield gate
        finally:
            gate.close()
