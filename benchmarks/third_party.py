"""Other people's plants, behind one small interface, each with a scenario that has no model."""

import random
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import NamedTuple

import gymnasium
import numpy as np

#: From (observation, target, end) to the action.
Control = Callable[[list[float], dict[str, float] | None, str | None], list[float]]


class Outcome(NamedTuple):
    """An episode's rewards, and whether it ended in a failure."""

    rewards: list[float]
    failed: bool


class Gym:
    """A Gymnasium environment. Its actions may be applied `delay` periods late."""

    def __init__(self, name: str, delay: int = 0) -> None:
        self.plant, self.delay = gymnasium.make(name), delay

    def read(self, raw: np.ndarray) -> tuple[list[float], dict[str, float] | None]:
        return raw.tolist(), None

    def episode(self, control: Control, seed: int, most: int = 10**9) -> Outcome:
        """Run until the episode ends, or `most` states have been sent."""
        raw, rewards = self.plant.reset(seed=seed)[0], []
        pending = [np.zeros(self.plant.action_space.shape)] * self.delay
        failed = over = False
        while not (failed or over or len(rewards) >= most - 1):
            pending.append(np.array(control(*self.read(raw), None)))
            raw, reward, failed, over, _ = self.plant.step(pending.pop(0))
            rewards.append(self.score(raw, reward))
        control(*self.read(raw), "failed" if failed else "timeout")
        return Outcome(rewards, bool(failed))

    def score(self, raw: np.ndarray, reward: float) -> float:
        return float(reward)

    def practise(self, control: Control, steps: int, seed: int) -> int:
        """Send exactly `steps` states, and return how many episodes failed."""
        failures = 0
        while steps > 0:
            outcome = self.episode(control, 10_000 + 1000 * seed + steps, steps)
            steps, failures = steps - len(outcome.rewards) - 1, failures + outcome.failed
        return failures


class Pendulum(Gym):
    def __init__(self) -> None:
        super().__init__("Pendulum-v1")

    def read(self, raw: np.ndarray) -> tuple[list[float], None]:
        return [float(np.arctan2(raw[1], raw[0])), float(raw[2])], None


class Motor(Gym):
    """gym-electric-motor's PMSM current control, in amperes. It scores the mean absolute error."""

    def __init__(self) -> None:
        import gym_electric_motor
        from gym_electric_motor.physical_system_wrappers import DqToAbcActionProcessor

        wrappers = (DqToAbcActionProcessor.make("PMSM"),)
        self.plant, self.delay = (
            gym_electric_motor.make(
                "Cont-CC-PMSM-v0", physical_system_wrappers=wrappers, visualization=()
            ),
            0,
        )
        self._currents = [self.plant.unwrapped.state_names.index(f"i_s{axis}") for axis in "dq"]

    def read(self, raw: tuple) -> tuple[list[float], dict[str, float]]:
        self._wanted = 400 * raw[1]
        return (400 * raw[0][self._currents]).tolist(), dict(
            zip(("d", "q"), self._wanted.tolist(), strict=True)
        )

    def score(self, raw: tuple, reward: float) -> float:
        return float(np.abs(400 * raw[0][self._currents] - self._wanted).mean())


class Heaters:
    """`tclab.TCLabModel`, which is never reset."""

    def __init__(self, seed: int) -> None:
        import tclab

        random.seed(seed)
        with redirect_stdout(None):
            self.lab, self._time = tclab.TCLabModel(synced=False), 0.0

    def run(self, control: Control, steps: int, target: list[float] | None = None) -> np.ndarray:
        """Return the readings of `steps` periods."""
        readings, wanted = [], target and dict(zip(("first", "second"), target, strict=True))
        for _ in range(steps):
            readings.append([self.lab.T1, self.lab.T2])
            first, second = control(readings[-1], wanted, None)
            self.lab.Q1(first), self.lab.Q2(second)
            self._time, wanted = self._time + 10, None
            self.lab.update(self._time)
        return np.array(readings)
