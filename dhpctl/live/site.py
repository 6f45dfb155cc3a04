"""The live page's web server: read-only, on loopback, with a thread for each request."""

import json
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from urllib.parse import parse_qsl

from dhpctl.errors import InputError
from dhpctl.live.monitor import Monitor

HOST = "127.0.0.1"
FILES = {
    "/": ("dhpctl.live", "page.html", "text/html"),
    "/page.css": ("dhpctl.live", "page.css", "text/css"),
    "/page.js": ("dhpctl.live", "page.js", "text/javascript"),
    "/plots.js": ("dhpctl.live", "plots.js", "text/javascript"),
    "/plotly.js": ("plotly", "package_data/plotly.min.js", "text/javascript"),
}
POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:"


class Site(ThreadingHTTPServer):
    """Serves the page, and at /view what it shows. `url` is its address."""

    request_queue_size = 64

    def __init__(self, port: int, monitor: Monitor) -> None:
        try:
            super().__init__((HOST, port), _Visit)
        except OSError as error:
            raise InputError(f"--port {port}: {error.strerror}. Choose another, or none.") from None
        self.monitor, self.url = monitor, f"http://{HOST}:{self.server_port}/"
        ending = "" if port == 80 else f":{self.server_port}"
        self.hosts = (HOST + ending, "localhost" + ending)


class _Visit(BaseHTTPRequestHandler):
    server: Site
    timeout = 20  # a viewer that neither asks nor reads is dropped

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        # Another site can point its own name at loopback, and would then be able to read.
        if self.headers["Host"] not in self.server.hosts:
            self.send_error(HTTPStatus.FORBIDDEN, explain=f"Open {self.server.url}")
        elif path == "/view":
            asked = dict(parse_qsl(query))
            width = asked.get("width", "")[:9]
            view = self.server.monitor.view(
                asked.get("plant"), int(width) if width.isdecimal() else None
            )
            self._send(json.dumps(view).encode(), "application/json")
        elif path in FILES:
            package, name, kind = FILES[path]
            self._send(files(package).joinpath(name).read_bytes(), kind)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send(self, body: bytes, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Keep requests off the terminal."""
