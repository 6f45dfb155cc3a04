"""The report's page: its panels, and the one file that holds them with all that they need."""

import base64
from collections.abc import Callable
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader

from dhpctl.arrays import Array
from dhpctl.report import maps, signals
from dhpctl.report.animation import animation
from dhpctl.report.bench import TIMED, Bench
from dhpctl.report.blocks import Absent, Block, Chart, Film, Table, number
from dhpctl.report.costs import costs
from dhpctl.report.curves import learning
from dhpctl.report.runs import Run
from dhpctl.report.survey import Survey
from dhpctl.report.timing import timing

#: Near the top of every report, so that no other page is ever replaced.
SIGNATURE = '<meta name="generator" content="dhpctl report">'


class Panel(NamedTuple):
    """What a panel shows, and the reasons for what it does not."""

    title: str
    blocks: list[Block]
    reasons: list[str]

    @classmethod
    def of(cls, title: str, blocks: list[Block]) -> "Panel":
        """Return a panel, given its blocks and reasons together."""
        reasons = dict.fromkeys(each.reason for each in blocks if isinstance(each, Absent))
        return cls(title, [each for each in blocks if not isinstance(each, Absent)], list(reasons))


def page(runs: list[Run], others: list[str]) -> str:
    """Return the report of `runs`. `others` are plants that are not among them."""
    tried = [(run, Bench.of(run)) for run in runs]
    surveys = [_survey(bench) for _, bench in tried]

    def each_run(draw: Callable[[Bench, Survey], list[Block]]) -> list[Block]:
        blocks = list[Block]()
        for (run, bench), survey in zip(tried, surveys, strict=True):
            if isinstance(survey, Absent):
                blocks.append(Absent(run.said(survey.reason, len(runs))))
            elif isinstance(bench, Bench):
                note, *charts = draw(bench, survey)
                blocks += [run.said(str(note), len(runs)), *charts]
        return blocks

    panels = [
        Panel.of("Signals", signals.signals(runs)),
        Panel.of("Animation", animation(runs)),
        Panel.of("Cost", costs(tried)),
        Panel.of("Learning", learning(tried)),
        Panel.of("Model", signals.estimates(runs)),
        Panel.of("Actor and costate", each_run(maps.maps)),
        Panel.of("Stability", each_run(maps.stability)),
        Panel.of("Timing", timing(runs)),
    ]
    environment = Environment(loader=PackageLoader("dhpctl.report", ""), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"default": _packed, "separators": (",", ":")}
    environment.tests |= {
        kind.__name__.lower(): kind.__instancecheck__ for kind in (Chart, Film, Table)
    }
    own = files("dhpctl.report")
    return environment.get_template("page.jinja").render(
        signature=SIGNATURE,
        title=", ".join(dict.fromkeys(str(run.recording.about.get("name")) for run in runs)),
        overview=_overview(runs),
        others=others,
        shown=[each for each in panels if each.blocks],
        left_out=[each for each in panels if not each.blocks],
        versions=runs[0].recording.about.get("versions", {}),
        style=(own / "page.css").read_text("utf-8"),
        scripts=[
            each.read_text("utf-8")
            for each in (
                files("plotly") / "package_data/plotly.min.js",
                own / "film.js",
                own / "page.js",
            )
        ],
    )


def _survey(bench: Bench | Absent) -> Survey | Absent:
    if isinstance(bench, Absent):
        return bench
    return TIMED if bench.problem.learner.horizon else Survey(bench)


def _overview(runs: list[Run]) -> Table:
    head = ["Run", "Started", "Method", "Model", "Period (s)", "Time (s)", "Steps", "Episodes"]
    rows = []
    for run in runs:
        history, scenario = run.history, run.scenario
        started = str(run.recording.about.get("started", ""))[:19].replace(
            "T", "\N{NO-BREAK SPACE}"
        )
        method = scenario.learner.method + ("" if scenario.adapt else ", frozen")
        missed = run.summary["deadline_misses"] if run.summary else history.late + history.skipped
        failures = run.summary["failures"] if run.summary else history.failures
        counts = history.steps, len(history.began), failures, missed
        row = [run.label, started, method, scenario.model.source, f"{scenario.period:g}"]
        rows.append([*row, number(history.duration), *(f"{each:,}" for each in counts)])
    return Table([*head, "Failures", "Missed deadlines"], rows, [run.colour for run in runs])


def _packed(values: Array) -> dict[str, str]:
    """Return an array as Plotly's typed ones are written."""
    kind = "f4" if values.dtype == np.float32 else "f8"
    data = base64.b64encode(values.astype(f"<{kind}").tobytes()).decode()
    return {"dtype": kind, "bdata": data, "shape": ",".join(map(str, values.shape))}
