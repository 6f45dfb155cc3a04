"""What an adapter offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Signal(NamedTuple):
    """What a tool says of one signal. `rest` is an input's value until it is set."""

    low: float = -math.inf
    high: float = math.inf
    unit: str | None = None
    rest: float = 0.0


class Backend(ABC):
    """A plant in its own tool's terms. Faults in what the user gave raise `InputError`.

    `period` is its own step, if it has one. With `ordered`, signals may be matched by position.
    """

    outputs: dict[str, Signal]
    inputs: dict[str, Signal]
    period: float | None = None
    ordered = True
    #: The sum of the episode's rewards, if the tool gives any.
    reward: float | None = None

    def readable(self) -> list[str]:
        """Return every name that `read` takes."""
        return list(self.outputs)

    def startable(self) -> list[str]:
        """Return the names that a start may set."""
        return []

    @abstractmethod
    def fit(self, period: float, step: float | None) -> None:
        """Prepare to be stepped at `period`, in parts no longer than `step`."""

    @abstractmethod
    def parameter(self, name: str, changing: bool) -> float:
        """Return a parameter's own value. With `changing`, it must be one that can change."""

    @abstractmethod
    def reset(self, seed: int, start: Mapping[str, float], parameters: Mapping[str, float]) -> None:
        """Begin an episode."""

    @abstractmethod
    def advance(self, inputs: Mapping[str, float], changes: Mapping[str, float]) -> str | None:
        """Change parameters, hold the inputs for a period, and return any `end` that comes."""

    @abstractmethod
    def read(self, names: Sequence[str]) -> list[float]:
        """Return present values."""
