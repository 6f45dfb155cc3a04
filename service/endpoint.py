"""Binding the service's socket where only this machine can reach it."""

import fcntl
import ipaddress
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import zmq

from dhpctl.clients.messages import unusable
from dhpctl.errors import InputError

#: ZeroMQ drops a connection that sends a longer frame.
MAX_FRAME = 1 << 20


def check_local(endpoint: str) -> None:
    """Refuse an endpoint that other machines could reach."""
    scheme, _, address = endpoint.partition("://")
    host = address.rpartition(":")[0].strip("[]")
    try:
        local = scheme == "ipc" or host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = False
    if not local or scheme not in ("tcp", "ipc"):
        raise InputError(
            f"{endpoint}: the service has no authentication, so it listens on this machine only. "
            "Use tcp://127.0.0.1:PORT or ipc://FILE."
        )


def router() -> zmq.Socket[bytes]:
    """Return the service's socket, not yet bound."""
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.ROUTER)
    socket.linger = 0
    socket.maxmsgsize = MAX_FRAME
    return socket


@contextmanager
def bound(socket: zmq.Socket[bytes], endpoint: str) -> Iterator[str]:
    """Bind `socket`, and yield the endpoint with any `*` port filled in."""
    check_local(endpoint)
    with ExitStack() as stack:
        if endpoint.startswith("ipc://"):
            stack.enter_context(_claimed(Path(endpoint.removeprefix("ipc://"))))
        socket.ipv6 = int("[" in endpoint)
        mask = os.umask(0o177)  # an ipc socket is for its owner only
        try:
            socket.bind(endpoint.replace("://localhost:", "://127.0.0.1:"))
        except zmq.ZMQError as error:
            raise unusable(endpoint, error) from None
        finally:
            os.umask(mask)
        anywhere = endpoint.endswith((":*", ":0"))
        yield socket.getsockopt_string(zmq.LAST_ENDPOINT) if anywhere else endpoint


@contextmanager
def _claimed(path: Path) -> Iterator[None]:
    """Hold an ipc path. ZeroMQ alone would replace whatever is there, even a live socket."""
    if path.exists() and not path.is_socket():
        raise InputError(f"{path} exists and is not a socket. Choose another path.")
    lock = path.with_name(f"{path.name}.lock")
    with ExitStack() as stack:
        try:
            fcntl.flock(stack.enter_context(lock.open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another service is using {path}. Choose another path.") from None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Choose another path.") from None
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            if not lock.stat().st_size:
                lock.unlink()
