"""`dhpctl tell`: one command to a running service."""

import json
from pathlib import Path
from typing import Any

import msgpack
import zmq

from dhpctl.clients.sockets import dealer, unanswered
from dhpctl.errors import InputError, RunError

#: Seconds to wait for a connection, and then for the reply, which lockstep training can hold up.
CONNECTING, REPLYING = 3, 60


def tell(
    command: str,
    words: list[str],
    plant: str | None,
    endpoint: str,
    keys: Path | None,
    as_json: bool,
) -> None:
    """Send the command, and print the status that comes back."""
    if bool(words) != (command == "target"):
        raise InputError("`target` takes NAME=VALUE, and the other commands take nothing.")
    request = {"type": "tell", "command": command, "plant": plant, "target": _targets(words)}
    with dealer(endpoint, keys) as socket:
        socket.sndtimeo, socket.rcvtimeo = 1000 * CONNECTING, 1000 * REPLYING
        try:
            socket.send(msgpack.packb(request))
            reply = msgpack.unpackb(socket.recv())
        except zmq.Again:
            raise RunError(str(unanswered(endpoint))) from None
    if reply.pop("type") == "error":
        raise (RunError if reply["code"] == "not_saved" else InputError)(reply["message"])
    print(json.dumps(reply) if as_json else _described(reply))


def _targets(words: list[str]) -> dict[str, float]:
    try:
        return {name: float(value) for name, _, value in (w.rpartition("=") for w in words)}
    except ValueError:
        raise InputError("write each target as NAME=VALUE, with a decimal point.") from None


def _described(status: dict[str, Any]) -> str:
    lines = []
    for name, plant in status["plants"].items():
        learned = plant["adaptation"]
        state = plant["mode"] if plant["connected"] else "not connected"
        lines.append(f"{name!r}: {state}, {'learning' if plant['learning'] else 'frozen'}")
        for label, values in {
            "targets": plant["target"],
            "states": {key: plant[key] for key in ("answered", "superseded", "refused")},
            "adaptation": {key: each for key, each in learned.items() if type(each) is int},
            "estimates": learned.get("estimates"),
        }.items():
            if values:
                lines.append(f"  {label}: " + ", ".join(f"{k} {v:.8g}" for k, v in values.items()))
    age, fault = status["checkpoint"]["age"], status["checkpoint"]["fault"]
    saved = fault or ("Nothing is being saved." if age is None else f"Saved {age:.1f} s ago.")
    recording = status.get("recording")
    recorded = [recording["fault"] or f"Recording into {recording['folder']}"] if recording else []
    return "\n".join([*(lines or ["No plant has connected."]), *recorded, saved])
