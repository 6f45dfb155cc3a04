"""What is known of a service: its last status, its recording, and what is wrong with either."""

import time
from pathlib import Path
from threading import Lock
from typing import Any

import msgpack
import pyarrow as pa
import zmq

from dhpctl.clients.sockets import dealer, unanswered
from dhpctl.errors import InputError
from dhpctl.live.feed import Feed

#: Seconds between questions to the service, and to wait for its answer.
ASKING, PATIENCE = 1.0, 2.0
#: Seconds between readings of the recording.
READING = 0.25
#: Seconds for which steps may be answered and not be seen in the recording.
STALLED = 5.0

PLANT_KEYS = ("connected", "mode", "learning", "answered", "superseded", "refused")


class Monitor:
    """`ask` and `read` each need a thread. `view` may be called from any, and asks nothing."""

    def __init__(self, endpoint: str, keys: Path | None) -> None:
        self._endpoint, self._keys, self._socket = endpoint, keys, dealer(endpoint, keys)
        self._lock = Lock()
        self._status: dict[str, Any] = {"plants": {}}
        self._rates: dict[str, float] = {}
        self._heard = self._busy = 0.0
        self._state, self._return = "waiting", ""
        self._feed: Feed | None = None
        self._unreadable = ""

    def ask(self) -> None:
        """Ask the service for its status, for ever."""
        while True:
            self._socket.sndtimeo = self._socket.rcvtimeo = round(1000 * PATIENCE)
            try:
                self._socket.send(msgpack.packb({"type": "tell", "command": "status"}))
                status = msgpack.unpackb(self._socket.recv())
            except zmq.Again:
                self._state = "not answering" if self._heard else "absent"
                self._socket.close()  # so that a late reply is not taken for the next
                self._socket = dealer(self._endpoint, self._keys)
                continue
            if status["type"] == "status":
                with self._lock:
                    self._hear(status)
            time.sleep(ASKING)

    def read(self) -> None:
        """Follow the recording that the status names, for ever."""
        while True:
            with self._lock:
                self._follow(_folder(self._status))
            time.sleep(READING)

    def view(self, plant: str | None, width: int | None) -> dict[str, Any]:
        """Return all that the page shows, of `plant` or else of the first that is connected."""
        with self._lock:
            plants, feed = self._status["plants"], self._feed
            if plant not in plants:
                plant = min(plants, key=lambda name: not plants[name]["connected"], default=None)
            health = plant and {key: plants[plant][key] for key in PLANT_KEYS}
            return {
                "endpoint": self._endpoint,
                "name": feed and feed.name,
                "state": self._state,
                "faults": self._faults(),
                "notes": self._notes(),
                "checkpoint": self._status.get("checkpoint"),
                "recording": self._status.get("recording"),
                "plants": list(plants),
                "plant": plant,
                "health": health and health | {"rate": self._rates.get(plant or "")},
                "plots": feed.view(plant, width) if feed and plant else None,
            }

    def _hear(self, status: dict[str, Any]) -> None:
        now, before, hour = time.monotonic(), self._status["plants"], time.strftime("%H:%M:%S")
        if self._heard and _folder(status) != _folder(self._status):
            self._return, before = f"The service was restarted, and first answered at {hour}.", {}
        elif self._state == "not answering" and not _folder(status):
            self._return = f"The service was paused or restarted, and answered again at {hour}."
        self._rates = {
            name: max(each["answered"] - before[name]["answered"], 0) / (now - self._heard)
            for name, each in status["plants"].items()
            if name in before
        }
        self._busy = (self._busy or now) if any(self._rates.values()) else 0.0
        self._status, self._heard, self._state = status, now, "running"

    def _follow(self, folder: str | None) -> None:
        if self._feed and self._feed.run != folder:
            self._feed.close()
            self._feed = None
        self._unreadable = ""
        if folder is None:
            return
        try:
            if not self._feed and not Path(folder).is_dir():
                self._unreadable = (
                    f"There are no plots, because the recording, {folder}, is not on this machine. "
                    "Run `dhpctl watch` where the service runs."
                )
                return
            self._feed = self._feed or Feed(folder)
            self._feed.advance()
        except (InputError, OSError, pa.ArrowException) as error:
            self._unreadable = f"The plots cannot follow the recording: {error}"

    def _faults(self) -> list[str]:
        faults = [(self._status.get(key) or {}).get("fault") for key in ("checkpoint", "recording")]
        now, feed = time.monotonic(), self._feed
        if self._state == "absent":
            faults.append(f"There is {unanswered(self._endpoint)}")
        elif self._state == "not answering":
            faults.append(
                f"The service has not answered for {now - self._heard:.0f} s. It has gone, or is "
                "paused or training. What is shown is the last that was known."
            )
        elif feed and self._busy and self._heard - max(feed.grown, self._busy) > STALLED:
            faults.append(f"The plots are out of date: the recording in {feed.run} is not growing.")
        return list(filter(None, faults))

    def _notes(self) -> list[str]:
        notes = [self._return, self._unreadable]
        if self._heard and not self._status["plants"]:
            notes.append("No plant has connected yet.")
        if self._heard and not _folder(self._status):
            notes.append(
                "There are no plots, because the service is not recording. Start it without "
                "`--no-record`, and with an `--out` folder that it can write."
            )
        return list(filter(None, notes))


def _folder(status: dict[str, Any]) -> str | None:
    return (status.get("recording") or {}).get("folder")
