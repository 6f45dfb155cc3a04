"""The experiments of Lendaris and Shannon on what a trained controller can do."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dhpctl.arrays import Array
from dhpctl.control.controller import Controller
from dhpctl.errors import RunError
from dhpctl.studies import pole
from dhpctl.studies.findings import Claim, Experiment, Findings
from dhpctl.studies.lab import Lab
from dhpctl.studies.lendaris_training import smallest
from dhpctl.studies.plots import Panel, Series
from dhpctl.studies.pole import FAR, METHOD, TASKS, from_angles, holds, simulate, starts

THETA_X = TASKS["Theta-X"]
FACTORS = (1, 1.5, 2, 2.5)
#: The multiples of its training gains with which learning is left on.
LEFT_ON = (0.03, 0.1, 0.3, 1, 3)
COARSE, DISPLACEMENT = 0.05, 3.0


def _trained(lab: Lab, trials: int, **gains: float) -> Iterator[int]:
    """Yield each fresh seed that balances, with the lab left trained and frozen."""
    count = 0
    for seed in pole.fresh(trials):
        pole.train(lab, seed, pole.ANGLES, **gains)
        if pole.balanced(lab):
            count, lab.controller.adapt = count + 1, False
            yield seed
    if not count:
        raise RunError("no seed balanced, so there is nothing to test. Give more --trials.")


def _line(label: str, seen: Array, column: int) -> Series:
    values = np.degrees(seen[:, 2]) if column == 2 else seen[:, column]
    return Series(label, (0.0125 * np.arange(len(seen))).tolist(), values.tolist())


def coarse_training(trials: int) -> Findings:
    """Training on a coarse model, and testing on the fine plant"""
    rows, series = list[dict[str, Any]](), []
    for task, name in TASKS.items():
        coarse = Lab(name, {"period": COARSE, "model.integrator": "euler"})
        fine, costs = Lab(name, {"period": COARSE, "model.substeps": 10}), []
        for _ in _trained(coarse, trials):
            fine.take(coarse)
            costs.append((pole.quality(coarse), pole.quality(fine), pole.balanced(fine)))
        on_coarse, on_fine, held = np.transpose(costs)
        ratio = float(np.median(on_fine / on_coarse))
        rows.append(
            {
                "task": task,
                "trained": len(costs),
                "balanced_on_fine": held.mean(),
                "cost_ratio": ratio,
            }
        )
        series.append(Series(task, on_coarse.tolist(), on_fine.tolist(), dots=True))
    claims = [
        Claim(
            f"It does better on the fine plant: {row['task']}",
            f"{row['cost_ratio']:.2f} times the cost",
            row["cost_ratio"] < 1,
        )
        for row in rows
    ]
    panel = Panel("Each seed's cost", "on the coarse model", "on the fine plant", series, "xy")
    chosen = (
        f"{METHOD} The period is {COARSE} s: one Euler step for the model, and ten of RK4 for the "
        "plant."
    )
    cost = pole.default_cost(THETA_X, COARSE, "euler")
    return Findings(
        rows,
        claims,
        [panel],
        chosen,
        f"Trained so on Theta-X, its `cost` on the fine plant is {cost}.",
    )


def recovery(trials: int) -> Findings:
    """Recovering from 38° and from a displaced cart, after training to 10°"""
    lab, default, outcomes = Lab(THETA_X, {}), pole.default_learner(THETA_X), []
    tests = from_angles([FAR]), from_angles([0]) | {"plant.start": {"position": DISPLACEMENT}}
    for _ in _trained(lab, trials):
        paths = [simulate(lab.controller, THETA_X, each)[1] for each in tests]
        held = holds(lab, starts(lab, [FAR])), holds(lab, starts(lab, [0], DISPLACEMENT))
        outcomes.append((*held, paths[1][:40, 0].max() > DISPLACEMENT))
    words = (
        f"It recovers from {FAR}°",
        f"It recovers from {DISPLACEMENT:g} m",
        "The cart first moves away",
    )
    shares = np.mean(outcomes, axis=0).tolist()
    rows = [
        {"test": w, "seeds": len(outcomes), "share": s} for w, s in zip(words, shares, strict=True)
    ]
    claims = [
        Claim(w, f"{s:.0%} of those that balance", s >= 0.5)
        for w, s in zip(words, shares, strict=True)
    ]
    runs = [simulate(default, THETA_X, each) for each in tests]
    panels = [
        Panel(
            title,
            "time, s",
            up,
            [_line("the paper's learner", path, column), _line("the default", run[1], column)],
        )
        for title, up, column, path, run in zip(
            words, ("angle, degrees", "position, m"), (2, 0), paths, runs, strict=False
        )
    ]
    verdicts = ("drops" if run[0][0].failed else "recovers" for run in runs)
    sentence = "It {} from the angle, and {} from the displacement.".format(*verdicts)
    return Findings(rows, claims, panels, f"{METHOD} The plots are of the last seed.", sentence)


def _on_a_longer_pole(
    controller: Controller, overrides: dict[str, Any], factor: float
) -> tuple[bool, Array]:
    change = {"plant.parameters": {"length": 0.5 * factor, "mass": 0.1 * factor}}
    episodes, seen = simulate(controller, THETA_X, overrides | from_angles([10], 15) | change)
    return not episodes[0].failed, seen[: episodes[0].steps]


def longer_pole(trials: int) -> Findings:
    """A pole 1 to 2.5 times as long and heavy, under the 6-1-1 actor, frozen and learning"""
    overrides = smallest("Theta-X", "continuous", "both")
    lab, paths = Lab(THETA_X, overrides), {}
    told = {k: Lab(THETA_X, overrides | pole.with_accelerations("continuous", k)) for k in FACTORS}
    gains, held = pole.best_gains(lab), dict[str, list[list[bool]]]()
    for _ in _trained(lab, trials, **gains):
        for scale in (0, *LEFT_ON):
            label = f"learning at ×{scale}, told of the pole" if scale else "frozen"
            held.setdefault(label, []).append([])
            for other in told.values():
                other.take(lab)
                other.classic.tune(
                    lab.learner.model_copy(update={k: scale * g for k, g in gains.items()})
                )
                drops = other.classic.drill(starts(other, [10]), 15, learning=bool(scale))[0, 0, 1]
                held[label][-1].append(not drops)
        held.setdefault("learning at ×1, not told", []).append([])
        for factor in FACTORS:
            told[1].take(lab)
            told[1].classic.tune(lab.learner.model_copy(update=gains))
            survived, paths["learning"] = _on_a_longer_pole(told[1].controller, overrides, factor)
            held["learning at ×1, not told"][-1].append(survived)
        paths["frozen"] = _on_a_longer_pole(lab.controller, overrides, FACTORS[-1])[1]
    default = [_on_a_longer_pole(pole.default_learner(THETA_X), {}, k) for k in FACTORS]
    paths["the default"] = default[-1][1]
    shares = {label: np.mean(each, axis=0).tolist() for label, each in held.items()}
    rows = [
        {"controller": label} | {f"held at ×{k}": s for k, s in zip(FACTORS, each, strict=True)}
        for label, each in shares.items()
    ]
    frozen, best = (
        shares["frozen"],
        max(each[-1] for label, each in shares.items() if label != "frozen"),
    )
    claims = [
        Claim(
            "Frozen, it holds up to about twice the pole",
            f"{frozen[1]:.0%} at ×1.5 and {frozen[2]:.0%} at ×2",
            frozen[2] >= 0.5,
        ),
        Claim("Frozen, it may drop at 2.5 times", f"{frozen[3]:.0%} hold", frozen[3] < 0.95),
        Claim(
            "Left learning, it then holds",
            f"at best {best:.0%} hold",
            best >= max(0.5, frozen[3] + 0.1),
        ),
    ]
    panels = [
        Panel(
            "No drop in 15 s from 10°",
            "times the pole",
            "share of seeds",
            [Series(k, FACTORS, s) for k, s in shares.items()],
        ),
        Panel(
            "The last seed at ×2.5",
            "time, s",
            "angle, degrees",
            [_line(k, seen, 2) for k, seen in paths.items()],
        ),
    ]
    chosen = (
        f"{METHOD}{pole.SEARCHED} Shares are of the {len(held['frozen'])} seeds that balance. "
        "Five sizes of gain are tried with the new pole in the model."
    )
    factors = [f"×{k}" for k, (ok, _) in zip(FACTORS, default, strict=True) if ok]
    return Findings(
        rows, claims, panels, chosen, f"Not told, it holds at {', '.join(factors) or 'none'}."
    )


def tracking(trials: int) -> Findings:
    """Following a moving target with a controller that was trained to stand still"""
    times = 0.25 * np.arange(160)
    wanted = np.sin(2 * np.pi * times / 20).round(6)
    events = [
        {"time": t, "target": {"position": w}}
        for t, w in zip(times.tolist(), wanted.tolist(), strict=True)
    ]
    moving, lab = from_angles([0], 40) | {"plant.events": events}, Lab(THETA_X, {})

    def followed(controller: Controller) -> tuple[float, Array]:
        episodes, seen = simulate(controller.fork(), THETA_X, moving)
        error = np.sqrt(np.mean((seen[::20, 0] - wanted) ** 2))
        return np.inf if episodes[0].failed else float(error), seen

    errors, paths = zip(*(followed(lab.controller) for _ in _trained(lab, trials)), strict=True)
    default, path = followed(pole.default_learner(THETA_X))
    typical, still = float(np.median(errors)), float(np.sqrt(np.mean(wanted**2)))
    rows = [
        {
            "seeds": len(errors),
            "no_drop": np.isfinite(errors).mean(),
            "median_error": typical,
            "error_of_standing_still": still,
        }
    ]
    claim = Claim(
        "The same controller can track",
        f"an error of {typical:.2f} m, against {still:.2f} for standing still",
        typical < 0.7 * still,
    )
    lines = [
        Series("target", times.tolist(), wanted.tolist()),
        _line("the paper's learner", paths[-1], 0),
        _line("the default", path, 0),
    ]
    chosen = (
        f"{METHOD} The paper only suggests this. The cart's target is a sine of 1 m and 20 s, and "
        "the error is its root mean square."
    )
    return Findings(
        rows,
        [claim],
        [Panel("The last seed", "time, s", "position, m", lines)],
        chosen,
        f"Its error is {default:.2f} m.",
    )


EXPERIMENTS = {
    "coarse-training": Experiment(coarse_training, 50),
    "recovery": Experiment(recovery, 50),
    "longer-pole": Experiment(longer_pole, 50),
    "tracking": Experiment(tracking, 20),
}
