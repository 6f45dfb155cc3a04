"""The reply loop: every request from every plant gets one reply."""

import gc
import time
from collections.abc import Callable

import msgpack
import zmq

from dhpctl.clients.messages import Message, Refusal, decode
from dhpctl.control.controller import Controller
from dhpctl.service import endpoint
from dhpctl.service.peers import Peers
from dhpctl.service.session import Session, check_hello, whole

MAX_PLANTS = 1024
#: Seconds between looks at the connections and at the request to stop.
TICK = 0.1

_MORE = int(zmq.SNDMORE)


class Server:
    """Serves each plant with its own copy of `controller`, kept by name in `plants`."""

    def __init__(self, controller: Controller, plants: dict[str, Controller]) -> None:
        self.controller, self.plants = controller, plants
        self._sessions: dict[bytes, Session] = {}
        self._stopping = False
        scenario = controller.scenario
        names = [*scenario.observations, *scenario.actions]
        # Deeply nested msgpack is slow to refuse, so a frame's length is checked first.
        self._longest = 8192 + sum(64 + 2 * len(name.encode()) for name in names)

    def stop(self) -> None:
        """Make `serve` return soon. A signal handler or another thread may call this."""
        self._stopping = True

    def serve(self, address: str, ready: Callable[[str], None], tick: Callable[[], None]) -> None:
        """Bind, tell `ready` the endpoint, and answer until stopped, calling `tick` between."""
        with endpoint.router() as socket:
            socket.rcvtimeo = round(1000 * TICK)
            self._peers = Peers(socket)
            try:
                with endpoint.bound(socket, address) as address:
                    gc.freeze()  # a full collection with numba loaded pauses for 70 ms
                    ready(address)
                    while not self._stopping:
                        self._answer_until(socket, time.monotonic() + TICK)
                        self._forget_departed()
                        tick()
            finally:
                self._peers.close()

    def _answer_until(self, socket: zmq.Socket[bytes], end: float) -> None:
        pack, receive, send = msgpack.Packer().pack, socket.recv, socket.send
        while time.monotonic() < end:
            try:
                identity = receive()
            except zmq.Again:
                return
            frame = receive(copy=False)
            delimited = frame.more and not len(frame)  # as REQ sends
            if delimited:
                frame = receive(copy=False)
            reply = self._reply(identity, frame)
            while frame.more:
                frame = receive(copy=False)
            send(identity, _MORE)
            if delimited:
                send(b"", _MORE)
            send(pack(reply))

    def _reply(self, identity: bytes, frame: zmq.Frame) -> Message:
        message: Message = {}
        try:
            if frame.more:
                raise Refusal("malformed", "A message must be one frame.")
            if len(frame) > self._longest:
                raise Refusal("too_long", f"A frame may hold at most {self._longest} bytes.")
            message = decode(frame.bytes)
            kind = message.get("type")
            if kind == "state":
                if session := self._sessions.get(identity):
                    return session.answer(message)
                raise Refusal("hello_required", "Send `hello` before any state.")
            if kind == "hello":
                self._peers.note(identity, int(frame.get(zmq.SRCFD)))
                return self._welcome(identity, message)
            if kind == "bye":
                self._sessions.pop(identity, None)
                return {"type": "bye"}
            raise Refusal("unknown_type", '`type` must be "hello", "state" or "bye".')
        except Refusal as refusal:
            error: Message = {"type": "error", "code": refusal.code, "message": str(refusal)}
            seq = whole(message.get("seq"))
            return error if seq is None else {**error, "seq": seq}

    def _welcome(self, identity: bytes, hello: Message) -> Message:
        name = check_hello(hello, self.controller.scenario)
        self._forget_departed()
        if any(each.name == name and other != identity for other, each in self._sessions.items()):
            raise Refusal("name_in_use", f"A plant called {name!r} is already connected.")
        if name not in self.plants:
            if len(self.plants) >= MAX_PLANTS:
                raise Refusal("too_many_plants", f"The service already knows {MAX_PLANTS} plants.")
            self.plants[name] = self.controller.fork()
        session = self._sessions[identity] = Session(name, hello, self.plants[name])
        return session.welcome()

    def _forget_departed(self) -> None:
        for identity in self._sessions.keys() - self._peers.refresh():
            del self._sessions[identity]
