"""What both ends of the wire share: one msgpack map to a frame, and the errors."""

from typing import Any

import msgpack
import zmq

from dhpctl.errors import InputError

PROTOCOL = 1
DEFAULT_ENDPOINT = "tcp://127.0.0.1:5555"

Message = dict[str, Any]


class Refusal(Exception):
    """An `error` reply: `code` is for programs and the text is for people."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def decode(frame: bytes) -> Message:
    """Return the map in a frame, or raise a `malformed` refusal."""
    try:
        message = msgpack.unpackb(frame, strict_map_key=False)
    except (ValueError, TypeError, msgpack.UnpackException):
        message = None
    if not isinstance(message, dict):
        raise Refusal("malformed", "A frame must hold exactly one msgpack map.")
    return message


def unusable(endpoint: str, error: zmq.ZMQError) -> InputError:
    """Return the error for an endpoint that ZeroMQ refused."""
    return InputError(
        f"{endpoint}: {zmq.strerror(error.errno or 0)}. "
        "Give another endpoint, such as tcp://127.0.0.1:5556 or ipc://dhpctl.sock."
    )
