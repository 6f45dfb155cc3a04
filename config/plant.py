"""A scenario's `plant` section: the simulated plant, which the controller never reads."""

from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
)

from dhpctl.config.fields import (
    MAX_OBSERVATIONS,
    Draw,
    Integrator,
    NonNegative,
    Positive,
    Section,
    listed,
)
from dhpctl.config.signals import State


class Event(Section):
    """Something that happens to the simulated plant, unannounced unless it is a target."""

    time: NonNegative
    parameters: dict[str, float] = {}
    state: dict[str, float] = {}
    disturbance: dict[str, float] = {}
    actuator: dict[str, float] = {}
    bias: dict[str, float] = {}
    inputs: dict[str, float] = {}
    over: Positive | None = None
    target: dict[str, float] = {}


def adapter_of(source: str | None) -> str | None:
    """Return the tool that simulates a plant's `source`, if dhpctl does not."""
    tool, colon, _ = (source or "").partition(":")
    if colon and tool in ("gymnasium", "control"):
        return tool
    return "fmu" if (source or "").lower().endswith(".fmu") else None


def _words(value: Any) -> Any:
    return [str(each) if type(each) is int else each for each in listed(value)]


class Plant(Section):
    """The simulated plant. The controller never reads this section."""

    source: str | None = None
    parameters: dict[str, float] = {}
    integrator: Integrator | None = None
    step: Positive | None = None
    states: Annotated[dict[str, State], Field(max_length=MAX_OBSERVATIONS)] = {}
    output: str | None = None
    inputs: dict[str, float] = {}
    start: Annotated[list[dict[str, Draw]], BeforeValidator(listed)] = []
    episode: Positive | None = None
    noise: dict[str, NonNegative] = {}
    quantisation: dict[str, Positive] = {}
    action_noise: dict[str, NonNegative] = {}
    events: list[Event] = []
    signals: dict[
        str, Annotated[list[str], BeforeValidator(_words), Field(min_length=1, max_length=2)]
    ] = {}

    @property
    def adapter(self) -> str | None:
        """The tool that simulates this plant, if dhpctl does not."""
        return adapter_of(self.source)
