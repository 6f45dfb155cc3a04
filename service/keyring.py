"""A folder of CURVE keys: the service's own, the allow-list, and a file to give to each plant."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from dhpctl.clients.keys import read_keys
from dhpctl.errors import InputError

SERVICE, ALLOWED = "service.secret", "allowed.txt"


def make_keys(folder: Path, plants: list[str]) -> list[Path]:
    """Make the service's keys if it has none, and allow a new key for each of `plants`."""
    files = [folder / f"{name}.key" for name in dict.fromkeys(plants)]
    for name, file in zip(dict.fromkeys(plants), files, strict=True):
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise InputError(f"{name!r}: name a key with letters, digits, dots and dashes.")
        if file.exists():
            raise InputError(f"{file} exists, and keys are never replaced. Choose another name.")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (folder / SERVICE).exists():
            _add(folder / SERVICE, *zip(("public", "secret"), zmq.curve_keypair(), strict=True))
        service = dict(read_keys(folder / SERVICE, "public"))["public"]
        for file in files:
            public, secret = zmq.curve_keypair()
            _add(file, ("service", service), ("public", public), ("secret", secret))
            _add(folder / ALLOWED, (file.stem, public))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Choose another folder.") from None
    return files


def _add(path: Path, *pairs: tuple[str, bytes]) -> None:
    with open(path, "a+", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
        unfinished = file.tell() and not path.read_bytes().endswith(b"\n")
        file.write("\n" * bool(unfinished) + "".join(f"{w} {key.decode()}\n" for w, key in pairs))


def check_keys(folder: Path) -> dict[str, bytes]:
    """Return the service's own keys. Raises `InputError` if the folder cannot be served with."""
    own = dict(read_keys(folder / SERVICE, "public", "secret"))
    if (folder / SERVICE).stat().st_mode & 0o077:
        raise InputError(f"{folder / SERVICE} can be read by others. Run `chmod 600` on it.")
    if not read_keys(folder / ALLOWED):
        raise InputError(f"{folder / ALLOWED} lists no keys. Add one with `dhpctl keys`.")
    return own


class _AllowList:
    """Read for each new connection, so that keys can be added and withdrawn while serving."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def callback(self, _: str, key: bytes) -> bool:
        try:
            return any(key == allowed for _, allowed in read_keys(self._path))
        except InputError as error:
            logging.getLogger("dhpctl").warning("%s No new plant is let in.", error)
            return False


@contextmanager
def secured(socket: zmq.Socket[bytes], folder: Path) -> Iterator[None]:
    """Let only listed keys connect to `socket`, which is not yet bound."""
    own, quiet = check_keys(folder), logging.Logger("quiet", logging.CRITICAL)
    authenticator = ThreadAuthenticator(socket.context, log=quiet)
    authenticator.configure_curve_callback("dhpctl", _AllowList(folder / ALLOWED))
    authenticator.start()
    try:
        socket.curve_secretkey, socket.curve_publickey = own["secret"], own["public"]
        # With these, a connection fails if the authenticator is not there to judge it.
        socket.curve_server, socket.zap_domain, socket.zap_enforce_domain = 1, b"dhpctl", 1
        yield
    finally:
        authenticator.stop()
