"""Recordings hold what happened, survive a kill, and replay exactly."""

import json
import shutil
import time

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.harness import serving, tell
from dhpctl.records import layout, writer
from dhpctl.records.reader import Recording, read_stream
from tests.conftest import Wire, called, command, write_plant

QUICK = "--set=learner.max_updates=100"


def steps(folder):
    return pa.concat_tables(Recording(folder).tables()).to_pandas()


def replayed(folder):
    result = called("replay", folder, "--json")
    assert result.returncode == (not json.loads(result.stdout)["matches"]), result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    result = command("run", "cartpole-pole", QUICK, "--json", cwd=folder)
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    return folder / summary["folder"], summary


def test_a_run_is_recorded_by_default(run):
    folder, summary = run
    frame, kinds = steps(folder), [each.kind for each in Recording(folder).events]
    assert folder.parent.name == "runs"
    assert frame["step"].tolist() == list(range(summary["steps"]))
    assert frame["estimate.length"].iloc[[0, -1]].tolist() == pytest.approx([0.5, 1.25], rel=0.1)
    assert sorted(frame.nlargest(2, "model_error")["time"]) == pytest.approx([10, 17])  # knocks
    assert kinds[0] == "hello" and kinds.index("change") < kinds.index("swap")
    assert summary["frozen"]["failures"] > summary["failures"] == 0


def test_a_lockstep_run_replays(run):
    assert replayed(run[0]) == {"matches": True, "steps": run[1]["steps"], "difference": None}


@pytest.mark.parametrize("column", ["action.force", "observation.angle", "target.position", None])
def test_an_altered_recording_is_caught_at_its_first_wrong_step(run, tmp_path, column):
    copy = shutil.copytree(run[0], tmp_path / "copy")
    [path] = layout.streams(copy / layout.FOLDER, "steps")
    table = read_stream(path)
    if column:
        values = table[column].to_numpy() + 1e-3 * (np.arange(len(table)) == 123)
        table = table.set_column(table.column_names.index(column), column, pa.array(values))
    with pa.ipc.new_stream(str(path), table.schema) as stream:
        stream.write_table(table if column else table[:123])
    result = called("replay", copy)
    assert result.returncode == 1
    assert "Step 123 " in result.stderr


@pytest.mark.parametrize(
    ("scenario", "settings", "kind"),
    [
        (
            "cartpole-pole",
            ["plant.events=[{time: 0.5, parameters: {length: 1}}]"],
            "change",
        ),
        (
            "pendulum",
            [
                "model=learned",
                "plant.source=pendulum",
                "period=0.02",
                "model.explore=100",
                "actions.torque.safe=0",
                "observations.rate.limits=[-99, 99]",
            ],
            "model",
        ),
    ],
)
def test_a_real_time_run_replays_while_it_learns(tmp_path, scenario, settings, kind):
    flags = [f"--set={each}" for each in ("clock=realtime", *settings)]
    for seconds in (7, 40):  # learning gives way to other programs, so a busy machine needs longer
        out = tmp_path / str(seconds)
        result = command("run", scenario, QUICK, *flags, f"--set=duration={seconds}", "--out", out)
        assert result.returncode == 0, result.stderr
        assert replayed(out)["matches"]
        if kind in [each.kind for each in Recording(out).events] and steps(out)["landed"].any():
            return
    pytest.fail(f"No {kind} was learned.")


def push(wire, first, count, mass, **extra):
    state, actions = np.array([0.5, 0]), []
    for seq in range(first, first + count):
        [action] = wire.state(seq, state.tolist(), **extra)["action"]
        state += 0.1 * np.array([state[1] + 0.05 * action / mass, action / mass])
        actions.append(action)
    return actions


def test_commands_gaps_several_plants_and_a_restart_replay(tmp_path):
    file, sent = write_plant(tmp_path), []
    options = (
        QUICK,
        "--set=clock=lockstep",
        "--checkpoint",
        tmp_path / "saved",
        "--out",
        tmp_path / "out",
    )
    for _ in range(2):
        with serving(file, *options) as service:
            first, second = Wire(service.endpoint), Wire(service.endpoint)
            first.hello(plant="a"), second.hello(plant="b")
            sent = push(first, 0, 80, 3)
            push(second, 0, 30, 1, target={"place": 0.3}, applied=[0.1])
            tell(service.endpoint, "target", plant="a", target={"place": -0.2})
            sent += push(first, 90, 30, 3, target={"place": 0.1})
            for word in ("freeze", "rollback", "resume"):
                tell(service.endpoint, word, plant="a")
                sent += push(first, 100 + 2 * len(sent), 20, 0.5, episode=len(sent))
            first.state(0), second.state(99, end="failed")
    for folder in (tmp_path / "out", tmp_path / "out" / "2"):
        assert replayed(folder) == {"matches": True, "steps": 201, "difference": None}
    assert steps(folder).query("plant == 'a'")["action.push"].tolist() == sent


def test_after_a_kill_the_recording_lacks_at_most_its_last_second(mass_file, tmp_path):
    with serving(mass_file, QUICK, "--out", tmp_path) as service:
        (wire := Wire(service.endpoint)).hello()
        push(wire, 0, 50, 1)
        time.sleep(1)
        push(wire, 50, 50, 1)
        service.process.kill()
    [path] = layout.streams(tmp_path / layout.FOLDER, "steps")
    path.write_bytes(path.read_bytes() + path.read_bytes()[2000:2300])  # half a write
    result = replayed(tmp_path)
    assert result["matches"] and result["steps"] >= 50


def test_full_files_roll_over_and_read_as_one(mass, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "ROLL", 20_000)
    scenario = mass()
    files, rows = (
        writer.Writer(tmp_path / layout.FOLDER, scenario),
        np.zeros(1000, layout.row_type(scenario)),
    )
    rows["step"] = np.arange(1000)
    for chunk in np.split(rows, 20):
        if full := files.write(chunk.tobytes(), [], ["a"]):
            writer.compact(full)
    assert len(layout.streams(files.folder, "steps")) > 3
    assert steps(tmp_path)["step"].tolist() == list(range(1000))


def test_no_record_leaves_nothing(mass_file, tmp_path):
    result = command("run", mass_file, QUICK, "--set=duration=1", "--no-record", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert not list(tmp_path.iterdir())


def test_where_no_folder_can_be_made_the_run_goes_on_and_says_so(mass_file, tmp_path):
    (tmp_path / "runs").write_text("mine")
    result = command("run", mass_file, "--set=learner.method=lqr", "--set=duration=1", cwd=tmp_path)
    assert (result.returncode, "Nothing is recorded" in result.stderr) == (0, True)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]


def test_a_folder_with_no_recording_is_named(tmp_path):
    result = called("replay", tmp_path)
    assert result.returncode == 2
    assert "holds no recording" in result.stderr
