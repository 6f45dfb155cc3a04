"""`dhpctl watch`: a live page of a running service."""

import os
from pathlib import Path
from threading import Thread

from dhpctl.cli import lifeline

#: How far this process yields to the service and the plant.
NICENESS = 10


def watch(connect: str, keys: Path | None, port: int) -> None:
    """Serve the page until a signal comes. The service may start later, stop, and start again."""
    lifeline.exit_on_signals(follow_parent=False)
    from dhpctl.live.monitor import Monitor
    from dhpctl.live.site import Site

    monitor = Monitor(connect, keys)
    site = Site(port, monitor)
    os.nice(NICENESS)
    for work in (site.serve_forever, monitor.read):
        Thread(target=work, daemon=True).start()
    print(site.url, flush=True)
    monitor.ask()
