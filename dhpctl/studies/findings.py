"""What an experiment gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dhpctl.studies.plots import Panel


class Claim(NamedTuple):
    """What a paper says, the figure found here, and whether that bears it out."""

    claim: str
    found: str
    reproduced: bool


class Findings(NamedTuple):
    """`chosen` is what the paper left open. `default` is how the default learner does."""

    rows: list[dict[str, Any]]
    claims: list[Claim]
    panels: list[Panel]
    chosen: str
    default: str | None = None


class Experiment(NamedTuple):
    """A run of some number of trials, and the usual number. `run`'s docstring is its title."""

    run: Callable[[int], Findings]
    trials: int
