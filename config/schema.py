"""The keys of a scenario, each declared once with its type and default."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
)

from dhpctl.config.fields import (
    MAX_ACTIONS,
    MAX_OBSERVATIONS,
    Clock,
    Integrator,
    Misplaced,
    Positive,
    Section,
    listed,
)
from dhpctl.config.learner import Learner
from dhpctl.config.origin import Key, Origin
from dhpctl.config.plant import Plant
from dhpctl.config.signals import Action, Input, Observation, State
from dhpctl.errors import InputError


class Model(Section):
    """What the controller believes about the plant."""

    source: str
    parameters: dict[str, float] = {}
    estimate: Annotated[list[str], BeforeValidator(listed)] = []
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
    def estimated(self) -> list[str]:
        """The parameters that are named in `estimate`, each once."""
        return list(dict.fromkeys(self.model.estimate))

    @property
    def units(self) -> dict[str, str]:
        """The unit of each signal that has one."""
        units = {name: each.unit for name, each in self.observations.items() if each.unit}
        units |= {name: each.unit for name, each in self.inputs.items() if each.unit}
        return units | {name: each.unit for name, each in self.actions.items() if each.unit}

    @property
    def plant_parameters(self) -> dict[str, float]:
        """The parameters that the simulated plant is given.

        A `source` of its own starts from its own values, unless it is the model's file.
        """
        plant, model = self.plant, self.model
        inherits = plant.source is None or (plant.source == model.source and ":" in model.source)
        return (model.parameters if inherits else {}) | plant.parameters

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
