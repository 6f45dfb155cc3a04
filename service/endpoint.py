"""Binding the service's socket where only this machine, or only listed keys, can reach it."""

import ipaddress
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import zmq

from dhpctl.clients.sockets import unusable
from dhpctl.errors import InputError
from dhpctl.service.keyring import check_keys, secured
from dhpctl.service.locks import claimed


def check_allowed(endpoint: str, keys: Path | None) -> None:
    """Refuse an endpoint that anyone on other machines could reach."""
    scheme, _, address = endpoint.partition("://")
    host = address.rpartition(":")[0].strip("[]")
    if scheme not in ("tcp", "ipc") or (scheme == "ipc" and address[:1] in "@*"):
        raise InputError(f"{endpoint}: write tcp://ADDRESS:PORT, or ipc://FILE for a real file.")
    try:
        local = scheme == "ipc" or host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = False
    if keys:
        check_keys(keys)
    elif not local:
        raise InputError(
            f"{endpoint}: without keys the service listens on this machine only. Use "
            "tcp://127.0.0.1:PORT, or make CURVE keys with `dhpctl keys` and give `--keys DIR`."
        )


@contextmanager
def bound(socket: zmq.Socket[bytes], endpoint: str, keys: Path | None) -> Iterator[str]:
    """Bind `socket`, and yield the endpoint with any `*` port filled in."""
    check_allowed(endpoint, keys)
    with ExitStack() as stack:
        if keys:
            stack.enter_context(secured(socket, keys))
        if endpoint.startswith("ipc://"):
            # ZeroMQ alone would replace whatever is there, even a live socket.
            path = Path(endpoint.removeprefix("ipc://"))
            if path.exists() and not path.is_socket():
                raise InputError(f"{path} exists and is not a socket. Choose another path.")
            stack.enter_context(claimed(path, path.with_name(f"{path.name}.lock")))
            stack.callback(path.unlink, missing_ok=True)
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
