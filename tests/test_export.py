"""Exported C and ONNX, against the frozen controller that they came from."""

import ctypes
import json
import re
import shutil
import subprocess
import sys

import casadi as ca
import numpy as np
import onnx
import onnxruntime
import pytest

import dhpctl
from benchmarks.adaptation import HIDDEN
from dhpctl.cli.export import export
from dhpctl.control import checkpoint
from dhpctl.dynamics import program
from dhpctl.dynamics.problem import Problem
from dhpctl.export.c import c_files
from dhpctl.export.frozen import Status, frozen_step, usual_target
from dhpctl.export.onnx import onnx_files
from dhpctl.export.script import Script
from dhpctl.plant_sim.simulation import Simulation
from tests.conftest import SCENARIO, called, command, write_plant
from tests.test_docs import EXAMPLES, ROOT, blocks
from tests.test_learned import LEARNED, PLACE_ONLY, STATES

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

CC = ["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
MODELS = """
def dynamics(x, u, p):
    return [x[1], u[0] / p["mass"]]
def sprung(x, u, p):
    pull = 0.5 * np.sin(x[0]) + x[1] * x[0] ** 2 + p["wind"] / 4
    return [x[1], (1 + 0.8 * p["wind"]) * u[0] - pull]
def sensor(x, p):
    return [np.tanh(2 * x[0])]
def paired(x, u, p):
    return [x[1], u[0] + 0.5 * u[1] + 0.3 * u[1] ** 2 - np.sin(x[0]) - 0.2 * x[1]]
def thrift(x, u, p):
    return 0.3 * u[0] + 0.1 * u[1] ** 2
"""
SPRUNG = {"model.source": "plant.py:sprung", "actions.push.safe": 0}
STILL_AIR = SPRUNG | {"model.parameters.wind": 0}
PAIRED = {"model.source": "plant.py:paired", "actions.push.safe": 0}
PAIRED["actions.pull"] = {"limits": [-1, 1], "safe": 0}
PID = {"baseline.gains.push": {"place": {"p": 2, "i": 0.5, "d": 3}}, "baseline.calm": 1}


def moves(name, *values, every=3):
    return [{"time": every * k, "target": {name: each}} for k, each in enumerate(values, 1)]


MOVES = moves("place", 0.5, 0.505, -0.4)
#: A scenario's name or text, its settings, and the events of the run that is compared.
KINDS = {
    "wrapped": ("pendulum", {"plant.start": {"angle": 3.1}}, moves("angle", 0.1, 6.2)),
    "two actions, slewed and delayed": (
        "drone",
        {"actions.left.rate_limit": 30, "delay": 2, "model.substeps": 3, "duration": 6},
        moves("height", 1, every=2),
    ),
    "lqr": (
        "tanks",
        {"learner.method": "lqr", "duration": 1500, "plant.episode": 1500},
        moves("lower", 0.5, 1.0, every=500),
    ),
    "hidden states": ("cartpole", HIDDEN | {"duration": 8}, moves("position", 0.5, 0.51)),
    "output function": (
        PLACE_ONLY,
        STILL_AIR | {"model.states": STATES["plant.states"], "model.output": "plant.py:sensor"},
        MOVES,
    ),
    "inputs": (
        SCENARIO,
        SPRUNG | {"inputs.wind.range": [-0.9, 0.9]},
        [*MOVES, {"time": 1, "inputs": {"wind": -0.8}, "over": 4}],
    ),
    "own cost, least at a limit": (SCENARIO, PAIRED | {"cost": "plant.py:thrift"}, MOVES),
    "high gain": (ROOT / "benchmarks/plants/tuning/acrobot.yaml", {"delay": 2, "duration": 3}, []),
    "guarded": (
        SCENARIO,
        STILL_AIR | PID | {"observations.place.limits": [-1.2, 1.2], "actions.push.rate_limit": 4},
        [*MOVES, {"time": 5, "state": {"place": 0.9, "speed": 0.5}}],
    ),
    "adapted": (
        SCENARIO,
        STILL_AIR | {"plant.parameters.wind": 0.7, "duration": 30, "plant.start.place": 0.8},
        MOVES,
    ),
    "found delay": (SCENARIO, {"plant.start.place": 0.8, "duration": 30}, MOVES),
    "learned": (PLACE_ONLY, LEARNED | STATES | PID | {"duration": 40}, MOVES),
    "paper's actor": ("cartpole-dhp", {"duration": 5}, moves("position", 1)),
    "paper's greedy policy": ("two-step", {"plant.start.x": 0.3}, []),
}
#: These are exported after a run in which they learn, on a plant with these further settings.
EXPERIENCED = {"adapted": {}, "found delay": {"delay": 4}, "learned": {}, "paper's actor": {}}


class C:
    def __init__(self, folder, flags=()):
        subprocess.run(
            [*CC, *flags, "-shared", "-fPIC", "actor.c", "-o", "a.so", "-lm"],
            cwd=folder,
            check=True,
        )
        self.library, header = ctypes.CDLL(folder / "a.so"), (folder / "actor.h").read_text()
        self.actions = int(re.search(r"ACTOR_ACTIONS (\d+)", header)[1])
        self.state = np.zeros(int(re.search(r"memory\[(\d+)]", header)[1]) + 1)

    def reset(self):
        self.state[:] = np.nan
        self.library.actor_reset(self.state.ctypes)

    def step(self, observation, target=None):
        action, aim = np.zeros(self.actions), target and np.array(target, float).ctypes
        self.library.actor(
            self.state.ctypes, np.array(observation, float).ctypes, aim, action.ctypes
        )
        return action, int(self.state[-1:].view(np.int32)[0])


class Onnx:
    def __init__(self, folder):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(folder / "actor.onnx", options)
        self.facts = self.session.get_modelmeta().custom_metadata_map

    def reset(self):
        self.memory = np.zeros(self.session.get_inputs()[-1].shape)

    def step(self, observation, target=None):
        given = {"observation": np.array(observation, float), "memory": self.memory}
        given["target"] = np.array(target or json.loads(self.facts["target"]), float)
        action, self.memory, status = self.session.run(None, given)
        return action, int(status[0])


def exported(file, folder):
    for to in ("c", "onnx"):
        export(file, to, folder, None)
    return C(folder), Onnx(folder)


def written(script, scenario, folder):
    for name, content in (c_files(script, scenario) | onnx_files(script, scenario)).items():
        (folder / name).write_bytes(content)
    return C(folder), Onnx(folder)


def replayed(actor, calls):
    actor.reset()
    return map(np.array, zip(*(actor.step(*each) for each in calls), strict=True))


class Case:
    """A saved controller, its exports, and what it does in a run with learning off."""

    def __init__(self, kind, folder):
        source, settings, events = KINDS[kind]
        source = write_plant(folder, source, MODELS) if "\n" in str(source) else source
        settings = {"duration": 12, "plant.episode": 100, "learner.max_updates": 200} | settings
        if "paper" in kind or "lqr" in kind:
            del settings["learner.max_updates"]

        def simulation(more):
            extra = EXPERIENCED.get(kind, {})
            return Simulation(Problem.of(dhpctl.load_scenario(source, settings | extra | more)))

        self.file, self.scenario = folder / "saved.npz", dhpctl.load_scenario(source, settings)
        self.controller = dhpctl.Controller(self.scenario)
        self.controller.train(200)
        if kind in EXPERIENCED:
            simulation({}).run(self.controller.reply)
        self.controller.save(self.file)
        self.frozen = dhpctl.Controller.load(self.file)
        self.actors = written(frozen_step(self.frozen), self.scenario, folder)
        self.frozen.adapt = False
        self.calls, self.actions, self.modes, self._target = [], [], [], None
        simulation({"plant.events": events}).run(self._control)
        self.limits = self.frozen.loop.problem.limits

    def _control(self, observation, target, *_):
        if target:
            before = self._target or usual_target(self.scenario)
            self._target = list(map(target.get, self.scenario.observations, before))
        self.calls.append((observation, self._target))
        self.actions.append(self.frozen.reply(observation, target))
        self.modes.append(self.frozen.mode)
        return self.actions[-1]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    made = {}

    def case(kind):
        if kind not in made:
            made[kind] = Case(kind, tmp_path_factory.mktemp("export"))
        return made[kind]

    return case


@pytest.mark.parametrize("kind", KINDS)
def test_both_forms_match_the_frozen_controller_through_changes_of_target(cases, kind):
    case = cases(kind)
    assert np.ptp(case.actions) > 0
    for actor in case.actors:
        actions, statuses = replayed(actor, case.calls)
        assert (np.abs(actions - case.actions) / np.ptp(case.limits, axis=0)).max() < 1e-5
        assert statuses.tolist() == [Status.BASELINE * (each == "fallback") for each in case.modes]


def test_optimising_changes_no_action(cases, tmp_path):
    case = cases("own cost, least at a limit")
    export(case.file, "c", tmp_path, None)
    plain, optimised = (
        next(replayed(each, case.calls)) for each in (case.actors[0], C(tmp_path, ["-O2"]))
    )
    assert np.abs(plain - optimised).max() < 1e-12


def test_with_a_spare_action_and_an_output_function_a_new_target_is_met_exactly(mass, tmp_path):
    settings = PAIRED | {"model.states": STATES["plant.states"], "model.output": "plant.py:sensor"}
    scenario = mass(settings | {"duration": 30}, scenario=PLACE_ONLY, model=MODELS)
    dhpctl.Controller(scenario).save(tmp_path / "controller.npz")
    export(tmp_path, "c", tmp_path, None)
    actor = C(tmp_path)
    actor.reset()
    [episode] = Simulation(Problem.of(scenario)).run(lambda y, *_: actor.step(y, [0.6])[0].tolist())
    assert np.tanh(2 * episode.last[0]) == pytest.approx(0.6, abs=1e-6)


def test_a_plant_is_chosen_by_name(mass, tmp_path, capsys):
    first = dhpctl.Controller(mass({"learner.method": "dhp"}))
    trained = first.fork()
    for _ in range(100):
        trained.step([0.3, -0.4])
    checkpoint.write(
        tmp_path / "controller.npz", first.snapshot({"new": first, "trained": trained})
    )
    export(tmp_path, "onnx", tmp_path, None)
    assert "--plant takes: new, trained" in capsys.readouterr().err
    export(tmp_path, "onnx", tmp_path, "trained")
    [action], _ = replayed(Onnx(tmp_path), [([0.3, -0.4],)])
    assert action == pytest.approx(trained.act([0.3, -0.4]), abs=1e-6)
    assert action != pytest.approx(first.act([0.3, -0.4]), abs=1e-5)


def test_the_onnx_model_is_valid(cases):
    onnx.checker.check_model(cases("hidden states").file.with_name("actor.onnx"), full_check=True)


def test_the_cases_are_what_they_are_called(cases):
    assert cases("adapted").controller.adaptation["corrected"]
    assert cases("found delay").controller.adaptation["delay"] == 4
    assert cases("learned").controller.adaptation["model"]["lags"] > 0
    assert re.search("fa+f+a", "".join(each[0] for each in cases("guarded").modes))


@pytest.mark.parametrize("kind", KINDS)
def test_no_observation_or_target_gives_an_action_beyond_the_limits(cases, kind):
    case, rng = cases(kind), np.random.default_rng(0)
    strange = [np.nan, np.inf, -np.inf, 1e308, -1e308, 1e30, 50, 0, 0.1, -0.3, 0.2, 0.4]
    sizes = len(case.scenario.measured), len(case.scenario.observations)
    calls = [[rng.choice(strange, size).tolist() for size in sizes] for _ in range(30)]
    reach = case.frozen.loop.problem.rate_limit * case.scenario.period
    for actor in case.actors:
        actions, statuses = replayed(actor, calls)
        assert ((actions >= case.limits[0]) & (actions <= case.limits[1])).all()
        assert (np.abs(np.diff(actions, axis=0)) <= reach + 1e-12).all()
        bad = statuses & Status.BAD_OBSERVATION > 0
        assert bad.tolist() == [not np.isfinite(each).all() for each, _ in calls]


@pytest.mark.parametrize("kind", ["hidden states", "inputs", "learned"])
def test_wild_and_jumping_readings_are_taken_as_the_controller_takes_them(cases, kind):
    case, rng = cases(kind), np.random.default_rng(1)
    readings = rng.uniform(-0.4, 0.4, (150, len(case.scenario.measured)))
    readings[20::40, 0] = 1e5
    frozen = dhpctl.Controller.load(case.file)
    expected = [frozen.act(each) for each in readings]
    for actor in case.actors:
        actions, _ = replayed(actor, [(each,) for each in readings])
        assert np.abs(actions - expected).max() < 1e-5 * np.ptp(case.limits)


def test_a_reading_that_is_not_finite_gives_the_safe_action_within_the_rate_limit(cases):
    for actor in cases("guarded").actors:
        actions, _ = replayed(actor, [([-1, 0],)] * 3 + [([np.nan, 0],)] * 4)
        assert actions.ravel() == pytest.approx([0.4, 0.8, 1.2, 0.8, 0.4, 0, 0])


def test_a_target_that_cannot_be_held_is_flagged_and_the_one_before_stands(cases):
    targets = [0.1, 0], [1.5, 0], [np.nan, 0], [0.1, 9], [0.1, 0]
    for actor in cases("wrapped").actors:
        actions, statuses = replayed(actor, [([0.12, 0], each) for each in targets])
        assert statuses.tolist() == [0, *[Status.BAD_TARGET] * 3, 0]
        assert np.ptp(actions) == 0


def test_a_null_target_is_the_scenarios_whatever_was_last_steered_for(mass, tmp_path):
    controller = dhpctl.Controller(mass())
    expected = controller.act([0.1, 0])
    controller.retarget({"place": 0.5})
    controller.save(tmp_path / "controller.npz")
    for actor in exported(tmp_path, tmp_path):
        actions, _ = replayed(actor, [([0.1, 0],), ([0.5, 0], [0.5, 0])])
        assert actions.ravel() == pytest.approx([expected[0], 0], abs=1e-6)


def test_every_operation_of_a_model_is_written_out_exactly(mass, tmp_path):
    steps = [program.Step("input", 0, 0), program.Step("input", 0, 1)]
    steps += [program.Step(name, 0, 1) for name in program._CODES]
    every = program.Program([2], steps, list(range(2, len(steps))))
    s, function = Script(), program.replay(every)
    action = s.add("call", (1, len(every.results)), s.input("observation", 2), detail=every)
    s.outputs = {"action": action, "status": s.input("target", 2)[0, 0]}
    scenario = mass()
    scenario = scenario.model_copy(
        update={"actions": dict.fromkeys(program._CODES, scenario.actions["push"])}
    )
    points = [[a, b] for a in (-30, -1, -0.3, 0, 0.7, 2) for b in (-2, 0, 0.7)]
    for actor in written(s, scenario, tmp_path):
        results, _ = replayed(actor, [(each,) for each in points])
        np.testing.assert_allclose(results, function(ca.DM(points).T).T, rtol=1e-12, atol=1e-14)


def test_names_and_units_stay_text(tmp_path):
    names = ["</script><b>", "=1+1", "*/ /* ??/", 'a"b\\', "two\nlines\r", "é1 µ 角 {{x}} %s"]
    scenario = {
        "period": 0.1,
        "observations": {each: {"range": [-1, 1], "weight": 1, "unit": each} for each in names},
        "actions": {names[2] + "?": {"limits": [-1, 1]}},
        "model": {"source": "plant.py:dynamics"},
        "learner": {"method": "lqr"},
    }
    model = "def dynamics(x, u, p):\n    return [u[0] - each for each in x]"
    file = write_plant(tmp_path, json.dumps(scenario), model)
    dhpctl.Controller(dhpctl.load_scenario(file)).save(tmp_path / "controller.npz")
    _, network = exported(tmp_path, tmp_path)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "actor.h"
        int main(void) {
            const char *names[] = ACTOR_OBSERVATION_NAMES, *units[] = ACTOR_OBSERVATION_UNITS;
            for (int i = 0; i < ACTOR_OBSERVATIONS; i++) printf("%s|%s|", names[i], units[i]);
        }
    """)
    subprocess.run([*CC, "main.c"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "a.out").decode() == "".join(
        f"{n}|{n}|" for n in names
    )
    assert json.loads(network.facts["observation"]) == dict(zip(names, names, strict=True))


def test_what_cannot_be_exported_is_refused_and_nothing_is_overwritten(mass, tmp_path):
    dhpctl.Controller(mass(LEARNED)).save(tmp_path / "exploring.npz")
    with pytest.raises(dhpctl.InputError, match="still exploring"):
        export(tmp_path / "exploring.npz", "c", tmp_path / "out", None)
    with pytest.raises(dhpctl.InputError, match=r"controller\.npz: No such file"):
        export(tmp_path, "onnx", tmp_path / "out", None)
    assert not (tmp_path / "out").exists()
    dhpctl.Controller(mass()).save(tmp_path / "controller.npz")
    for to in ("c", "onnx") * 2:
        export(tmp_path, to, tmp_path / "out", None)
    (tmp_path / "actor.h").write_text("mine")
    result = called("export", tmp_path, "--to=c", "--out", tmp_path)
    assert (result.returncode, "is not an export" in result.stderr) == (2, True)
    assert (tmp_path / "actor.h").read_text() == "mine"
    assert not (tmp_path / "actor.c").exists()


def test_the_manuals_commands_balance_the_pole_in_c_with_no_steady_error(tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    for line in blocks("docs/export.md", "sh")[0].splitlines():
        name, *arguments = line.split()
        if name == "dhpctl":
            assert command(*arguments, cwd=tmp_path).returncode == 0
        else:
            said = subprocess.check_output(
                [*(CC if name == "cc" else [name]), *arguments], cwd=tmp_path
            )
    assert list(map(float, re.findall(rb"\d\.\d+", said))) == [0, 0, 0.5, 0]
    [code] = blocks("docs/export.md", "python")
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert len(re.findall(rb"\[\d+\.\d*]", said)) == 3
