"""python-control systems. Inputs are held over a period, where its own runs would blend them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import control
import numpy as np
from scipy.integrate import solve_ivp

from dhpctl.config.origin import suggest
from dhpctl.errors import InputError
from dhpctl.plant_sim.adapters.backend import Backend, Signal


class System(Backend):
    """A linear or nonlinear system, in continuous or discrete time. Its states start at 0."""

    def __init__(self, system: Any) -> None:
        if isinstance(system, control.TransferFunction):
            system = control.ss(system)
        if not isinstance(system, control.NonlinearIOSystem):
            raise InputError("name a system from `control.ss`, `control.tf` or `control.nlsys`.")
        self._system, self._parameters = system, dict[str, float]()
        self.outputs, self.inputs = (
            dict.fromkeys(labels, Signal())
            for labels in (system.output_labels, system.input_labels)
        )
        self.period = system.dt if system.dt and system.dt is not True else None
        self._state, self._input = np.zeros(system.nstates or 0), np.zeros(system.ninputs)
        self._time, self._span, self._step = 0.0, 0.0, math.inf

    def startable(self) -> list[str]:
        return list(self._system.state_labels)

    def fit(self, period: float, step: float | None) -> None:
        self._span, self._step = period, self.period or step or period
        if self.period and not math.isclose(round(period / self.period) * self.period, period):
            raise InputError(f"it steps every {self.period:g} s. Make `period` a multiple of that.")

    def parameter(self, name: str, changing: bool) -> float:
        if name not in self._system.params:
            raise InputError(f"it is not in `params`. {suggest(name, self._system.params)}")
        return float(self._system.params[name])

    def reset(self, seed: int, start: Mapping[str, float], parameters: Mapping[str, float]) -> None:
        self._state = np.array([start.get(name, 0.0) for name in self.startable()])
        self._parameters, self._time, self._input[:] = dict(parameters), 0.0, 0

    def advance(self, inputs: Mapping[str, float], changes: Mapping[str, float]) -> str | None:
        self._parameters |= changes
        self._input[:] = [inputs.get(name, 0.0) for name in self.inputs]
        began, self._time = self._time, self._time + self._span
        if self._system.isdtime(strict=True):
            for count in range(round(self._span / (step := self.period or self._span))):
                self._state = self._dynamics(began + count * step, self._state)
            return None
        accuracy = {"rtol": 1e-8, "atol": 1e-11, "max_step": self._step}
        solved = solve_ivp(self._dynamics, (began, self._time), self._state, "LSODA", **accuracy)
        self._state = solved.y[:, -1]
        return None if solved.success else "failed"

    def read(self, names: Sequence[str]) -> list[float]:
        values = self._system.output(self._time, self._state, self._input, self._parameters or None)
        return [float(values[self._system.output_index[name]]) for name in names]

    def _dynamics(self, time: float, state: Any) -> Any:
        return self._system.dynamics(time, state, self._input, self._parameters or None)
