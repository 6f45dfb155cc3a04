"""Cost, beside the frozen controller's and LQR's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dhpctl.report import blocks
from dhpctl.report.bench import LONGEST, RIVALS, TIMED, Bench, Tried
from dhpctl.report.blocks import GREY, INK, NO_STEPS, RED, Absent, Block, Chart, Spec, Table, axis
from dhpctl.report.envelope import Envelope
from dhpctl.report.runs import Run

#: Episodes that line up are drawn side by side, in up to this many bars.
BARS = 60
HEIGHT, POINTS = 300, 400

_RIVALS = (
    "Frozen is the controller as the run began, with learning off. LQR is saturated, and does "
    "not adapt."
)
_ON_THE_MODEL = (
    " On the model, they and the last controller run on the latest model, for the last targets, "
    f"from the first recorded starts, for up to {LONGEST:,} steps."
)


class Account(NamedTuple):
    """One controller's episodes. `key` is one of `RIVALS`."""

    run: Run
    key: str
    episodes: Sequence[dict[str, Any]]

    def column(self, name: str) -> Any:
        """Return every episode's "steps", "cost" or "failed"."""
        return np.array([each[name] for each in self.episodes])


def _accounts(run: Run, bench: Bench | Absent) -> list[Account] | Absent:
    """Return each rival's episodes: on the plant if they were run there, or else on the model."""
    if run.summary:
        found = run.summary | {"dhpctl": run.summary}
        return [Account(run, key, found[key]["episodes"]) for key in RIVALS if found.get(key)]
    if not run.history.steps:
        return NO_STEPS
    if isinstance(bench, Absent):
        return bench
    if bench.problem.learner.horizon:
        return TIMED
    attempts = bench.attempts()
    return [Account(run, key, [each._asdict() for each in attempts[key]]) for key in attempts]


def costs(tried: Tried) -> list[Block]:
    """Return the panel of costs: a table of totals, and a chart of the episodes."""
    accounts, rows, absent = list[Account](), list[list[str]](), list[Block]()
    for run, bench in tried:
        if isinstance(own := _accounts(run, bench), Absent):
            absent.append(Absent(run.said(own.reason, len(tried))))
        else:
            accounts += own
            rows += [_row(each, own[0]) for each in own]
    if not accounts:
        return absent
    learned = any(each.run.summary and each.run.scenario.model.learned for each in accounts)
    note = _RIVALS + " With no model, it explores and learns one, with no baseline." * learned
    note += _ON_THE_MODEL * any(not each.run.summary for each in accounts)
    head = ["Run", "Controller", "On", "Episodes", "Failures", "Cost", "Against dhpctl"]
    table = Table(head, rows, [each.run.colour for each in accounts])
    counts = {(each.run.label, len(each.episodes)) for each in accounts}
    lined_up = len(counts) == len({label for label, _ in counts})
    few = max(count for _, count in counts) * len(accounts) <= BARS
    chart = (_bars if lined_up and few else _totals)(accounts, len(tried) > 1)
    return [note, table, Chart(chart), *absent]


def _row(account: Account, ours: Account) -> list[str]:
    total, base = (each.column("cost").sum() for each in (account, ours))
    failures, more = account.column("failed").sum(), ""
    if account is not ours and (failures or ours.column("failed").any()):
        more = "not comparable: failures cut episodes short"
    elif account is not ours and base > 0:
        more = f"{total / base - 1:+z.1%}" if total < 10 * base else f"{total / base:,.0f} times"
    where = "the plant" if account.run.summary else "the model"
    counts = f"{len(account.episodes):,}", f"{failures:,}"
    return [account.run.label, RIVALS[account.key], where, *counts, blocks.number(total, 5), more]


def _styled(account: Account, several: bool) -> tuple[str, str]:
    """Return an account's name and colour."""
    run, name = account.run, RIVALS[account.key]
    if several:
        return f"{blocks.shortened(run.label, 24)}, {name}", run.colour
    return name, {"frozen": GREY, "lqr": INK}.get(account.key, run.colour)


def _cost_axis(title: str, traces: list[Spec], sizes: Any) -> Spec:
    wide = np.min(sizes) > 0 and np.max(sizes) > 30 * np.quantile(sizes, 0.2, method="lower")
    return blocks.log_axis(title, traces) if wide else axis(title, rangemode="tozero")


def _bars(accounts: list[Account], several: bool) -> Spec:
    traces = list[Spec]()
    for account in accounts:
        (name, colour), cost = _styled(account, several), account.column("cost").astype(float)
        pattern = {"frozen": "/", "lqr": "."}.get(account.key, "") * several
        bar = {"type": "bar", "x": np.arange(1.0, len(cost) + 1), "y": cost}
        style = {
            "name": blocks.plain(name),
            "marker": {"color": colour, "pattern": {"shape": pattern}},
        }
        words = {
            "text": ["failed" * each for each in account.column("failed").tolist()],
            "textposition": "outside",
            "textfont": {"color": RED},
            "constraintext": "none",
            "cliponaxis": False,
        }
        traces.append(bar | style | words)
    sizes = np.hstack([each["y"] for each in traces])
    axes = {"xaxis": axis("episode", dtick=1), "yaxis": _cost_axis("cost", traces, sizes)}
    return blocks.figure(
        traces, HEIGHT + 4 * len(traces), "", bargap=0.3 if len(sizes) > 6 else 0.7, **axes
    )


def _totals(accounts: list[Account], several: bool) -> Spec:
    """Return the cost so far at each episode's end, through time."""
    traces, crosses = list[Spec](), list[Spec]()
    for account in accounts:
        time = np.cumsum(account.column("steps")) * account.run.scenario.period
        total, failed = np.cumsum(account.column("cost")), account.column("failed")
        whole, lost = Envelope(POINTS), Envelope(POINTS)
        whole.add(np.hstack([0, time]), np.hstack([0, total]))
        lost.add(time[failed], total[failed])
        dash = {"frozen": "dash", "lqr": "dot"}.get(account.key, "solid")
        trace = blocks.line(whole.x, whole.y, *_styled(account, several), dash=dash)
        traces.append(trace | {"mode": "lines+markers", "marker": {"size": 7}})
        if not lost.empty:
            crosses.append(blocks.dots(lost.x, lost.y, "failure", RED, "x-thin", 7))
    finals = [each["y"][-1] for each in traces]
    axes = {
        "xaxis": axis("time (s), with a dot at each episode's end", rangemode="tozero"),
        "yaxis": _cost_axis("cost so far", traces, finals),
    }
    return blocks.figure(blocks.listed_once(traces + crosses), HEIGHT + 4 * len(traces), "", **axes)
