"""A scenario's signals: states, inputs, observations and actions."""

import math
from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
)

from dhpctl.config.fields import (
    Limits,
    NonNegative,
    Positive,
    Section,
    Span,
    number_or_hold,
)


class State(Section):
    """One state of a model that is not fully measured."""

    range: Span
    wraps: bool = False
    unit: str | None = None


class Input(Section):
    """One measured signal that the controller cannot set."""

    range: Span
    unit: str | None = None


class Observation(Section):
    """One measured signal."""

    range: Span
    weight: NonNegative = 0.0
    target: float = 0.0
    limits: Limits | None = None
    wraps: bool = False
    unit: str | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        """The limits, infinite where there are none."""
        low, high = self.limits or (None, None)
        return (-math.inf if low is None else low, math.inf if high is None else high)


class Action(Section):
    """One signal that the controller sets."""

    limits: Span
    weight: NonNegative | None = None
    rate_limit: Positive | None = None
    safe: Annotated[float | Literal["hold"] | None, BeforeValidator(number_or_hold)] = None
    unit: str | None = None
