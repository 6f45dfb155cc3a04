"""The options that make a ZeroMQ socket fit for control."""

import os

import zmq

from dhpctl.clients.keys import secure
from dhpctl.errors import InputError

#: While there is no service, connecting is tried this often, in seconds.
RECONNECT = 0.005
#: A tcp connection whose other machine has been silent for this many seconds is closed.
SILENCE = 3


def new_socket(kind: int) -> zmq.Socket[bytes]:
    """Return a socket that closes at once, and notices a cut network but not a paused peer."""
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    socket.linger, socket.tcp_maxrt = 0, 1000 * SILENCE
    socket.tcp_keepalive = socket.tcp_keepalive_idle = socket.tcp_keepalive_intvl = 1
    return socket


def dealer(endpoint: str, keys: str | os.PathLike[str] | None) -> zmq.Socket[bytes]:
    """Return a client's socket, which connects by itself and queues nothing until it has."""
    socket = new_socket(zmq.DEALER)
    socket.immediate, socket.ipv6 = 1, int("[" in endpoint)
    socket.reconnect_ivl, socket.connect_timeout = round(1000 * RECONNECT), 1000
    try:
        if keys is not None:
            secure(socket, keys)
        socket.connect(endpoint)
    except (zmq.ZMQError, InputError) as error:
        socket.close()
        raise unusable(endpoint, error) if isinstance(error, zmq.ZMQError) else error from None
    return socket


def unusable(endpoint: str, error: zmq.ZMQError) -> InputError:
    """Return the error for an endpoint that ZeroMQ refused."""
    return InputError(
        f"{endpoint}: {zmq.strerror(error.errno or 0)}. "
        "Give another endpoint, such as tcp://127.0.0.1:5556 or ipc://dhpctl.sock."
    )


def unanswered(endpoint: str) -> TimeoutError:
    """Return the error for a service that says nothing, as it does to a key that is not listed."""
    return TimeoutError(
        f"no reply from {endpoint}. Is `dhpctl serve` running, and if it has keys, is yours listed?"
    )
