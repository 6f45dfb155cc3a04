"""What a scenario's sections are made of: the types of their values, and known keys."""

import math
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from dhpctl.config.origin import suggest

MAX_OBSERVATIONS = 128
MAX_ACTIONS = 32


class Misplaced(ValueError):
    """A fault that belongs to one key of the section being checked."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _two(value: Any) -> Any:
    if isinstance(value, str | dict) or not hasattr(value, "__len__") or len(value) != 2:
        raise ValueError("this needs two numbers. Write [lower, upper], with decimal points.")
    return value


def _ordered(pair: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = pair
    if low is not None and high is not None:
        if low > high:
            raise ValueError(
                f"the lower end ({low:g}) is above the upper ({high:g}). Write [{high:g}, {low:g}]."
            )
        if low == high:
            raise ValueError(f"both ends are {low:g}. Write [lower, upper] with room between.")
    return pair


def _open_ends(value: Any) -> Any:
    """Read an infinite limit as no limit."""
    endless = ("inf", "infinity")
    return [None if str(end).lower().lstrip("+-.") in endless else end for end in _two(value)]


def _number_or_span(value: Any) -> Any:
    return _two(value) if isinstance(value, list | tuple) else (value, value)


def number_or_hold(value: Any) -> Any:
    try:
        if value in ("hold", None) or math.isfinite(float(value)):
            return value
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{value!r} is not a safe action. Write a number, or hold.")


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Span = Annotated[tuple[float, float], BeforeValidator(_two), AfterValidator(_ordered)]
Limits = Annotated[
    tuple[float | None, float | None], BeforeValidator(_open_ends), AfterValidator(_ordered)
]
Draw = Annotated[tuple[float, float], BeforeValidator(_number_or_span)]
Hidden = Annotated[
    list[Annotated[int, Field(ge=1, le=256)]], BeforeValidator(listed), Field(max_length=4)
]
Integrator = Literal["rk4", "euler", "discrete"]
Clock = Literal["lockstep", "realtime"]


class Section(BaseModel):
    """A mapping whose keys are all known."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in map(str, data):
            if key in cls.model_fields:
                continue
            if "\xa0" in key:
                cure = "It holds a non-breaking space; type an ordinary one."
            elif ":" in key:
                cure = "Put a space after the colon."
            elif key.isdigit():
                cure = "Write decimals with a point, not a comma."
            else:
                cure = suggest(key, cls.model_fields)
            raise Misplaced(key, f"unknown key. {cure}")
        return {key: value for key, value in data.items() if value is not None}
