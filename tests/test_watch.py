"""The live page, in a browser, against a real service and plant."""

import json
import os
import signal
import socket
import subprocess
import time
from base64 import b64decode
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from threading import Thread
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

import msgpack
import numpy as np
import pytest
import zmq
from playwright.sync_api import expect

from benchmarks.harness import DHPCTL, serving, tell
from dhpctl.live import feed
from dhpctl.live.history import STRETCHES
from dhpctl.records import layout
from dhpctl.records.follower import Follower
from dhpctl.records.writer import Writer, compact
from tests.browser import opened
from tests.conftest import Wire, command, write_plant

TAG, FORMULA = "</script><b>", "=1+1"
SCENARIO = """\
period: 0.1
duration: 30
clock: lockstep
observations:
  "</script><b>": {range: [-1, 1], weight: 1, limits: [-1.1, 1.1], unit: <i>m</i>}
  "=1+1": {range: [-1, 1], weight: 0.1}
actions:
  push: {limits: [-1, 2], weight: 0.1, unit: N}
model: {source: "plant.py:dynamics", parameters: {mass: 1}, estimate: [mass]}
learner: {method: lqr}
plant: {start: {"</script><b>": 0.8}}
"""
expect.set_options(timeout=30_000)


@contextmanager
def watching(endpoint, *options):
    """Yield the page's address. Ctrl-C must then end the command quietly."""
    arguments, pipe = [*DHPCTL, "watch", "--connect", endpoint, *options], subprocess.PIPE
    with subprocess.Popen(arguments, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.communicate(), process.returncode) == (("", ""), 0)


def view(url, until, **asked):
    for _ in range(300):
        with urlopen(f"{url}view?{urlencode(asked)}", timeout=10) as reply:
            if until(seen := json.load(reply)):
                return seen
        time.sleep(0.1)
    pytest.fail(f"the view stayed {seen}")


def numbers(text):
    return np.frombuffer(b64decode(text))


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    return write_plant(tmp_path_factory.mktemp("watched"), SCENARIO)


@pytest.fixture(scope="module")
def watched(scenario):
    with serving(scenario) as service, watching(service.endpoint) as url:
        yield service.endpoint, url


def greeted(endpoint, name):
    wire = Wire(endpoint)
    assert wire.hello(plant=name, observations=[TAG, FORMULA])["type"] == "welcome"
    return wire


def test_the_page_follows_two_plants_and_keeps_their_words_as_text(scenario, watched):
    endpoint, url = watched
    assert command("plant", scenario, "--connect", endpoint, "--name", TAG).returncode == 0
    wire = greeted(endpoint, FORMULA)
    wire.state(0, [0.25, 0])
    with opened(url) as page:
        titles, health = page.locator("figcaption b"), page.locator("#health")
        last = ["Action: push (N)", "Estimate: mass", "Model error (half-ranges)", "Latency (µs)"]
        expect(titles).to_have_text([f"{TAG} (<i>m</i>)", FORMULA, *last])
        expect(page.locator("#plant option")).to_have_text([TAG, FORMULA])

        def traces():
            data = "plot => plot.data.map(each => [each.name, Array.from(each.y)])"
            return dict(page.locator(".plot").first.evaluate(data))

        page.select_option("#plant", TAG)
        expect(health).to_contain_text("not connected")
        drawn = traces()
        assert (drawn["signal"][0], drawn["target"][0], drawn["limit"][0]) == (0.8, 0, 1.1)
        assert abs(drawn["signal"][-1]) < 1e-3
        page.select_option("#plant", FORMULA)
        expect(page.locator("figcaption span").first).to_have_text("0.25")
        tell(endpoint, "freeze", plant=FORMULA)
        wire.state(1, [0.5, 0], target={TAG: 0.125})
        assert wire.state(1)["code"] == "stale"
        expect(page.locator("figcaption span").first).to_have_text("0.5")
        expect(page.locator("#events")).to_contain_text("An operator froze learning.")
        expect(health).to_contain_text("Refused1")
        expect(health).to_contain_text("frozen")
        assert traces()["target"][-1] == 0.125
        assert page.locator("i, b b, option b").count() == 0


def test_a_viewer_that_never_reads_holds_up_nobody(watched):
    endpoint, url = watched
    address = urlsplit(url)
    with ExitStack() as stack:
        for path in ["", *["/plotly.js", "/view"] * 5]:
            stuck = stack.enter_context(socket.socket())
            stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
            stuck.connect((address.hostname, address.port))
            if path:
                stuck.sendall(f"GET {path} HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
        wire = greeted(endpoint, "busy")
        assert all(wire.state(seq)["type"] == "action" for seq in range(2000))
        seen = view(url, lambda each: each["plant"] == "busy" and each["plots"], plant="busy")
        assert seen["health"]["connected"]
        view(url, lambda each: numbers(each["plots"]["seconds"])[-1] > 199.8, plant="busy")


@pytest.mark.parametrize(
    ("method", "path", "host", "status"),
    [
        ("GET", "/", "localhost:{}", 200),
        ("GET", "/view?width=x&plant=%FF", "127.0.0.1:{}", 200),
        ("GET", "/view", "rebound.example:{}", 403),
        ("GET", "/view", "127.0.0.1:1", 403),
        ("GET", "/../site.py", "127.0.0.1:{}", 404),
        ("POST", "/view", "127.0.0.1:{}", 501),
    ],
)
def test_only_its_own_pages_are_served_and_only_under_its_own_name(
    watched, method, path, host, status
):
    address = urlsplit(watched[1])
    assert address.hostname == "127.0.0.1"
    connection = HTTPConnection(address.netloc)
    connection.request(method, path, headers={"Host": host.format(address.port)})
    assert connection.getresponse().status == status
    connection.close()


def test_a_port_in_use_is_refused(watched):
    result = command("watch", "--connect", watched[0], "--port", urlsplit(watched[1]).port)
    assert (result.returncode, "already in use" in result.stderr) == (2, True)


def test_the_page_says_when_the_service_is_absent_gone_or_restarted(scenario, tmp_path):
    endpoint = f"ipc://{tmp_path}/socket"
    with watching(endpoint) as url, opened(url) as page:
        messages = page.locator("#messages")
        expect(messages).to_contain_text("Is `dhpctl serve` running")
        with serving(scenario, "--out", tmp_path / "run", bind=endpoint):
            expect(messages).to_have_text("No plant has connected yet.")
            greeted(endpoint, "rig").state(0)
            expect(page.locator(".plot").first).to_be_visible()
        expect(messages).to_contain_text("has not answered")
        expect(page.locator("#events")).to_contain_text("The service stopped.")
        with serving(scenario, "--no-record", bind=endpoint):
            greeted(endpoint, "rig").state(0)
            expect(messages).to_contain_text("was restarted")
            expect(messages).to_contain_text("--no-record")
            expect(page.locator("#health")).to_contain_text("Modeactor")
            expect(page.locator("main")).to_be_hidden()


def test_faults_are_shown_and_a_recording_on_another_machine_is_explained(tmp_path):
    status = {
        "type": "status",
        "plants": {},
        "checkpoint": {"age": 3.0, "fault": "not saved"},
        "recording": {"folder": str(tmp_path / "elsewhere"), "fault": "not recorded"},
    }
    with zmq.Context.instance().socket(zmq.ROUTER) as router:
        router.rcvtimeo = 30_000
        port = router.bind_to_random_port("tcp://127.0.0.1")
        answer = Thread(
            target=lambda: router.send_multipart(
                [router.recv_multipart()[0], msgpack.packb(status)]
            )
        )
        answer.start()
        with watching(f"tcp://127.0.0.1:{port}") as url:
            seen = view(url, lambda each: "not on this machine" in " ".join(each["notes"]))
        answer.join()
    assert seen["faults"][:2] == ["not saved", "not recorded"]


def steps(scenario, first, count):
    rows = np.zeros(count, layout.row_type(scenario))
    rows["step"] = rows["seq"] = range(first, first + count)
    rows["time"], rows["clock"] = np.nan, rows["step"] / 15_000
    return rows


def test_every_step_is_followed_once_through_half_writes_and_compaction(mass, tmp_path):
    scenario = mass()
    writer = Writer(tmp_path / "whole", scenario)
    for index in range(6):
        rows = steps(scenario, 10 * index, 10)
        rows["plant"] = index
        writer.write(rows.tobytes(), [], list("abcdef")[: index + 1])
        if index % 3 == 2:
            writer.close()
    follower, seen = Follower(tmp_path, "steps", backlog=2), []
    for whole in layout.streams(writer.folder, "steps"):
        data = whole.read_bytes()
        with (tmp_path / whole.name).open("wb", buffering=0) as file:
            for start in range(0, len(data), 3):
                file.write(data[start : start + 3])
                if start < len(data) - 500:  # the last batch is read only after the compaction
                    seen += follower.news()
        compact(tmp_path / whole.name)
    seen += follower.news()
    follower.close()
    found = [(row["step"], row["plant"]) for table in seen for row in table.to_pylist()]
    assert found == [(step, "abcdef"[step // 10]) for step in range(60)]


def test_one_spike_stays_visible_among_many_steps_and_a_new_numbering(mass, tmp_path):
    scenario = mass()
    writer = Writer(tmp_path / layout.FOLDER, scenario)
    following = feed.Feed(os.fspath(tmp_path))
    for index in range(80):
        rows = steps(scenario, 3750 * index, 3750)
        rows["seq"] %= 100_000
        rows["observation.place"][1234:1236] = (7, -5) if index == 3 else (0, 0)
        writer.write(rows.tobytes(), [], ["rig"])
        following.advance()
    for width, extremes in ((None, (7, -5)), (10_000, (7, -5)), (1, (0, 0))):
        plots = following.view("rig", width)
        seconds, place = numbers(plots["seconds"]), numbers(plots["series"]["observation.place"])
        assert (place.max(), place.min()) == extremes
        assert len(place) <= 2 * STRETCHES
        assert np.all(np.diff(seconds) >= 0)
        assert seconds[-1] == pytest.approx(29_999.9)
    following.close()


def test_a_plant_beyond_those_that_are_kept_is_followed_once_chosen(mass, tmp_path):
    scenario, names = mass(), [f"rig {index}" for index in range(feed.PLANTS + 1)]
    writer = Writer(tmp_path / layout.FOLDER, scenario)
    following, rows = feed.Feed(os.fspath(tmp_path)), steps(scenario, 0, len(names))
    rows["plant"] = range(len(names))
    for followed in (False, True):
        writer.write(rows.tobytes(), [], names)
        following.advance()
        assert bool(following.view(names[-1], None)) == followed
    following.close()
