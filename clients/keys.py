"""Key files. Each line is a word and a 40-character CURVE key."""

import os
from pathlib import Path

import zmq
from zmq.utils.z85 import Z85CHARS

from dhpctl.errors import InputError

KEY_LENGTH = 40


def read_keys(path: Path, *wanted: str) -> list[tuple[str, bytes]]:
    """Return a file's (word, key) pairs. Raises `InputError` if it lacks a `wanted` word."""
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Make keys with `dhpctl keys`.") from None
    pairs = []
    for number, line in enumerate(map(str.strip, lines), start=1):
        if not line or line.startswith("#"):
            continue
        word, key = line[:-KEY_LENGTH], line[-KEY_LENGTH:].encode()
        if not word[-1:].isspace() or not set(key) <= set(Z85CHARS):
            raise InputError(f"{path}, line {number}: write a word, a space and a whole key.")
        pairs.append((word.strip(), key))
    if missing := [word for word in wanted if word not in dict(pairs)]:
        raise InputError(f"{path} has no `{missing[0]}` key. Give a file from `dhpctl keys`.")
    return pairs


def secure(socket: zmq.Socket[bytes], path: str | os.PathLike[str]) -> None:
    """Make a client's socket use the keys in a plant's file."""
    keys = dict(read_keys(Path(path), "service", "public", "secret"))
    socket.curve_serverkey = keys["service"]
    socket.curve_publickey, socket.curve_secretkey = keys["public"], keys["secret"]
