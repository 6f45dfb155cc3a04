"""Which connections are still open. A ROUTER does not say; its monitor does."""

import zmq
from zmq.utils.monitor import recv_monitor_message


class Peers:
    """Follows a socket's connections by their file descriptors. Create it before binding."""

    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        address = f"inproc://dhpctl-peers-{id(self)}"
        socket.monitor(address, zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
        self._socket, self._events = socket, socket.context.socket(zmq.PAIR)
        self._events.rcvhwm = 0  # a full queue would block ZeroMQ's I/O thread
        self._events.connect(address)
        self._open: dict[int, bytes | None] = {}

    def note(self, identity: bytes, descriptor: int) -> None:
        """Record that a message from `identity` came in through `descriptor`."""
        self.refresh()
        if descriptor in self._open:
            self._open[descriptor] = identity

    def refresh(self) -> set[bytes | None]:
        """Return the identities whose connections are open."""
        while self._events.poll(0):
            event = recv_monitor_message(self._events)
            if event["event"] == zmq.EVENT_ACCEPTED:
                self._open[int(event["value"])] = None
            else:
                self._open.pop(int(event["value"]), None)
        return set(self._open.values())

    def close(self) -> None:
        """Stop following."""
        self._socket.disable_monitor()
        self._events.close(linger=0)
