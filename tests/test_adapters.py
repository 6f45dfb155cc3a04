"""Plants from Gymnasium, FMI and python-control, run from a scenario alone."""

import json
import subprocess
import sys

import numpy as np
import pytest

import dhpctl
from tests.conftest import command
from tests.test_plant_sim import simulate

QUICK = "--set=learner.max_updates=400"
UNIT = """
import sys
from {package} import Fmi{n}Causality as Causality, Fmi{n}Slave, Fmi{n}Variability, {real}

class Mass(Fmi{n}Slave):
    def __init__(self, **options):
        super().__init__(**options)
        self.time = self.place = self.speed = self.push = self.drag = 0.0
        self.mass = 1.0
        print("The unit was made.", file=sys.stderr)
        tunable, fixed = Fmi{n}Variability.tunable, Fmi{n}Variability.fixed
        {time}
        self.register_variable({real}("place", causality=Causality.output))
        self.register_variable({real}("speed", causality=Causality.output))
        self.register_variable({real}("push", causality=Causality.input))
        self.register_variable({real}("mass", causality=Causality.parameter, variability=tunable))
        self.register_variable({real}("drag", causality=Causality.parameter, variability=fixed))

    def do_step(self, now, step):
        gain = step * (self.push - self.drag * self.speed) / self.mass
        self.place, self.speed = self.place + step * (self.speed + gain / 2), self.speed + gain
        return True

    def __del__(self):
        print("The unit was freed.", file=sys.stderr)
"""
FMI = {
    2: {"package": "pythonfmu", "real": "Real", "time": ""},
    3: {
        "package": "pythonfmu3",
        "real": "Float64",
        "time": 'self.register_variable(Float64("time", causality=Causality.independent))',
    },
}
SYSTEMS = """
import control

def dynamics(x, u, p):
    return [x[1], u[0]]

linear = control.ss([[0, 1], [0, 0]], [[0], [1]], np.eye(2), 0)
sampled = control.c2d(linear, 0.05)
named = control.nlsys(
    lambda t, x, u, p: [x[1], u[0] / p["mass"]], lambda t, x, u, p: [x[1], 7, x[0]],
    states=["x", "v"], inputs="push", outputs=["speed", "spare", "place"], params={"mass": 1},
)
"""
ONE_SECOND = {"duration": 1.1}
DOUBLED = [{"time": 0.5, "parameters": {"mass": 2}}]


@pytest.fixture(scope="module", params=FMI)
def unit(request, tmp_path_factory):
    folder, tool = tmp_path_factory.mktemp("unit"), FMI[request.param]
    (folder / f"mass{request.param}.py").write_text(UNIT.format(n=request.param, **tool))
    build = [sys.executable, "-m", tool["package"], "build", "-f", f"mass{request.param}.py"]
    subprocess.run(build, cwd=folder, check=True)
    return folder / "Mass.fmu"


def test_an_fmu_is_controlled_from_its_scenario_file_alone(unit):
    file = unit.with_name("mass.yaml")
    assert command("init", unit, "--out", file).returncode == 0
    assert command("init", unit, "--out", file).returncode == 2
    change = "--set=plant.events=[{time: 100, parameters: {mass: 2}, target: {place: 3}}]"
    result = command("run", file, change, QUICK, "--json")
    assert json.loads(result.stdout)["episodes"][-1]["last"] == pytest.approx([3, 0], abs=0.01)


def test_every_instance_of_an_fmu_is_freed(unit):
    result = command("init", unit)
    assert result.returncode == 0
    assert result.stderr.count("was freed") == result.stderr.count("was made") > 0


def test_an_fmus_fixed_parameter_cannot_be_scripted(unit, mass_file):
    change = "--set=plant.events=[{time: 1, parameters: {drag: 2}}]"
    result = command("check", mass_file, f"--set=plant.source={unit}", change)
    assert (result.returncode, "not tunable" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("settings", "last"),
    [
        ({"plant.source": "control:plant.py:linear"}, [0.5, 1]),
        ({"plant.source": "control:plant.py:sampled"}, [0.5, 1]),
        ({"plant.source": "control:plant.py:named", "plant.start.x": 1}, [1.5, 1]),
        ({"plant.source": "control:plant.py:named", "plant.events": DOUBLED}, [0.4375, 0.75]),
    ],
)
def test_a_python_control_system_has_its_input_held(mass, settings, last):
    [episode], _ = simulate(mass(ONE_SECOND | settings, model=SYSTEMS))
    assert episode.last == pytest.approx(last, rel=1e-6)


def test_gymnasiums_pendulum_is_swung_up_from_what_init_writes(tmp_path):
    text = command("init", "gymnasium:Pendulum-v1").stdout
    assert "angle_0: [0, 1]" in text
    (tmp_path / "pendulum.yaml").write_text(text)
    result = json.loads(command("run", tmp_path / "pendulum.yaml", "--json").stdout)
    assert (result["failures"], result["episodes"][0]["steps"]) == (0, 201)
    assert np.mean([each["reward"] for each in result["episodes"][2:9]]) > -250


def test_termination_is_a_failure_and_channels_are_chosen(mass):
    plant = {"source": "gymnasium:InvertedPendulum-v5", "signals": {"place": 1, "speed": 3}}
    episodes, sent = simulate(mass({"plant": plant, "period": 0.04, "duration": 1}))
    assert episodes[0].failed
    assert (sent[episodes[0].steps - 1][3], abs(episodes[0].last[0]) > 0.2) == ("failed", True)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"plant": "gymnasium:CartPole-v1"}, "continuous actions"),
        ({"plant": "gymnasium:Pendulumm-v1"}, "Pendulum"),
        ({"plant": "gymnasium:Pendulum-v1"}, "steps every 0.05 s"),
        (
            {"plant": "gymnasium:Pendulum-v1", "period": 0.05},
            "plant.signals.place: the plant has no",
        ),
        ({"plant": "absent.fmu"}, "no file"),
        ({"plant": "control:plant.py:dynamics"}, "name a system"),
        ({"plant": "control:plant.py:named", "plant.parameters.mas": 1}, "mean 'mass'"),
        ({"model": "gymnasium:Pendulum-v1"}, "Name it under `plant`"),
    ],
)
def test_a_plant_that_does_not_fit_names_the_cause(mass, settings, cause):
    with pytest.raises(dhpctl.InputError, match=cause):
        simulate(mass(settings, model=SYSTEMS))


def test_init_copies_a_shipped_scenario(tmp_path):
    assert command("init", "tanks", "--out", tmp_path / "mine.yaml").returncode == 0
    assert dhpctl.load_scenario(tmp_path / "mine.yaml").model.source == "tanks"
