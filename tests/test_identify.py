"""Fitting a model to a logged run."""

import json
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import dhpctl
from benchmarks.harness import serving
from dhpctl.clients import Client
from dhpctl.identification.logs import read_log
from tests.conftest import called, command, write_plant

LEARNED = {"model": "learned", "actions.push.safe": 0}
QUICK = "--set=learner.max_updates=400"


def logged(count=400, mass=2.0, steps=0.5):
    """Return rows of time, place, speed and push, under feedback with random steps."""
    state, rows = np.array([0.3, 0.0]), []
    for k, step in enumerate(np.random.default_rng(0).uniform(-steps, steps, count)):
        push = round(step - state @ [1, 2], 9)
        rows.append([round(0.1 * k, 1), *state.round(9), push])
        state = state + 0.1 * np.array([state[1] + 0.05 * push / mass, push / mass])
    return rows


def as_text(rows, header="time,place,speed,push", stamp=str):
    return "\n".join([header, *(",".join([stamp(t), *map(str, rest)]) for t, *rest in rows)]) + "\n"


def at(seconds, form):
    return (datetime(2027, 1, 12, 23, 59, 58) + timedelta(seconds=seconds)).strftime(form)


ROWS = logged(40)
CLEAN = as_text(ROWS)


@pytest.fixture
def read(mass, tmp_path):
    def samples(text, settings=()):
        (tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_log(tmp_path / "log.csv", mass(LEARNED | dict(settings))).samples

    return samples


def test_a_row_holds_the_action_chosen_in_reply_to_it(read):
    rows = np.array(ROWS)
    for delay in (0, 2):
        measured, acted, run = read(CLEAN, {"delay": delay})
        assert (measured == rows[:, 1:3]).all()
        assert (acted[1 + delay :, 0] == rows[: -1 - delay, 3]).all()
        assert run.tolist() == [0] * delay + list(range(40 - delay))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", ", "),
        "\ufeffRig 2, Tuesday\n\n" + CLEAN.replace("\n", "\n\n,,,\n", 5),
        "Mesure à 20 °C\n".encode("cp1252") + CLEAN.encode(),
        as_text(ROWS, "Time (s),Place [m],SPEED,push"),
        as_text(ROWS, "time,place,speed,push\ns,m,m/s,N"),
        as_text(ROWS, "time (ms),place,speed,push", lambda t: str(round(1000 * t))),
        as_text(ROWS, stamp=lambda t: at(t, "%Y-%m-%dT%H:%M:%S.%f+01:00")),
        as_text(ROWS, stamp=lambda t: at(t, "%d/%m/%Y %H:%M:%S.%f")),
        as_text(ROWS, stamp=lambda t: at(t, "%m/%d/%y %I:%M:%S.%f %p")),
        as_text(ROWS[::-1]),
        as_text(ROWS, "note,place,speed,push", lambda _: '"a, b"'),
    ],
    ids=range(14),
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, text):
    for messy, clean in zip(read(text), read(CLEAN), strict=True):
        assert (messy == clean).all()


def test_parquet_reads_as_csv_does(read, mass, tmp_path):
    times, *rest = zip(*ROWS, strict=True)
    times = [datetime(2027, 1, 1) + timedelta(seconds=each) for each in times]
    table = pa.table([times, *rest], names=["timestamp", "place", "speed", "push"])
    pyarrow.parquet.write_table(table, tmp_path / "log.parquet")
    samples = read_log(tmp_path / "log.parquet", mass(LEARNED)).samples
    assert all((a == b).all() for a, b in zip(samples, read(CLEAN), strict=True))


def test_no_pair_spans_a_gap_a_blank_cell_or_a_reset(read):
    assert read(as_text(ROWS[:3] + ROWS[5:8])).run.tolist() == [0, 1, 2, 0, 1, 2]
    assert read(as_text([*ROWS[:2], [0.2, 1, "", 1], *ROWS[3:5]])).run.tolist() == [0, 1, 0, 1]
    episodes = as_text(ROWS[:4], "episode,place,speed,push", lambda t: str(int(t > 0.15)))
    assert read(episodes).run.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (as_text(ROWS[::2]), "0.2 s apart.* period is 0.1 s"),
        (CLEAN.replace("speed", "velocity"), "no header names speed"),
        (CLEAN.replace("time", "place"), "two columns are called 'place'"),
        (CLEAN.replace("place", "place (cm)"), "place is in cm, and the scenario has m"),
        (as_text([*ROWS[:2], [0.2, "oops", 1, 1]]), "row 3 .* 'place': 'oops' is not a plain"),
        ("place;speed;push\n1,5;2.5;1\n1;2;3\n", "has a comma, and other numbers have points"),
        ("place;speed;push\n1,500;2;1\n1;2;3\n", "a decimal or a thousands comma"),
        (as_text(ROWS, stamp=lambda t: at(t, "%H:%M:%S")), "too coarse"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("place,speed,push\n", "no rows"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_read_for_sure_names_the_cause(read, text, cause):
    with pytest.raises(dhpctl.InputError, match=cause):
        read(text)


def identify(folder, rows, *settings, how=called):
    (folder / "log.csv").write_text(as_text(rows))
    files = write_plant(folder), folder / "log.csv", "--out", folder / "out"
    return how("identify", *files, "--json", QUICK, *settings)


def test_a_service_starts_from_the_fit_with_no_exploring(tmp_path):
    settings = "--set=model=learned", "--set=actions.push.safe=0"
    rows = logged()
    rows[100][1], rows[200][3] = -9999, 1e300  # as loggers mark a lost reading
    result = json.loads(identify(tmp_path, rows, *settings, how=command).stdout)
    assert result["error"]["speed"] < 1e-6 < 1e-3 < result["change"]["speed"]
    with (
        serving(tmp_path / "plant.yaml", "--checkpoint", tmp_path / "out", *settings) as service,
        Client("mass", 0.1, ["place", "speed"], ["push"], endpoint=service.endpoint) as client,
    ):
        state = np.array([0.5, 0.0])
        for _ in range(150):
            (push,), mode = client.step(state)
            state = state + 0.1 * np.array([state[1] + 0.025 * push, push / 2])
            assert mode == "actor"
    assert np.abs(state).max() < 1e-3


def test_with_equations_it_estimates_their_parameters(tmp_path):
    result = json.loads(identify(tmp_path, logged(), "--set=model.estimate=mass").stdout)
    assert result["model"]["estimates"]["mass"] == pytest.approx(2, rel=0.05)
    assert result["error"]["speed"] < 0.02 * result["change"]["speed"]
    assert dhpctl.Controller.load(tmp_path / "out").adaptation["corrected"]


@pytest.mark.parametrize(
    ("rows", "cause"), [(logged(steps=0), "does not show what push does"), (ROWS[:4], "too few")]
)
def test_a_log_that_teaches_nothing_is_refused(tmp_path, rows, cause):
    result = identify(tmp_path, rows, "--set=model=learned", "--set=actions.push.safe=0")
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "out").exists()
