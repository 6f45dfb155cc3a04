"""The keys of a scenario, each declared once with its type and default."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dhpctl.config.origin import Key, Origin, suggest
from dhpctl.errors import InputError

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


def _number_or_hold(value: Any) -> Any:
    try:
        if value in ("hold", None) or math.isfinite(float(value)):
            return value
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{value!r} is not a safe action. Write a number, or hold.")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Span = Annotated[tuple[float, float], BeforeValidator(_two), AfterValidator(_ordered)]
Limits = Annotated[
    tuple[float | None, float | None], BeforeValidator(_open_ends), AfterValidator(_ordered)
]
Draw = Annotated[tuple[float, float], BeforeValidator(_number_or_span)]
Hidden = Annotated[
    list[Annotated[int, Field(ge=1, le=256)]], BeforeValidator(_listed), Field(max_length=4)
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
    safe: Annotated[float | Literal["hold"] | None, BeforeValidator(_number_or_hold)] = None
    unit: str | None = None


class Model(Section):
    """What the controller believes about the plant."""

    source: str
    parameters: dict[str, float] = {}
    estimate: Annotated[list[str], BeforeValidator(_listed)] = []
    integrator: Integrator = "rk4"
    substeps: Annotated[int, Field(ge=1, le=1024)] | None = None
    states: Annotated[dict[str, State], Field(max_length=MAX_OBSERVATIONS)] = {}
    output: str | None = None
    explore: Annotated[int, Field(ge=10, le=100_000)] | None = None

    @property
    def learned(self) -> bool:
        """Whether the model comes from the plant's behaviour, and not from equations."""
        return self.source == "learned"


class Gains(Section):
    """What one observation's error adds to one action: its size, integral and rate count."""

    p: float = 0.0
    i: float = 0.0
    d: float = 0.0


def _proportional(value: Any) -> Any:
    return value if isinstance(value, dict | Gains) else {"p": value}


class Baseline(Section):
    """A controller that the user trusts, and when the guard turns to it."""

    gains: Annotated[
        dict[str, dict[str, Annotated[Gains, BeforeValidator(_proportional)]]], Field(min_length=1)
    ]
    bias: dict[str, float] = {}
    lookahead: Positive | None = None
    calm: Positive | None = None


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
    return [str(each) if type(each) is int else each for each in _listed(value)]


class Plant(Section):
    """The simulated plant. The controller never reads this section."""

    source: str | None = None
    parameters: dict[str, float] = {}
    integrator: Integrator | None = None
    step: Positive | None = None
    states: Annotated[dict[str, State], Field(max_length=MAX_OBSERVATIONS)] = {}
    output: str | None = None
    inputs: dict[str, float] = {}
    start: Annotated[list[dict[str, Draw]], BeforeValidator(_listed)] = []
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


class Practice(Section):
    """How one of the papers' learners trains on the model."""

    starts: Annotated[list[dict[str, float]], BeforeValidator(_listed), Field(min_length=1)] = [{}]
    seconds: Positive
    passes: Annotated[int, Field(ge=1, le=10**7)] = 1


Names = Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]
Activation = Literal["tanh", "linear"]


class Learner(Section):
    """The method and its settings. What is left out is chosen from the problem."""

    method: Literal["vgl", "dhp", "td", "sarsa", "lqr"] = "vgl"
    actor_hidden: Hidden | None = None
    critic_hidden: Hidden | None = None
    actor_gain: Positive | None = None
    critic_gain: Positive | None = None
    discount: Annotated[float, Field(gt=0, le=1)] | None = None
    trace: Annotated[float, Field(ge=0, le=1)] | None = None
    max_updates: Annotated[int, Field(ge=1)] | None = None
    # The rest are for the papers' learners.
    strategy: Annotated[int, Field(ge=1)] | None = None
    epoch: Annotated[int, Field(ge=1)] | None = None
    biases: bool | None = None
    shortcuts: bool | None = None
    initial_weights: Positive | None = None
    critic: Literal["vector", "value"] | None = None
    policy: Literal["actor", "greedy"] | None = None
    actor_inputs: Names | None = None
    critic_inputs: Names | None = None
    actor_output: Activation | None = None
    critic_output: Activation | None = None
    value: str | None = None
    value_weights: Annotated[int, Field(ge=1, le=1000)] | None = None
    noise: NonNegative | None = None
    horizon: Annotated[int, Field(ge=1)] | None = None
    terminal: str | None = None
    practice: Practice | None = None

    @property
    def classic(self) -> bool:
        """Whether this is one of the papers' per-sample learners."""
        return self.method in ("dhp", "td", "sarsa")

    @property
    def trains(self) -> bool:
        """Whether it trains on the model before it meets the plant."""
        return self.method == "vgl" or self.practice is not None

    def filled(self, states: int) -> "Learner":
        """Return this with its method's fixed defaults. What stays None comes from the model."""
        defaults: dict[str, Any] = {}
        if self.method == "vgl":
            hidden = [32 if states <= 16 else 64] * 2
            defaults = {
                "actor_hidden": hidden,
                "critic_hidden": hidden,
                "actor_gain": 0.008,
                "critic_gain": 0.005,
            }
        elif self.classic:
            defaults = {
                "actor_hidden": [3],
                "critic_hidden": [3],
                "actor_gain": 0.14,
                "critic_gain": 0.07,
            }
            defaults |= {
                "discount": 1.0,
                "strategy": 4 if self.method == "dhp" else 1,
                "critic": "vector" if self.method == "dhp" and not self.value else "value",
                "policy": "actor",
                "actor_output": "tanh",
                "critic_output": "linear",
                "shortcuts": False,
                "epoch": 20,
                "biases": False,
                "initial_weights": 0.09,
            }
        return self.model_copy(
            update={k: each for k, each in defaults.items() if getattr(self, k) is None}
        )


class Expectations(Section):
    """What `dhpctl test` requires of the adaptive controller, for every seed."""

    seeds: Annotated[int, Field(ge=1, le=1000)] = 5
    failures: Annotated[int, Field(ge=0)] = 0
    recovery: Positive | None = None
    tolerance: Positive = 0.05
    cost: Positive | None = None
    cost_ratio: Positive | None = None


def _source_alone(value: Any) -> Any:
    return {"source": value} if isinstance(value, str) else value


class Scenario(Section):
    """A control problem, and optionally a simulated plant to try it on."""

    period: Positive
    clock: Clock | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    adapt: bool = True
    delay: Annotated[int, Field(ge=0, le=1000)] = 0
    duration: Positive | None = None
    observations: Annotated[
        dict[str, Observation], Field(min_length=1, max_length=MAX_OBSERVATIONS)
    ]
    actions: Annotated[dict[str, Action], Field(min_length=1, max_length=MAX_ACTIONS)]
    inputs: Annotated[dict[str, Input], Field(max_length=MAX_ACTIONS)] = {}
    model: Annotated[Model, BeforeValidator(_source_alone)]
    cost: str | None = None
    baseline: Baseline | None = None
    learner: Learner = Field(default_factory=Learner)
    plant: Annotated[Plant, BeforeValidator(_source_alone)] = Field(default_factory=Plant)
    test: Expectations = Field(default_factory=Expectations)

    _origin: Origin = PrivateAttr(default_factory=Origin)

    @field_validator("baseline", mode="before")
    @classmethod
    def _rows_by_name(cls, data: Any, info: ValidationInfo) -> Any:
        """Give the entries of a gain matrix's rows their observations' names."""
        gains = data.get("gains") if isinstance(data, dict) else None
        if not isinstance(gains, dict | list) or not {"observations", "actions"} <= set(info.data):
            return data

        def named(values: Any, section: str) -> Any:
            names = info.data[section]
            if isinstance(values, list) and len(values) != len(names):
                raise Misplaced("gains", f"a list needs one entry for each of: {', '.join(names)}.")
            return dict(zip(names, values, strict=True)) if isinstance(values, list) else values

        rows = named(gains, "actions").items()
        return data | {"gains": {action: named(row, "observations") for action, row in rows}}

    @property
    def name(self) -> str:
        """The file's name without its ending."""
        return Path(self._origin.name).stem

    @property
    def folder(self) -> Path:
        """What `source` and `cost` files are relative to."""
        return self._origin.folder

    @property
    def states(self) -> Mapping[str, State | Observation]:
        """What the model's x holds."""
        return self.model.states or self.observations

    @property
    def measured(self) -> list[str]:
        """The names of what a plant sends each period: the observations, then the inputs."""
        return [*self.observations, *self.inputs]

    @property
    def units(self) -> dict[str, str]:
        """The unit of each signal that has one."""
        units = {name: each.unit for name, each in self.observations.items() if each.unit}
        units |= {name: each.unit for name, each in self.inputs.items() if each.unit}
        return units | {name: each.unit for name, each in self.actions.items() if each.unit}

    @property
    def exploring_periods(self) -> int:
        """For how long a plant with no model is explored, if that proves enough."""
        return self.model.explore or max(250, 15 * (len(self.measured) + len(self.actions)))

    @property
    def guard_times(self) -> tuple[float, float]:
        """The baseline's `lookahead` and `calm`, in seconds."""
        lookahead, calm = (self.baseline.lookahead, self.baseline.calm) if self.baseline else (0, 0)
        return lookahead or (10 + self.delay) * self.period, calm or 25 * self.period

    def as_lqr(self) -> "Scenario":
        """Return this under saturated LQR alone, to compare with."""
        changes = {"learner": Learner(method="lqr"), "baseline": None, "clock": "lockstep"}
        return self.model_copy(update=changes | {"adapt": True})

    def simulated(self) -> "Scenario":
        """Return this with equations: a model that is to be learned gives way to the plant's."""
        if not self.model.learned or self.plant.adapter:
            return self
        if self.plant.source is None:
            raise self.error(
                ("plant",), "a learned model has no equations to simulate. Add `plant.source`."
            )
        model = Model(
            source=self.plant.source,
            parameters=self.model.parameters | self.plant.parameters,
            integrator="discrete" if self.plant.integrator == "discrete" else "rk4",
            states=self.plant.states,
            output=self.plant.output,
        )
        return self.as_lqr().model_copy(update={"model": model, "clock": self.clock})

    def error(self, key: Key, message: str) -> InputError:
        """Return an error that names the file and the line of `key`."""
        return self._origin.error(key, message)
