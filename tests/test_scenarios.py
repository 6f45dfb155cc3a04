"""Reading scenario files as people type them."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dhpctl
from dhpctl.config.loader import parse_overrides, shipped_names
from dhpctl.dynamics.problem import Problem
from dhpctl.plant_sim.simulation import Simulation
from tests.conftest import SCENARIO, write_plant


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 0.001), ("1E+2", 100), (".5", 0.5), ("010", 10), ("'0.25'", 0.25), ("1_000", 1000)],
)
def test_numbers_are_read_as_meant(mass, text, value):
    assert mass(scenario=SCENARIO.replace("period: 0.1", f"period: {text}")).period == value


def test_words_that_yaml_takes_for_booleans_are_names_or_booleans_by_place(mass):
    scenario = mass(scenario=SCENARIO.replace("place", "on").replace("speed", "no") + "adapt: no")
    assert list(scenario.observations) == ["on", "no"]
    assert scenario.adapt is False


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = write_plant(tmp_path)
    clean = dhpctl.load_scenario(path).model_dump()
    path.write_text(SCENARIO, encoding=encoding, newline="\r\n")
    assert dhpctl.load_scenario(path).model_dump() == clean


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            "weight: 1,",
            "wieght: 1,",
            ["line 3", "observations.place.wieght", "Did you mean 'weight'"],
        ),
        ("period", "perod", ["line 1", "Did you mean 'period'"]),
        ("[-1, 2]", "[2, -1]", ["line 6", "actions.push.limits", "Write [-1, 2]"]),
        ("[-1, 2]", "[1, 1]", ["line 6", "both ends"]),
        ("[-1, 2]", "[-1,5, 2]", ["line 6", "two numbers"]),
        ("  speed:", "  place:", ["line 4", "also on line 3", "Keep one"]),
        ("period: 0.1", "period: 1:30", ["line 1", "'1:30' is not a finite number"]),
        ("period: 0.1", "period: 100 ms", ["line 1", "no unit"]),
        ("period: 0.1", "period: .nan", ["line 1", "finite"]),
        ("period: 0.1", "period: -1", ["line 1", "greater than 0"]),
        ("period: 0.1", "", ["period", "required"]),
        ("weight: 0.1}", "weight: 0,1}", ["line 4", "point, not a comma"]),
        ("weight: 0.1}", "weight:0.1}", ["line 4", "space after the colon"]),
        ("period: ", "period:\xa0", ["Line 1", "non-breaking space"]),
        ("  speed", "\tspeed", ["line 4", "tab"]),
        ("weight: 0.1}", "weight: 0.1", ["line 4", "brackets"]),
        ("weight: 1,", "weight: 1, target: 3,", ["line 3", "outside the range"]),
        ("weight: 0.1}", "target: 0.5}", ["line 4", "needs a weight"]),
        ("unit: N", "safe: 5", ["line 6", "outside the limits"]),
        ("unit: N", "safe: off", ["line 6", "a number, or hold"]),
        ("{mass: 1}", "{mass: }", ["line 9", "model.parameters.mass"]),
        ("{mass: 1}", "{mass: 1}\n  estimate: [mas]", ["line 10", "Did you mean 'mass'"]),
        ("{mass: 1}", "{mass: 1}\n  integrator: rk45", ["line 10", "'rk4'"]),
        ("{mass: 1}", "{mass: 1}\nlearner: {strategy: 2}", ["line 10", "method: dhp"]),
        ("{mass: 1}", "{mass: 1}\nplant: {noise: {plac: 1}}", ["line 10", "Did you mean 'place'"]),
        (
            "{mass: 1}",
            "{mass: 1}\nplant: {events: [{time: 1, parameters: {m: 1}}]}",
            ["line 10", "mass"],
        ),
        ("plant.py:dynamics", "cartpol", ["line 8", "Did you mean 'cartpole'"]),
        ("plant.py:dynamics", "plant.py:dynamic", ["line 8", "Did you mean 'dynamics'"]),
        ("plant.py:dynamics", "absent.py:dynamics", ["line 8", "no file"]),
        ("plant.py:dynamics", "learned", ["line 6", "0 may not be safe"]),
    ],
)
def test_a_mistake_is_placed_and_its_cure_named(mass, old, new, words):
    with pytest.raises(dhpctl.InputError) as caught:
        Simulation(Problem.of(mass(scenario=SCENARIO.replace(old, new))))
    for word in ["plant.yaml", *words]:
        assert word in str(caught.value)


def test_a_scenario_with_no_cost_is_refused(mass):
    with pytest.raises(dhpctl.InputError, match="nothing has a cost"):
        mass({"observations.place.weight": 0, "observations.speed.weight": 0})


def test_nested_aliases_are_refused_before_they_expand(mass):
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x]"]
    lines += [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]" for i in range(1, 10)]
    began = time.process_time()
    with pytest.raises(dhpctl.InputError, match="aliases"):
        mass(scenario="\n".join(lines))
    assert time.process_time() - began < 30  # expanding them would take hours


def test_an_alias_and_a_merge_key_work_and_override_separately(mass):
    text = SCENARIO.replace("place: {", "place: &first {").replace(
        "speed: {range: [-1, 1],", "speed: {<<: *first,"
    )
    scenario = mass({"observations.place.range": [-2, 2]}, scenario=text)
    assert scenario.observations["speed"].range == (-1, 1)
    assert scenario.observations["speed"].weight == 0.1


def test_settings_override_keys_lists_and_absent_sections(mass):
    settings = [
        "period=1e-2",
        "actions.push.limits.1=3",
        "plant.start={place: [0, 1]}",
        "adapt=false",
    ]
    scenario = mass(parse_overrides(settings))
    assert (scenario.period, scenario.adapt) == (0.01, False)
    assert scenario.actions["push"].limits == (-1, 3)
    assert scenario.plant.start == [{"place": (0, 1)}]


@pytest.mark.parametrize(
    "setting",
    [
        "period=fast",
        "perod=1",
        "period",
        "period.x=1",
        "observations.plac.weight=1",
        "model.integrator=[",
        "actions.push.limits.2=1",
    ],
)
def test_a_bad_setting_is_blamed_on_the_command_line(mass, setting):
    with pytest.raises(dhpctl.InputError, match="--set"):
        mass(parse_overrides([setting]))


@given(
    at=st.integers(0, len(SCENARIO)),
    cut=st.integers(0, 12),
    text=st.text(" \n:-[]{},&*!|>#'1e.", max_size=4),
)
def test_any_slip_of_the_hand_loads_or_is_an_input_error(mass_file, at, cut, text):
    path = mass_file.with_name("slipped.yaml")
    path.write_text(SCENARIO[:at] + text + SCENARIO[at + cut :])
    try:
        assert dhpctl.load_scenario(path).period > 0
    except dhpctl.InputError as error:
        assert "slipped.yaml" in str(error)


@pytest.mark.parametrize("name", shipped_names())
def test_shipped_scenarios_load_and_leave_the_learner_alone(name):
    scenario = dhpctl.load_scenario(name)
    assert Simulation(Problem.of(scenario)).steps > 0
    assert not scenario.learner.model_fields_set or scenario.learner.method == "dhp"
