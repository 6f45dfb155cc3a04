"""The experiments of Fairbank and Alonso (2012), on the shipped scenario `two-step`."""

from itertools import product
from typing import Any

import numpy as np

from dhpctl.arrays import Array
from dhpctl.learning.classic import REACHED
from dhpctl.studies.findings import Claim, Experiment, Findings
from dhpctl.studies.lab import Lab
from dhpctl.studies.plots import Panel, Series

ALPHAS = (0.01, 0.1, 1.0)
#: Table I: for each algorithm and noise, the success rate and mean iterations at each of `ALPHAS`.
TABLE: dict[tuple[str, float], list[tuple[float, float | None]]] = {
    ("td0", 10): [(0.685, 1081.4), (0, None), (0, None)],
    ("td0", 1): [(1, 1697.8), (0.859, 162.4), (0.03, 189.6)],
    ("td0", 0.1): [(1, 174234), (0.904, 17223), (0.155, 1519.1)],
    ("td0", 0): [(0, None), (0, None), (0, None)],
    ("dhp", 10): [(1, 1734.8), (1, 166.1), (1, 1)],
    ("dhp", 0): [(1, 1738.2), (1, 166.1), (1, 1)],
}
#: A trial succeeds when |w₁| is under the goal. It fails if |w| is wild, or at the last iteration.
GOAL, WILD, ITERATIONS = 1e-7, 1e4, 10**7
START = np.zeros((1, 1))
NETWORKS = {
    "actions.a.limits": [-1, 1],
    "learner": {"critic": "value", "strategy": 1, "horizon": 2, "shortcuts": True, "biases": True}
    | {"actor_hidden": 4, "critic_hidden": 4, "actor_gain": 0.1, "critic_gain": 0.1}
    | {"initial_weights": 1},
}
NOISE, NEAR = 0.25, 0.01


def _iterations(lab: Lab, sigma: float, alpha: float, trials: int) -> Array:
    """Return each trial's iterations, or NaN if it failed."""
    counts = np.zeros(trials)
    for seed in range(trials):
        lab.restart(seed, noise=sigma, critic_gain=alpha)
        count, why = lab.classic.drill_until(START, 2, ITERATIONS, GOAL, WILD)
        counts[seed] = count if why == REACHED else np.nan
    return counts


def _figures(counts: Array) -> dict[str, Any]:
    passed = counts[np.isfinite(counts)]
    mean = float(passed.mean()) if len(passed) else None
    return {"success_rate": len(passed) / len(counts), "mean_iterations": mean}


def td_versus_dhp(trials: int) -> Findings:
    """Table I: TD(0) and DHP under the greedy policy"""
    labs = {"td0": Lab("two-step", {"learner.method": "td"}), "dhp": Lab("two-step", {})}
    rows: list[dict[str, Any]] = [
        {"algorithm": name, "sigma": sigma, "alpha": alpha}
        | _figures(_iterations(labs[name], sigma, alpha, trials))
        | {"paper_success_rate": rate, "paper_mean_iterations": mean}
        for (name, sigma), cells in TABLE.items()
        for alpha, (rate, mean) in zip(ALPHAS, cells, strict=True)
    ]
    rates = max(abs(row["success_rate"] - row["paper_success_rate"]) for row in rows)
    means = max(
        abs((row["mean_iterations"] or 0) / row["paper_mean_iterations"] - 1)
        for row in rows
        if row["paper_success_rate"] >= 0.1
    )
    sure = {
        name: min(
            r["mean_iterations"] for r in rows if (r["algorithm"], r["success_rate"]) == (name, 1)
        )
        for name in labs
    }
    ratio = sure["td0"] / sure["dhp"]
    still = {
        name: [r["success_rate"] for r in rows if (r["algorithm"], r["sigma"]) == (name, 0)]
        for name in labs
    }
    claims = [
        Claim("Table I's success rates", f"at most {100 * rates:.1f} points out", rates <= 0.05),
        Claim("Its mean iterations, where 10% succeed", f"at most {means:.1%} out", means <= 0.05),
        Claim(
            "At its surest and best, DHP is 1,700 times as fast",
            f"{ratio:,.0f} times",
            1500 < ratio < 1900,
        ),
        Claim(
            "With no noise, DHP always succeeds and TD(0) never",
            f"{min(still['dhp']):.0%} and {max(still['td0']):.0%}",
            (min(still["dhp"]), max(still["td0"])) == (1, 0),
        ),
    ]
    panels = [
        Panel(
            title,
            "learning rate",
            title.lower(),
            [
                Series(
                    f"{name}, σ = {sigma:g}", ALPHAS, [row[key] for row in rows[3 * k : 3 * k + 3]]
                )
                for k, (name, sigma) in enumerate(TABLE)
            ],
            scales,
        )
        for title, key, scales in (
            ("Success rate", "success_rate", "x"),
            ("Iterations", "mean_iterations", "xy"),
        )
    ]
    return Findings(
        rows, claims, panels, "A noiseless trial fails as soon as its weights stand still."
    )


def sarsa_and_traces(trials: int) -> Findings:
    """Sarsa and the λ methods on the task of Table I"""
    families = {
        "TD(0)": {
            "TD(0)": ("td", 0),
            "TD(λ)": ("td", 0.9),
            "Sarsa": ("sarsa", 0),
            "Sarsa(λ)": ("sarsa", 0.9),
        },
        "DHP": {"DHP": ("dhp", 0), "VGL(λ)": ("dhp", 0.9)},
    }
    cells, rows, claims, series = list(product((10, 1, 0), ALPHAS)), [], [], []
    for first, family in families.items():
        counts = {}
        for name, (method, trace) in family.items():
            lab = Lab("two-step", {"learner.method": method, "learner.trace": trace})
            counts[name] = np.array([_iterations(lab, *cell, trials) for cell in cells])
            figures = [_figures(each) for each in counts[name]]
            rows += [
                {"algorithm": name, "sigma": s, "alpha": a} | f
                for (s, a), f in zip(cells, figures, strict=True)
            ]
            series.append(Series(name, ALPHAS, [each["mean_iterations"] for each in figures[3:6]]))
        for name in list(family)[1:]:
            same = np.mean(np.nan_to_num(counts[name]) == np.nan_to_num(counts[first]))
            claims.append(
                Claim(
                    f"{name} gives {first}'s results",
                    f"the same count in {same:.1%} of trials",
                    bool(same > 0.99),
                )
            )
    panel = Panel(
        "With σ = 1, each family's lines coincide", "learning rate", "iterations", series, "xy"
    )
    return Findings(rows, claims, [panel], "λ = 0.9. Every method has the same seeds.")


def networks(trials: int) -> Findings:
    """Figure 1: actor and critic as 2-4-1 networks, with and without noise"""
    marks, curves = np.unique(np.geomspace(1, 30_000, 50).astype(int)), {}
    rows: list[dict[str, Any]] = []
    for name, method in (("TD(0)", "td"), ("DHP", "dhp")):
        lab = Lab("two-step", NETWORKS | {"learner.method": method})
        for noise in (0.0, NOISE):
            costs = np.zeros((trials, len(marks)))
            for seed, curve in enumerate(costs):
                lab.restart(seed, noise=noise)
                for index, more in enumerate(np.diff(marks, prepend=0).tolist()):
                    lab.classic.drill(START, 2, more)
                    curve[index] = lab.classic.drill(START, 2, learning=False)[0, 0, 0]
            curves[name, noise], typical = costs.mean(axis=0), np.median(costs, axis=0)
            needed = int(marks[np.argmax(typical < NEAR)]) if typical[-1] < NEAR else None
            row = {"algorithm": name, "sigma": noise, "mean_reward": -costs[:, -1].mean()}
            rows.append(row | {"median_reward": -typical[-1], "iterations": needed})
    still, noisy, quiet, quick = (row["iterations"] for row in rows)
    ends = [f"a median reward of {row['median_reward']:.2g}" for row in rows]
    factor = (noisy or marks[-1].item()) / (quick or np.inf)
    claims = [
        Claim("DHP reaches a reward of 0 with no noise", ends[2], quiet is not None),
        Claim("TD(0) with no noise ends short of it", ends[0], still is None),
        Claim("TD(0) learns with noise", ends[1], noisy is not None),
        Claim("DHP is many times faster", f"{factor:.0f} times", factor > 3),
        Claim("It is faster by a factor like 1,700", f"{factor:.0f} times", factor > 170),
    ]
    panels = [
        Panel(
            f"σ = {noise:g}",
            "iterations",
            "mean reward",
            [
                Series(name, marks.tolist(), (-curves[name, noise]).tolist())
                for name in ("TD(0)", "DHP")
            ],
            "x",
        )
        for noise in (0.0, NOISE)
    ]
    chosen = (
        f"σ = {NOISE}, with the noisy action kept within ±1. Units have biases. Reward is measured "
        f"with no noise, and `iterations` are until its median passes −{NEAR}."
    )
    return Findings(rows, claims, panels, chosen)


EXPERIMENTS = {
    "td-versus-dhp": Experiment(td_versus_dhp, 1000),
    "sarsa-and-traces": Experiment(sarsa_and_traces, 200),
    "networks": Experiment(networks, 100),
}
