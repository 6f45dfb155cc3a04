"""A scenario's `learner` section, and each method's defaults."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
)

from dhpctl.config.fields import Hidden, NonNegative, Positive, Section, listed


class Practice(Section):
    """How one of the papers' learners trains on the model."""

    starts: Annotated[list[dict[str, float]], BeforeValidator(listed), Field(min_length=1)] = [{}]
    seconds: Positive
    passes: Annotated[int, Field(ge=1, le=10**7)] = 1


Names = Annotated[list[str], BeforeValidator(listed), Field(min_length=1)]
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
