"""What each kind of request means, and who is connected."""

import logging
from collections.abc import Callable
from functools import partial

import zmq

from dhpctl.clients.messages import Message, Refusal, whole
from dhpctl.service.commands import Commands
from dhpctl.service.hello import check_hello
from dhpctl.service.keeper import Keeper
from dhpctl.service.peers import Peers
from dhpctl.service.recorder import Recorder
from dhpctl.service.requests import Request
from dhpctl.service.session import Later, Session

MAX_PLANTS = 1024


class Desk:
    """Serves each plant with its own copy of the keeper's controller."""

    def __init__(self, keeper: Keeper, peers: Peers, recorder: Recorder | None = None) -> None:
        self._controller, self._plants, self._peers = keeper.controller, keeper.plants, peers
        self.sessions: dict[bytes, Session] = {}
        self._commands, self._faults = Commands(keeper, self.sessions, recorder), set[type]()
        self._recorder = recorder

    def reply(self, request: Request, finish: Callable[[], Message] | None = None) -> Message:
        """Return the reply, or raise `Later`, whose `finish` is then to be given back."""
        message: Message = {}
        try:
            message = request.read()
            if finish:
                return finish()
            kind = message.get("type")
            if kind == "state":
                if session := self.sessions.get(request.identity):
                    return session.answer(message)
                raise Refusal("hello_required", "Send `hello` before any state.")
            return self._other(kind, request, message)
        except Refusal as refusal:
            error: Message = {"type": "error", "code": refusal.code, "message": str(refusal)}
        except Later:
            raise
        except Exception as fault:  # the other plants must not suffer for it
            if type(fault) not in self._faults:
                self._faults.add(type(fault))
                logging.getLogger("dhpctl").exception("A request could not be answered.")
            error = {"type": "error", "code": "internal", "message": type(fault).__name__}
        if session := self.sessions.get(request.identity):
            session.refused += 1
        seq = whole(message.get("seq"))
        return error if seq is None else {**error, "seq": seq}

    def forget_departed(self) -> None:
        """Free the names of plants whose connections have closed."""
        for identity in self.sessions.keys() - self._peers.refresh():
            del self.sessions[identity]

    def _other(self, kind: object, request: Request, message: Message) -> Message:
        if kind == "hello":
            self._peers.note(request.identity, int(request.frame.get(zmq.SRCFD)))
            name = check_hello(message, self._controller.scenario)
            welcome = partial(self._welcome, request.identity, name, message)
            if name in self._plants:
                return welcome()
            if len(self._plants) >= MAX_PLANTS:
                raise Refusal("too_many_plants", f"The service already knows {MAX_PLANTS} plants.")
            raise Later(lambda: self._plants.setdefault(name, self._controller.fork()), welcome)
        if kind == "bye":
            self.sessions.pop(request.identity, None)
            return {"type": "bye"}
        if kind == "tell":
            return self._commands.obey(message)
        raise Refusal("unknown_type", '`type` must be "hello", "state", "bye" or "tell".')

    def _welcome(self, identity: bytes, name: str, hello: Message) -> Message:
        self.forget_departed()
        if any(each.name == name and other != identity for other, each in self.sessions.items()):
            raise Refusal("name_in_use", f"A plant called {name!r} is already connected.")
        session = self.sessions[identity] = Session(name, hello, self._plants[name])
        if self._recorder:
            self._recorder.hello(session)
        return session.welcome()
