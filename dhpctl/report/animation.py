"""The frames of the built-in plants that have a drawing."""

import math

import numpy as np

from dhpctl.report import script
from dhpctl.report.blocks import NO_STEPS, Absent, Block, Film, Spec, number
from dhpctl.report.runs import Run

#: For each drawing, the states that it needs, and a pole's whole length in its `length`s.
DRAWINGS = {"cartpole": ({"position": 0, "angle": 2}, 2), "pendulum": ({"angle": 0}, 1)}
#: There are at most this many frames a second, and this many in all.
RATE, FRAMES = 30, 24_000


def animation(runs: list[Run]) -> list[Block]:
    """Return an animation of the runs whose plant is the first that can be drawn."""
    if not any(run.history.steps for run in runs):
        return [NO_STEPS]
    reels = [(_source(run), reel) for run in runs if (reel := _reel(run, FRAMES // len(runs)))]
    if not reels:
        return [Absent("Only the built-in cart-pole and pendulum are drawn.")]
    drawing = reels[0][0]
    shown = [reel for source, reel in reels if source == drawing]
    end = max(reel["time"][-1] for reel in shown)
    cut = bool(end < 0.9 * max(reel["duration"] for reel in shown) - 1)
    return [*[f"The first {number(end)} s."] * cut, Film({"runs": shown})]


def _source(run: Run) -> str:
    scenario = run.scenario
    own = scenario.plant.source
    return (
        own
        if own in DRAWINGS and (run.simulated or scenario.model.learned)
        else scenario.model.source
    )


def _reel(run: Run, most: int) -> Spec | None:
    scenario, opening = run.scenario, run.history.opening
    if _source(run) not in DRAWINGS or not opening.size:
        return None
    (needed, lengths), states = (
        DRAWINGS[_source(run)],
        list(scenario.plant.states or scenario.states),
    )
    if not all(i < len(states) and states[i] in scenario.observations for i in needed.values()):
        return None
    frames = opening[:, :: math.ceil(1 / (RATE * scenario.period) - 0.7) or 1][:, :most]
    truth = script.true_parameter(run, "length")
    length = np.interp(frames[0], *truth) if truth else scenario.model.parameters.get("length", 0.5)
    rows = {key: frames[1 + scenario.measured.index(states[i])] for key, i in needed.items()}
    rows["length"] = lengths * np.broadcast_to(length, frames[0].shape)
    return {
        "label": run.label,
        "colour": run.colour,
        "time": frames[0],
        "duration": run.history.duration,
    } | {key: np.clip(each, -1e6, 1e6).astype(np.float32) for key, each in rows.items()}
