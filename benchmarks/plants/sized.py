"""One nonlinear plant in any size, to measure how costs grow: a chain of pendulums."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from dhpctl.config.loader import load_scenario
from dhpctl.config.schema import Scenario

MODEL = Path(__file__).with_name("pendulums.py")


def write(folder: Path, states: int, actions: int) -> Path:
    """Write the scenario and its model into `folder`, and return the scenario's file."""
    if states % 2:
        raise ValueError(f"a pendulum has two states, so {states} will not do. Give an even count.")
    links = range(1, states // 2 + 1)
    angles = {f"angle{link}": {"range": [-1.5, 1.5], "weight": 1} for link in links}
    rates = {f"rate{link}": {"range": [-3, 3], "weight": 0.1} for link in links}
    motors = {f"motor{i + 1}": {"limits": [-3, 3], "weight": 0.02} for i in range(actions)}
    document = {
        "period": 0.04,
        "duration": 10,
        "observations": angles | rates,
        "actions": motors,
        "model": {
            "source": f"{MODEL.name}:chain",
            "parameters": {"gravity": 4, "damping": 0.5, "spring": 6},
        },
        "plant": {"start": {name: [-1, 1] for name in angles | rates}},
    }
    shutil.copy(MODEL, folder)
    file = folder / f"chain-{states}x{actions}.yaml"
    file.write_text(yaml.safe_dump(document, sort_keys=False, default_flow_style=None))
    return file


def scenario(states: int, actions: int, overrides: Mapping[str, object] | None = None) -> Scenario:
    """Return the scenario for an even number of states, with `overrides` by dotted key."""
    with TemporaryDirectory() as folder:
        file = write(Path(folder), states, actions)
        return load_scenario(file, {"model.source": f"{MODEL}:chain", **(overrides or {})})
