"""Reports of real runs, as a browser shows them, and their figures against independent ones."""

import json
import shutil

import numpy as np
import pytest
import scipy.linalg

from benchmarks import recordings
from benchmarks.harness import serving
from benchmarks.plants import sized
from benchmarks.recordings import figures
from dhpctl import Controller, InputError, load_scenario, plot_run
from dhpctl.cli.report import report
from dhpctl.records import layout, writer
from dhpctl.records.layout import Event
from dhpctl.records.writer import Writer
from dhpctl.report.runs import read_runs
from tests.browser import opened
from tests.conftest import SCENARIO, Wire, command, write_plant
from tests.test_docs import blocks

TAG, FORMULA = "</script><b>", "=1+1"
RUN, REPORT = (line.split()[1:] for line in blocks("docs/reports.md", "sh")[0].splitlines())
PANELS = ["Signals", "Animation", "Cost", "Learning", "Model", "Actor and costate", "Stability"]

#: Returns what is wrong with the open charts: no marks, or a label beyond the edge.
FLAWS = """() => [...document.querySelectorAll(".js-plotly-plot")].flatMap((chart) => {
  const box = chart.getBoundingClientRect();
  const clipped = [...chart.querySelectorAll("svg text")].filter((text) => {
    const { left, right, top, bottom, width } = text.getBoundingClientRect();
    const beyond = [box.left - left, right - box.right, box.top - top, bottom - box.bottom];
    return width && Math.max(...beyond) > 1;
  });
  const drawn = chart.querySelector(".cartesianlayer :is(.js-line, .point, .hm image)");
  return [...clipped.map((text) => text.textContent), ...(drawn ? [] : ["empty"])];
})"""


def made(*folders, plant=None):
    report(folders, plant)
    return folders[0] / "report.html"


def drawn(page):
    page.wait_for_selector("body[data-drawn]", timeout=120_000)
    assert page.evaluate(FLAWS) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return page


def traces(path, panel, name, chart=0):
    return [each for each in figures(path, panel)[chart]["data"] if each.get("name") == name]


def record(folder, scenario, events=(), plants=("rig",), detail="{}", **columns):
    """Write a recording by hand. Each plant says hello, and what is not given is 0."""
    rows = np.zeros(len(columns.get("seq", ())), layout.row_type(scenario))
    rows["step"] = np.arange(len(rows))
    for name, values in columns.items():
        rows[name] = values
    events = [(0, plant, "hello") for plant in plants] + [(at, "rig", kind) for at, kind in events]
    folder.mkdir(exist_ok=True)
    files = Writer(folder / layout.FOLDER, scenario)
    files.write(rows.tobytes(), [Event(s, p, 0, kind, "", detail) for s, p, kind in events], plants)
    files.close()
    return folder


@pytest.fixture(scope="module")
def pole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    result = command(*RUN, "--set=learner.max_updates=400", cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder / "pole"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Two external plants of one service, with names that a page might take for its own."""
    folder = tmp_path_factory.mktemp("served")
    text = SCENARIO.replace("place", json.dumps(TAG)).replace("push", json.dumps(FORMULA))
    file = write_plant(folder, text.replace("unit: m", "unit: <i>m</i>"))
    with serving(file, "--set=learner.max_updates=50", "--out", folder / "run") as service:
        for name in (TAG, FORMULA):
            wire, state = Wire(service.endpoint), np.array([0.05, 0])
            wire.hello(plant=name, observations=[TAG, "speed"], actions=[FORMULA])
            for seq in range(60):
                [push] = wire.state(seq, state.tolist())["action"]
                state += [0.1 * state[1] + 0.005 * push, 0.1 * push]
    return folder / "run"


def test_a_run_shows_every_panel_offline(pole):
    result = command(*REPORT, cwd=pole.parent)
    assert (result.returncode, result.stdout) == (0, "")
    assert "pole/report.html" in result.stderr
    with opened((pole / "report.html").as_uri()) as page:
        assert drawn(page).locator("h2").all_inner_texts() == [*PANELS, "Timing"]
        labels = page.locator("#signals svg text").all_text_contents()
        assert {"position (m)", "target", "scripted fault", "new actor"} <= set(
            map(str.strip, labels)
        )
        summary = json.loads((pole / "summary.json").read_text())
        for each in (summary, summary["frozen"], summary["lqr"]):
            assert f"{each['cost']:.5g}" in page.inner_text("#cost table")

        page.locator("canvas").scroll_into_view_if_needed()
        page.wait_for_function("document.querySelector('.film input').value > 0")
        page.click(".film button")
        pictures = set()
        for time in ("5", "10.1"):
            page.fill(".film input", time)
            pictures.add(page.evaluate("document.querySelector('canvas').toDataURL()"))
        assert len(pictures) == 2

        page.evaluate("Plotly.relayout(document.querySelector('.timed'), {'xaxis.range': [9, 12]})")
        page.wait_for_function("document.querySelector('#model .chart').layout.xaxis.range[0] == 9")


def test_faults_and_estimates_are_where_the_scenario_put_them(pole):
    path = made(pole)
    assert traces(path, "signals", "scripted fault")[0]["x"] == [10, 17]
    assert 10 < traces(path, "signals", "new actor")[0]["x"][0] < 17
    _, length, _ = traces(path, "model", "pole")
    truth = traces(path, "model", "the simulated plant's")[0]
    assert truth["y"].tolist() == [0.5, 0.5, 1.25, 1.25]
    assert length["y"][[0, -1]] == pytest.approx([0.5, 1.25], rel=0.05)
    assert max(traces(path, "stability", "last")[0]["x"]) < 0
    assert max(traces(path, "stability", "frozen")[0]["x"]) > 0


def test_names_stay_text_and_plants_overlay(served):
    with opened(made(served).as_uri()) as page:
        labels = [each.strip() for each in drawn(page).locator("svg text").all_text_contents()]
        assert {f"{TAG} (<i>m</i>)", TAG, FORMULA} <= set(labels)
        assert f"Actor: {FORMULA} (N)" in labels
        assert TAG in page.inner_text("#runs")
        assert not page.locator("main b, main i").count()
        assert page.inner_text("#cost table").count("the model") == 6
        assert page.locator("#left-out dt").all_inner_texts() == ["Animation"]


def test_poles_costates_and_costs_match_the_riccati_solution(served):
    A, B, Q, R = np.array([[1, 0.1], [0, 1]]), np.array([[0.005], [0.1]]), np.diag([1, 0.1]), 0.1
    P = scipy.linalg.solve_discrete_are(A, B, Q, R)
    exact = np.log(np.linalg.eigvals(A - B @ B.T @ P @ A / (R + B.T @ P @ B))) / 0.1
    path = made(served, plant=FORMULA)
    for name in ("last", "frozen", "LQR"):
        [poles] = traces(path, "stability", name)
        found = np.sort_complex(poles["x"] + 1j * poles["y"])
        assert found == pytest.approx(np.sort_complex(exact), rel=1e-3)
    for row, chart in zip(P, figures(path, "actor")[1:], strict=True):
        costate = chart["data"][0]
        x, y = np.meshgrid(costate["x"], costate["y"])
        near = np.hypot(x, y) < 0.2
        assert costate["z"][near] == pytest.approx(2 * (row[0] * x + row[1] * y)[near], abs=0.05)
    assert traces(path, "cost", "LQR")[0]["y"] == pytest.approx([P[0, 0] * 0.05**2], rel=1e-3)


def test_a_rate_limit_and_a_delay_leave_the_poles_of_the_design(tmp_path, mass):
    settings = {"actions.push.rate_limit": 3, "delay": 2, "learner.method": "lqr"}
    scenario = mass(settings)
    controller = Controller(scenario)
    controller.save(record(tmp_path / "run", scenario, plants=()) / "controller.npz")
    local = controller.loop.pilot.local
    z = np.linalg.eigvals(local.linear.A + local.linear.B @ local.gain)
    [poles] = traces(made(tmp_path / "run"), "stability", "last")
    assert max(poles["x"]) == pytest.approx(np.log(abs(z).max()) / 0.1, rel=1e-3)


def test_every_spike_of_a_long_recording_is_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "ROLL", 5 << 20)
    scenario, steps = load_scenario("cartpole"), 250_003
    recordings.write(tmp_path, scenario, steps)
    assert len(layout.streams(tmp_path / layout.FOLDER, "steps")) > 5
    path = made(tmp_path)
    assert recordings.spikes_shown(path, scenario, steps) == (250, 250)
    assert all(len(each["x"]) < steps / 10 for each in figures(path, "signals")[0]["data"])


def test_time_goes_on_across_hellos_and_only_real_gaps_are_misses(tmp_path, mass):
    run = record(
        tmp_path / "run",
        mass({"plant.events": [{"time": 0.2, "state": {"place": 1}}]}),
        events=[(4, "hello"), (6, "lost"), (7, "swap")],
        seq=[50, 51, 54, 55, 0, 1, 5, 6],
        latency=[1e-4, 0.2, *[1e-4] * 6],
        mode=[1, 1, 0, 0, 0, 0, 0, 2],
        **{"observation.place": np.arange(8)},
    )
    [history] = (each.history for each in read_runs([run], None)[0])
    assert (history.late, history.skipped, history.lengths.tolist()) == (1, 2, [4, 4])
    assert history.modes["exploring"].ends == pytest.approx([0.2])
    assert history.latency(0.5) == pytest.approx(1e-4, rel=0.02)
    lines = {(each.name, each.yaxis): each for each in plot_run(run).data}
    assert lines["run", "y2"].x == pytest.approx([0, 0.1, 0.4, 0.5, 0.6, 0.7, 1.1, 1.2])
    assert lines["new actor", "y"].x == pytest.approx([1.2])
    assert ("scripted fault", "y") not in lines  # the simulator was not the plant


@pytest.mark.parametrize(
    ("hello", "marked"), [({"simulated": True}, True), ({"simulated": False}, False), ({}, True)]
)
def test_a_real_plant_with_its_scenarios_name_has_no_scripted_faults(tmp_path, mass, hello, marked):
    scenario = mass({"plant.events": [{"time": 0.2, "state": {"place": 1}}]})
    run = record(tmp_path / "run", scenario, (), [scenario.name], json.dumps(hello), seq=range(5))
    assert ("scripted fault" in [each.name for each in plot_run(run).data]) == marked


def test_many_signals_fold_and_other_scenarios_overlay(tmp_path, mass):
    wide = record(tmp_path / "a", sized.scenario(64, 4), seq=range(30))
    wild = {"observation.place": [1e308, -1e308, 0], "latency": 1e-5}
    other = record(tmp_path / "b", mass(), seq=range(3), **wild)
    with opened(made(wide, other).as_uri()) as page:
        drawn(page).locator("#signals summary").last.click()
        page.wait_for_selector("#signals details[open] .js-line", state="attached")
        assert "push (N)" in page.locator("#signals details[open]").text_content()
        assert "The run left no checkpoint." in page.inner_text("#left-out")


def test_a_crashed_run_is_shown_as_far_as_it_goes(pole, tmp_path):
    run = shutil.copytree(pole, tmp_path / "run")
    for name in ("summary.json", "controller.npz"):
        (run / name).write_bytes((run / name).read_bytes()[:100])
    (run / layout.FOLDER / "steps-000002.arrows").write_bytes(b"\xff\xff\xff\xff\x10")
    path = made(run)
    assert traces(path, "signals", "run")[0]["x"][-1] == pytest.approx(24.98)
    assert "is not a dhpctl checkpoint, or is damaged" in path.read_text()


def test_panels_with_nothing_to_show_say_why(tmp_path):
    scenario = load_scenario("tanks-learned")
    Controller(scenario).save(record(tmp_path, scenario, plants=()) / "controller.npz")
    text = made(tmp_path).read_text()
    assert 'class="chart' not in text.partition("<footer>")[0]
    assert "No step was recorded." in text and "No model had been learned yet." in text
    with pytest.raises(InputError, match="no steps to plot"):
        plot_run(tmp_path)


def test_bad_input_is_refused_and_another_page_is_kept(tmp_path, mass):
    run = record(tmp_path / "run", mass(), seq=range(3))
    with pytest.raises(InputError, match="holds no recording"):
        made(run, tmp_path)
    with pytest.raises(InputError, match=r"no plant 'rug'.*rig"):
        made(run, plant="rug")
    (run / "report.html").write_text("mine")
    with pytest.raises(InputError, match="is not a report"):
        made(run)
    assert (run / "report.html").read_text() == "mine"


def test_the_manuals_example_plots_a_run(pole, monkeypatch):
    monkeypatch.chdir(pole.parent)
    names = {}
    exec(blocks("docs/reports.md", "python")[0], names)
    assert names["figure"].layout.annotations[0].text.startswith("<b>position (m)")
