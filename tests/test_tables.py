"""Recordings as DataFrames, CSV, Parquet and MAT-files."""

import csv
import re
import resource

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from scipy.io import loadmat

from dhpctl.config.loader import validate
from dhpctl.config.origin import Origin
from dhpctl.errors import InputError
from dhpctl.records import layout, matlab
from dhpctl.records.layout import Event
from dhpctl.records.reader import Recording
from dhpctl.records.tables import Tables, load_run
from dhpctl.records.writer import Writer, compact
from tests.conftest import called, command

NAMES = ["angle", "=1+1", "</script><b>", "a b", "a_b", 'θ🙂,"\n', "x" * 70, "x" * 71]
PLANTS = ["=1+1", "</script><b>"]
SCENARIO = {
    "period": 0.1,
    "observations": {name: {"range": [-1, 1], "weight": 1, "unit": "=m"} for name in NAMES},
    "actions": {"push": {"limits": [-1, 1], "unit": "µN"}},
    "model": {"source": "plant.py:dynamics", "parameters": {"angle": 1}, "estimate": ["angle"]},
}
EVENTS = [
    Event(0, PLANTS[0], 0.0, "hello", "@first", "{}"),
    Event(100, PLANTS[1], 1.0, "hello", "second", "{}"),
    Event(100, PLANTS[1], 1.0, "freeze", "frozen", "{}"),
    Event(300, PLANTS[0], 3.0, "target", "too late", "{}"),
]


def start(folder):
    scenario = validate(SCENARIO, Origin())
    return Writer(folder / layout.FOLDER, scenario), layout.row_type(scenario)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Three files, one of them compacted. The second plant comes in the second."""
    folder = tmp_path_factory.mktemp("run")
    writer, kind = start(folder)
    rows, random = np.zeros(300, kind), np.random.default_rng(0)
    for name in kind.names:
        if kind[name].kind == "f":
            rows[name] = random.normal(size=300) * 10.0 ** random.integers(-300, 300, 300)
    rows["step"], rows["time"], rows["seq"] = range(300), np.arange(300) / 10, 2**62 + 1
    rows["applied.push"][::3], rows["plant"][101::2] = np.nan, 1
    rows["mode"][7], rows["end"][9] = 2, 1
    for index, events in enumerate((EVENTS[:1], EVENTS[1:3], EVENTS[3:])):
        writer.write(rows[100 * index :][:100].tobytes(), events, PLANTS[: index + 1])
        writer.close()
    compact(layout.stream(writer.folder, "steps", 1))
    return folder, rows


def export(folder, to, out, *more):
    return called("export", folder, "--to", to, "--out", out, *more)


def assert_same_numbers(table, rows):
    for name in set(rows.dtype.names) - set(layout.WORDED):
        np.testing.assert_array_equal(table[name], rows[name], name)


def test_a_run_loads_with_its_units_and_events_and_plots_in_a_line(recorded):
    folder, rows = recorded
    frame = load_run(str(folder))
    assert_same_numbers(frame, rows)
    assert (frame["plant"][101], frame["mode"][7], frame["end"][9]) == (
        PLANTS[1],
        "fallback",
        "failed",
    )
    assert frame["event"].dropna().to_dict() == {
        0: "hello: @first",
        101: "hello: second\nfreeze: frozen",
        298: "target: too late",
    }
    assert frame.attrs["units"]["applied.push"] == "µN"
    assert "estimate.angle" not in frame.attrs["units"]
    [line] = frame.plot(x="time", y="observation.angle").lines
    np.testing.assert_array_equal(line.get_ydata(), rows["observation.angle"])


def test_one_plant_loads_alone(recorded):
    folder, rows = recorded
    frame = load_run(folder, PLANTS[1])
    assert_same_numbers(frame, rows[101::2])
    assert list(frame["event"].dropna().index) == [0]
    with pytest.raises(InputError, match="has no plant 'other'"):
        load_run(folder, "other")


def test_csv_keeps_every_digit_and_no_cell_is_a_formula(recorded, tmp_path):
    folder, rows = recorded
    assert "300 steps" in export(folder, "csv", tmp_path).stdout
    steps = pd.read_csv(tmp_path / "steps.csv")
    assert_same_numbers(steps, rows)
    assert list(steps["plant"][100:102]) == ["'=1+1", "</script><b>"]
    assert pd.read_csv(tmp_path / "events.csv")["text"][0] == "'@first"
    assert pd.read_csv(tmp_path / "units.csv", index_col=0)["unit"]["target.=1+1"] == "'=m"
    for path in tmp_path.iterdir():
        with path.open(newline="") as file:
            assert not [cell for row in csv.reader(file) for cell in row if re.match("[=+@]", cell)]


def test_parquet_keeps_one_plants_numbers_words_and_units(recorded, tmp_path):
    folder, rows = recorded
    export(folder, "parquet", tmp_path, "--plant", PLANTS[0])
    steps = pd.read_parquet(tmp_path / "steps.parquet")
    assert_same_numbers(steps, rows[rows["plant"] == 0])
    assert set(steps["plant"]) == {PLANTS[0]}
    assert list(pd.read_parquet(tmp_path / "events.parquet")["kind"]) == ["hello", "target"]
    schema = pyarrow.parquet.read_schema(tmp_path / "steps.parquet")
    assert schema.field("action.push").metadata[b"unit"].decode() == "µN"


def test_a_mat_file_has_valid_distinct_names_and_keeps_the_originals(recorded, tmp_path):
    folder, rows = recorded
    export(folder, "mat", tmp_path)
    saved = loadmat(tmp_path / "run.mat", simplify_cells=True)
    names = dict(zip(saved["column"]["name"], saved["column"]["variable"], strict=True))
    assert len(set(names.values()) - {"end"}) == len(rows.dtype.names)
    assert all(re.fullmatch(r"[a-z]\w{,62}", each, re.ASCII) for each in names.values())
    assert names["observation.a_b"] == "observation_a_b"
    assert_same_numbers({name: saved[variable] for name, variable in names.items()}, rows)
    assert list(saved["plant_names"][saved["plant"] - 1]) == [PLANTS[i] for i in rows["plant"]]
    assert saved["ending_names"][saved["ending"][9] - 1] == "failed"
    assert saved["column"]["unit"][list(names).index("action.push")] == "µN"
    assert list(saved["event"]["text"]) == [each.text for each in EVENTS]


def test_too_many_steps_for_a_mat_file_are_refused_from_the_first_and_last(tmp_path):
    writer, kind = start(tmp_path)
    rows = np.zeros(2, kind)
    rows["step"][1] = 2**28
    writer.write(rows.tobytes(), EVENTS[:1], PLANTS)
    result = export(tmp_path, "mat", tmp_path / "out")
    assert (result.returncode, "--to parquet" in result.stderr) == (2, True)
    assert not list((tmp_path / "out").iterdir())


def test_the_mat_limit_counts_only_the_chosen_plant(recorded, tmp_path, monkeypatch):
    monkeypatch.setattr(matlab, "MOST_STEPS", 150)
    first, second = (Tables(Recording(recorded[0]), each) for each in PLANTS)
    assert matlab.write_mat(second, tmp_path / "run.mat") == 100
    with pytest.raises(InputError, match="more than the 150 steps"):
        matlab.write_mat(first, tmp_path / "run.mat")


@pytest.mark.parametrize("to", ["csv", "parquet", "mat"])
def test_a_failed_write_leaves_nothing(recorded, tmp_path, to):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    result = command("export", recorded[0], "--to", to, "--out", tmp_path, preexec_fn=limit)
    assert (result.returncode, "File too large" in result.stderr) == (1, True)
    assert "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_users_file_is_kept(recorded, tmp_path):
    (tmp_path / "events.csv").write_text("mine")
    result = export(recorded[0], "csv", tmp_path)
    assert (result.returncode, "events.csv exists" in result.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_run_with_no_steps_gives_empty_tables(tmp_path):
    _, kind = start(tmp_path)
    assert load_run(tmp_path).shape == (0, len(kind.names) + 1)
    for to in ("csv", "parquet", "mat"):
        assert export(tmp_path, to, tmp_path).returncode == 0
    assert tuple(pd.read_csv(tmp_path / "steps.csv")) == kind.names
    assert loadmat(tmp_path / "run.mat")["time"].shape == (0, 1)
