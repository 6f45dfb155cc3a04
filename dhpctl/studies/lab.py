"""A scenario's learner, compiled once and started afresh for trial after trial."""

from collections.abc import Mapping
from typing import Any

from dhpctl.config.loader import load_scenario
from dhpctl.config.origin import SHIPPED
from dhpctl.control.controller import Controller
from dhpctl.control.loop import Loop


class Lab:
    """A shipped scenario with one of the papers' learners, under `overrides`."""

    def __init__(self, name: str, overrides: Mapping[str, Any]) -> None:
        self.name, self.overrides = name, dict(overrides)
        self.controller = Controller(load_scenario(SHIPPED / f"{name}.yaml", overrides))
        loop = self.controller.loop
        assert isinstance(loop, Loop) and loop.classic
        self.classic, self.problem, self.learner = loop.classic, loop.problem, loop.problem.learner

    def restart(self, seed: int, **changes: float) -> None:
        """Draw new weights, under other gains or noise."""
        self.classic.restart(self.learner.model_copy(update=changes), seed)

    def take(self, other: "Lab") -> None:
        """Copy what another lab, with the same networks, has learned."""
        for name, each in self.classic.lasting().items():
            each[:] = other.classic.lasting()[name]
