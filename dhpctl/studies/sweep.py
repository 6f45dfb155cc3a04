"""A scenario run under many settings and seeds."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from dhpctl.studies import results
from dhpctl.studies.bundle import Bundle
from dhpctl.studies.plots import Panel, Series, draw
from dhpctl.studies.pools import Trials
from dhpctl.studies.trial import FIGURES, Row

Pool = Callable[[Bundle, Trials], Iterator[tuple[str, Row]]]


class Sweep(NamedTuple):
    """Each of `settings`, on top of `fixed`, for each of `seeds`. `drawn` are the random keys."""

    source: str
    fixed: dict[str, Any]
    settings: list[dict[str, Any]]
    drawn: list[str]
    seeds: range

    def run(
        self, pool: Pool, folder: Path, progress: Callable[[int, int], None]
    ) -> tuple[list[Row], list[Row]]:
        """Run what the folder does not already hold, write it all, and return rows and summary."""
        pairs = [(each, seed) for each in self.settings for seed in self.seeds]
        given = [self.fixed | each | {"seed": seed, "clock": "lockstep"} for each, seed in pairs]
        keys = [json.dumps(each) for each in given]
        bundle = Bundle.of(self.source, self._naming_files())
        with results.journal(folder, bundle.digest) as journal:
            left = {k: each for k, each in zip(keys, given, strict=True) if k not in journal.rows}
            progress(done := len(keys) - len(left), len(keys))
            for count, (key, row) in enumerate(pool(bundle, left) if left else (), start=1):
                journal.add(key, row)
                progress(done + count, len(keys))
            columns = {
                _column(key): results.plain([each[key] for each, _ in pairs])
                for key in self.settings[0]
            }
            names = list(columns)
            columns["seed"] = [seed for _, seed in pairs]
            columns |= {name: [journal.rows[k][name] for k in keys] for name in (*FIGURES, "error")}
            rows = [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
            summary = results.summary(rows, names)
            results.write_tables(folder / "results", rows)
            results.write_tables(folder / "summary", summary)
            draw(folder / "sweep.png", self._panels(summary, names))
        return rows, summary

    def _naming_files(self) -> list[dict[str, Any]]:
        """Return the fixed overrides, and those settings that may name other files."""
        naming = [
            {k: v for k, v in each.items() if ":" in str(v) or ".fmu" in str(v).lower()}
            for each in self.settings
        ]
        return [self.fixed | each for each in [{}, *{repr(each): each for each in naming}.values()]]

    def _panels(self, summary: list[Row], names: list[str]) -> list[Panel]:
        panels = []
        for name in names or ["trials"]:
            others = [each for each in names if each != name and each not in self.drawn]
            groups: dict[str, list[Row]] = {}
            for line in sorted(summary, key=lambda line: line[name]):
                groups.setdefault(", ".join(f"{k} {line[k]}" for k in others), []).append(line)
            values = [line[name] for line in summary]
            wide = not isinstance(values[0], str) and 0 < 30 * min(values) < max(values)
            for figure in results.SUMMED:
                series = []
                for label, lines in groups.items():
                    x, y, margins = (
                        [row[k] for row in lines] for k in (name, figure, f"{figure}_margin")
                    )
                    series.append(Series(label, x, y, margins, dots=bool(self.drawn)))
                title = "Mean over seeds, with its 95% interval"
                panels.append(Panel(title, name, figure, series, "x" * wide))
        return panels


def _column(key: str) -> str:
    """Return a setting's column. `cost` is both a key of the scenario and a figure."""
    return f"scenario.{key}" if key in FIGURES else key
