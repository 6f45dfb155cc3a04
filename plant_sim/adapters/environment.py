"""Gymnasium environments. A signal's name is its index in the flattened observation or action."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from dhpctl.config.origin import suggest
from dhpctl.errors import InputError
from dhpctl.plant_sim.adapters.backend import Backend, Signal


def _signals(space: Any) -> dict[str, Signal]:
    pairs = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    return {
        str(index): Signal(low, high, rest=min(max(0, low), high))
        for index, (low, high) in enumerate(pairs)
    }


class Environment(Backend):
    """Termination is a failure, and truncation is a timeout. Parameters are attributes."""

    def __init__(self, name: str) -> None:
        try:
            self._plant: Any = gymnasium.make(name)
        except (gymnasium.error.Error, ImportError) as error:
            raise InputError(str(error)) from None
        if not isinstance(self._plant.action_space, spaces.Box):
            raise InputError(f"{name} does not have continuous actions. Choose one that does.")
        self.outputs = _signals(spaces.flatten_space(self._plant.observation_space))
        self.inputs = _signals(self._plant.action_space)
        self.period = getattr(self._plant.unwrapped, "dt", None)
        self._seen: list[float] = []

    def fit(self, period: float, step: float | None) -> None:
        if step is not None:
            raise InputError("an environment takes its own steps. Remove `plant.step`.")
        if self.period and not math.isclose(period, self.period, rel_tol=1e-6):
            raise InputError(f"it steps every {self.period:g} s. Set `period` to that.")

    def parameter(self, name: str, changing: bool) -> float:
        own = {k: each for k, each in vars(self._plant.unwrapped).items() if isinstance(each, Real)}
        if name not in own:
            raise InputError(f"the environment has no such number. {suggest(name, own)}")
        return float(own[name])

    def reset(self, seed: int, start: Mapping[str, float], parameters: Mapping[str, float]) -> None:
        vars(self._plant.unwrapped).update(parameters)
        self._see(self._plant.reset(seed=seed)[0])
        self.reward = 0.0

    def advance(self, inputs: Mapping[str, float], changes: Mapping[str, float]) -> str | None:
        vars(self._plant.unwrapped).update(changes)
        space = self._plant.action_space
        action = [inputs.get(name, each.rest) for name, each in self.inputs.items()]
        seen, reward, terminated, truncated, _ = self._plant.step(
            np.array(action, dtype=space.dtype).reshape(space.shape)
        )
        self._see(seen)
        self.reward = (self.reward or 0) + float(reward)
        return "failed" if terminated else "timeout" if truncated else None

    def read(self, names: Sequence[str]) -> list[float]:
        return [self._seen[int(name)] for name in names]

    def _see(self, observation: Any) -> None:
        self._seen = np.ravel(spaces.flatten(self._plant.observation_space, observation)).tolist()  # type: ignore[arg-type]
