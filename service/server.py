"""The reply loop. When requests queue up, connections take turns, and none waits for another."""

import time
from collections import deque
from collections.abc import Callable

from dhpctl.adaptation.jobs import CHORES, Job
from dhpctl.adaptation.priority import ERRANDS, Priority, run_errands
from dhpctl.clients.messages import Message
from dhpctl.service.desk import Desk
from dhpctl.service.gate import TICK, Gate
from dhpctl.service.keeper import Keeper
from dhpctl.service.recorder import Recorder
from dhpctl.service.requests import Request, supersede
from dhpctl.service.session import Later

#: Requests are left in ZeroMQ's queues while this many wait here.
ROOM = 1024
#: A connection that waits for slow work loses any requests beyond this many.
PARKED_ROOM = 64
#: From this many requests a second, background work keeps to the gaps between replies.
CROWD = 1000


class Server:
    """Answers the plants at a gate. `serving` is the connection that it is answering."""

    def __init__(self, gate: Gate, keeper: Keeper, recorder: Recorder | None) -> None:
        self._gate, self._keeper, self.desk = gate, keeper, Desk(keeper, gate.peers, recorder)
        self._recorder = recorder
        self._realtime = keeper.controller.scenario.clock == "realtime"
        self._lines: dict[bytes, deque[Request]] = {}
        self._parked: dict[bytes, tuple[Job[object], Request, Callable[[], Message]]] = {}
        self._stopping, self.serving = False, b""

    def stop(self) -> None:
        """Make `serve` return soon. A signal handler or another thread may call this."""
        self._stopping = True

    def serve(self) -> None:
        """Answer until stopped."""
        gate, lines, parked, realtime = self._gate, self._lines, self._parked, self._realtime
        while not self._stopping:
            end = time.monotonic() + TICK
            while time.monotonic() < end:
                if lines or parked:
                    self._take_turns()
                elif (request := gate.receive()) is None:
                    break
                elif realtime and gate.waiting():
                    lines[request.identity] = deque([request])
                else:
                    self._answer(request)
            self.serving = b""
            self.desk.forget_departed()
            self._count_crowd()
            self._keeper.tick()
            if ERRANDS:
                run_errands()

    def _count_crowd(self) -> None:
        plants = len(self.desk.sessions) + len(self._parked)
        crowded = self._realtime and plants >= CROWD * self._keeper.controller.scenario.period
        Priority.pressed = Priority.brisk or crowded

    def _answer(self, request: Request, finish: Callable[[], Message] | None = None) -> None:
        self.serving = identity = request.identity
        try:
            self._gate.send(request, reply := self.desk.reply(request, finish))
        except Later as later:
            self._count_crowd()
            job = Job(later.work, self._realtime, CHORES)
            self._parked[identity] = job, request, later.finish
        else:
            if self._recorder and reply["type"] == "action":
                self._recorder.step(self.desk.sessions[identity], request.arrived)
        if ERRANDS:
            run_errands()

    def _take_turns(self) -> None:
        """Take in what has arrived, and answer one request of each connection."""
        gate, lines, parked = self._gate, self._lines, self._parked
        for identity, (job, request, finish) in list(parked.items()):
            if job.done:
                del parked[identity]
                self._answer(request, finish)
        if not self._realtime:
            return
        if lines.keys() <= parked.keys() and parked:
            gate.pause()
        free = (len(line) for identity, line in lines.items() if identity not in parked)
        for _ in range(max(ROOM - sum(free), 1)):
            if not (gate.waiting() and (arrived := gate.receive())):
                break
            line = lines.setdefault(arrived.identity, deque())
            if arrived.identity not in parked or len(line) < PARKED_ROOM:
                line.append(arrived)
        for identity in sorted(lines.keys() - parked.keys(), key=lambda each: len(lines[each])):
            line = lines[identity]
            if session := self.desk.sessions.get(identity):
                session.superseded += supersede(line)
            self._answer(line.popleft())
            if not line:
                del lines[identity]
