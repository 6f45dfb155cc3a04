"""What both ends of the wire share: one msgpack map to a frame, and the errors."""

from typing import Any

import msgpack

PROTOCOL = 1
DEFAULT_ENDPOINT = "tcp://127.0.0.1:5555"
#: The longest list in a message. Nested lists that claim to be longer are slow to refuse.
MAX_ENTRIES = 512

Message = dict[str, Any]


class Refusal(Exception):
    """An `error` reply: `code` is for programs and the text is for people."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def decode(frame: bytes) -> Message:
    """Return the map in a frame, or raise a `malformed` refusal."""
    try:
        message = msgpack.unpackb(
            frame, strict_map_key=False, max_array_len=MAX_ENTRIES, max_map_len=2 * MAX_ENTRIES
        )
    except (ValueError, TypeError, msgpack.UnpackException):
        message = None
    if not isinstance(message, dict):
        raise Refusal("malformed", "A frame must hold exactly one msgpack map.")
    return message


def whole(value: Any) -> int | None:
    """Return a whole number, which some languages send as a float, or None for anything else."""
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value if type(value) is int else None
