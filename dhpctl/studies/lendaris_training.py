"""The experiments of Lendaris and Shannon on how to train: strategies, networks, gains, periods."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from dhpctl.studies import pole
from dhpctl.studies.findings import Claim, Experiment, Findings
from dhpctl.studies.lab import Lab
from dhpctl.studies.plots import Panel, Series
from dhpctl.studies.pole import METHOD, SEARCHED, TASKS, fresh, measure, searched

Rows = dict[Any, dict[str, Any]]

STRATEGIES = (1, 2, 4)
PERIODS = (0.003125, 0.00625, 0.0125, 0.025, 0.05, 0.1)
POLE, CART = ["angle", "angle_rate"], ["position", "velocity"]


def _listed(rows: Rows, *labels: str) -> list[dict[str, Any]]:
    return [dict(zip(labels, key, strict=True)) | row for key, row in rows.items()]


def _panels(rows: Rows, across: str, *figures: str, logarithmic: str = "") -> list[Panel]:
    """Plot against each key's last part, with a line for each value of the rest."""
    groups: dict[str, Rows] = {}
    for key, row in rows.items():
        groups.setdefault(", ".join(map(str, key[:-1])), {})[key[-1]] = row
    return [
        Panel(
            figure.replace("_", " ").capitalize(),
            across,
            figure,
            [Series(k, list(g), [row[figure] for row in g.values()]) for k, g in groups.items()],
            logarithmic,
        )
        for figure in figures or ("balanced", "drops", "training_cost", "cost")
    ]


def _ratio(first: Mapping[str, Any], second: Mapping[str, Any], figure: str) -> float:
    """Return one row's figure over another's. One that is missing counts as endless."""
    return float((first[figure] or 1e99) / (second[figure] or 1e99))


def _by_task(values: list[float], form: str = ".2f") -> str:
    return " and ".join(
        f"{each:{form}} on {task}" for each, task in zip(values, TASKS, strict=True)
    )


def strategies(trials: int) -> Findings:
    """Strategies 1, 2 and 4 on both tasks"""
    rows: Rows = {
        (task, str(k)): measure(Lab(name, {"learner.strategy": k}), fresh(trials))
        for (task, name), k in product(TASKS.items(), STRATEGIES)
    }
    least = min(row["balanced"] for row in rows.values())
    worse = [_ratio(rows[task, "2"], rows[task, k], "drops") for task in TASKS for k in "14"]
    dearer = [
        _ratio(rows[task, "2"], rows[task, k], "training_cost") for task in TASKS for k in "14"
    ]
    spread = [
        max(_ratio(rows[task, a], rows[task, b], "cost") for a, b in product("124", "124"))
        for task in TASKS
    ]
    claims = [
        Claim(
            "Every strategy learns to balance both tasks",
            f"at least {least:.0%} of seeds",
            least >= 0.95,
        ),
        Claim(
            "Strategies 1 and 4 are twice as good in training as 2",
            f"2 has {min(worse):.1f} to {max(worse):.1f} times their drops, and {min(dearer):.1f} "
            f"to {max(dearer):.1f} times their training cost",
            max(min(worse), min(dearer)) >= 1.8,
        ),
        Claim(
            "Their controllers are equally good",
            f"the dearest over the cheapest is {_by_task(spread)}",
            max(spread) < 1.25,
        ),
    ]
    return Findings(
        _listed(rows, "task", "strategy"),
        claims,
        _panels(rows, "strategy"),
        METHOD,
        pole.default_costs(),
    )


def _compared(trials: int, key: str, values: tuple[Any, ...]) -> Rows:
    """Return both tasks' figures for each value of the learner's keys that end with `key`."""
    keys = [key] if key.startswith("actor") else [f"actor_{key}", f"critic_{key}"]
    return {
        (task, str(value)): searched(Lab(name, {f"learner.{k}": value for k in keys}), trials)
        for (task, name), value in product(TASKS.items(), values)
    }


def actor_output(trials: int) -> Findings:
    """A sigmoid against a linear output on the actor"""
    rows = _compared(trials, "actor_output", ("tanh", "linear"))
    ratios = [_ratio(rows[task, "linear"], rows[task, "tanh"], "cost") for task in TASKS]
    claim = Claim(
        "A sigmoid gives better controllers",
        f"linear's cost over its is {_by_task(ratios)}",
        min(ratios) > 1.05,
    )
    chosen = f"{METHOD}{SEARCHED} A linear output is clipped at the limit."
    return Findings(
        _listed(rows, "task", "output"),
        [claim],
        _panels(rows, "output"),
        chosen,
        pole.default_costs(),
    )


def cart_inputs(trials: int) -> Findings:
    """Telling the networks of the cart, on Theta-only"""
    rows: Rows = {
        ("Theta-only", label): searched(
            Lab("pole-dhp", {f"learner.{k}_inputs": names for k in ("actor", "critic")}), trials
        )
        for label, names in (("pole", POLE), ("cart and pole", CART + POLE))
    }
    without, told = (row["balanced"] for row in rows.values())
    claim = Claim(
        "The cart's inputs make it less likely to converge",
        f"{told:.0%} balance, against {without:.0%}",
        told < without - 0.05,
    )
    return Findings(
        _listed(rows, "task", "inputs"),
        [claim],
        _panels(rows, "inputs"),
        METHOD + SEARCHED,
        pole.default_costs("Theta-only"),
    )


def hidden_units(trials: int) -> Findings:
    """One hidden unit against three"""
    rows = _compared(trials, "hidden", (1, 3))
    ratios = [_ratio(rows[task, "1"], rows[task, "3"], "cost") for task in TASKS]
    one, three = rows["Theta-only", "1"]["drops"], rows["Theta-only", "3"]["drops"]
    simple, complex_ = rows["Theta-X", "1"], rows["Theta-X", "3"]
    far = simple["far"] or 0, complex_["far"] or 0
    claims = [
        Claim(
            "One unit controls as well as three",
            f"its cost over theirs is {_by_task(ratios)}",
            max(ratios) < 1.1,
        ),
        Claim("Three train better on Theta-only", f"{three:g} drops against {one:g}", three < one),
        Claim(
            "Three are less likely to learn Theta-X",
            f"{complex_['balanced']:.0%} balance, against {simple['balanced']:.0%}",
            complex_["balanced"] < simple["balanced"] - 0.05,
        ),
        Claim(
            "One generalises better on Theta-X",
            f"{far[0]:.0%} hold 38°, against {far[1]:.0%}",
            far[0] > far[1] + 0.05,
        ),
    ]
    return Findings(
        _listed(rows, "task", "hidden"),
        claims,
        _panels(rows, "hidden units"),
        METHOD + SEARCHED,
        pole.default_costs(),
    )


def smallest(task: str, plant: str, accelerations: str) -> dict[str, Any]:
    """Return overrides for one hidden unit, with accelerations into neither, critic or both."""
    plain, extra = POLE, ["angle_acceleration"]
    if task == "Theta-X":
        plain, extra = CART + plain, ["acceleration", *extra]
    learner = {
        "actor_hidden": 1,
        "critic_hidden": 1,
        "actor_inputs": plain + extra * (accelerations == "both"),
    }
    learner["critic_inputs"] = plain + extra * (accelerations != "neither")
    return pole.with_accelerations(plant) | {
        f"learner.{key}": each for key, each in learner.items()
    }


def minimal_networks(trials: int) -> Findings:
    """The smallest networks on the discrete map and the continuous plant"""
    rows: Rows = {
        (task, plant, told): searched(Lab(name, smallest(task, plant, told)), trials)
        for (task, name), plant, told in product(
            TASKS.items(), ("discrete_map", "continuous"), ("neither", "critic", "both")
        )
    }

    def shares(plant: str, told: str) -> list[float]:
        return [rows[task, plant, told]["balanced"] for task in TASKS]

    def ratios(told: str, figure: str) -> list[float]:
        return [
            _ratio(rows[task, "continuous", told], rows[task, "continuous", "neither"], figure)
            for task in TASKS
        ]

    plain, lacking, told = (
        shares("continuous", "neither"),
        shares("discrete_map", "neither"),
        shares("discrete_map", "critic"),
    )
    training, control = ratios("critic", "drops"), ratios("both", "cost")
    claims = [
        Claim(
            "2-1-1 with 2-1-2, and 4-1-1 with 4-1-4, learn the continuous plant",
            _by_task(plain, ".0%"),
            min(plain) >= 0.5,
        ),
        Claim("They do not learn the discrete map", _by_task(lacking, ".0%"), max(lacking) < 0.1),
        Claim("They do with a 3-1-3 or 6-1-6 critic", _by_task(told, ".0%"), min(told) >= 0.5),
        Claim(
            "Accelerations help the critic on the continuous plant",
            f"drops change by {_by_task(training)}",
            max(training) < 0.95,
        ),
        Claim(
            "Accelerations give better actors",
            f"cost changes by {_by_task(control)}",
            max(control) < 0.95,
        ),
    ]
    chosen = (
        f"{METHOD}{SEARCHED} On the discrete map, force reaches the speeds a period late. "
        "Learning means half of the seeds."
    )
    return Findings(
        _listed(rows, "task", "plant", "accelerations"),
        claims,
        _panels(rows, "accelerations into"),
        chosen,
        pole.default_costs(),
    )


def sampling_periods(trials: int) -> Findings:
    """Six sampling periods under the same gains"""
    rows: Rows = {
        (task, period): measure(Lab(name, {"period": period}), fresh(trials))
        for (task, name), period in product(TASKS.items(), PERIODS)
    }
    claims = []
    for words, figure in (("Control", "cost"), ("Training", "training_cost")):
        coarse, fine = (
            [_ratio(rows[task, p], rows[task, 0.0125], figure) for task in TASKS]
            for p in (0.05, 0.003125)
        )
        claims += [
            Claim(
                f"{words} improves as the period falls",
                f"0.05 s over 0.0125 s is {_by_task(coarse, '.3g')}",
                min(coarse) > 1.05,
            ),
            Claim(
                f"{words} levels off by 0.0125 s",
                f"0.003125 s over that is {_by_task(fine, '.3g')}",
                all(0.7 < each < 1.3 for each in fine),
            ),
        ]
    costs = ", ".join(pole.default_cost("cartpole-dhp", period) for period in PERIODS)
    default = f"On Theta-X its `cost` at the six periods is {costs}."
    return Findings(
        _listed(rows, "task", "period"),
        claims,
        _panels(rows, "period, s", logarithmic="x"),
        METHOD,
        default,
    )


def convergence_map(trials: int) -> Findings:
    """The gains and initial weights from which training converges"""
    rows, panels, claims = list[dict[str, Any]](), [], []
    for (task, name), strategy in product(TASKS.items(), STRATEGIES):
        lab, cells = Lab(name, {"learner.strategy": strategy}), {}
        for weights, scale in product((0.01, 0.03, 0.1, 0.3, 1), (0.1, 0.3, 1, 3, 10)):
            gains = {
                key: scale * getattr(lab.learner, key) for key in ("actor_gain", "critic_gain")
            }
            cells[f"weights within ±{weights}", scale] = measure(
                lab, fresh(trials), pole.ANGLES, initial_weights=weights, **gains
            )
        for label in dict.fromkeys(key[0] for key in cells):
            shares = {
                f"gains ×{scale}": row["balanced"]
                for (key, scale), row in cells.items()
                if key == label
            }
            rows.append({"task": task, "strategy": strategy, "initial": label} | shares)
        panel = _panels(cells, "multiple of the shipped gains", "balanced", logarithmic="x")[0]
        panels.append(panel._replace(title=f"{task}, strategy {strategy}"))
        sure = int(np.sum([row["balanced"] == 1 for row in cells.values()]))
        claims.append(
            Claim(
                f"Some settings always converge: {task}, strategy {strategy}",
                f"{sure} of 25 do",
                sure > 0,
            )
        )
    return Findings(rows, claims, panels, METHOD, pole.default_costs())


def training_angles(trials: int) -> Findings:
    """Training on small angles, on large ones, and from small to large"""
    courses = {f"to {10 * k:g}°": [k * each for each in pole.ANGLES] for k in (0.1, 1, 2, 3, 4)}
    courses["5° rising to 40°"] = [5, -10, 17, -25, 32, -40]
    rows: Rows = {
        (task, label): measure(lab, fresh(trials), angles)
        for task, lab in ((task, Lab(name, {})) for task, name in TASKS.items())
        for label, angles in courses.items()
    }

    def gain(first: str, second: str, figure: str) -> list[float]:
        return [
            (rows[task, first][figure] or 0) - (rows[task, second][figure] or 0) for task in TASKS
        ]

    harder, rising, narrow = (
        gain("to 40°", "to 10°", "balanced"),
        gain("5° rising to 40°", "to 40°", "balanced"),
        gain("to 1°", "to 10°", "far"),
    )
    claims = [
        Claim(
            "Larger angles are less likely to converge",
            f"40° changes `balanced` by {_by_task(harder, '+.0%')}",
            sum(harder) < -0.05 and max(harder) <= 0,
        ),
        Claim(
            "Too little stimulus generalises poorly",
            f"1° changes `far` by {_by_task(narrow, '+.0%')}",
            sum(narrow) < -0.05 and max(narrow) <= 0,
        ),
        Claim(
            "It is better to go from small to large",
            f"that changes `balanced` by {_by_task(rising, '+.0%')}",
            sum(rising) > 0.05 and min(rising) >= 0,
        ),
    ]
    return Findings(
        _listed(rows, "task", "angles"),
        claims,
        _panels(rows, "training angles", "balanced", "far"),
        METHOD,
        pole.default_costs(),
    )


EXPERIMENTS = {
    "strategies": Experiment(strategies, 100),
    "actor-output": Experiment(actor_output, 50),
    "cart-inputs": Experiment(cart_inputs, 50),
    "hidden-units": Experiment(hidden_units, 50),
    "minimal-networks": Experiment(minimal_networks, 50),
    "sampling-periods": Experiment(sampling_periods, 30),
    "convergence-map": Experiment(convergence_map, 20),
    "training-angles": Experiment(training_angles, 50),
}
