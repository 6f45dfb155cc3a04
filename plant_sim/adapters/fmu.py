"""FMI 2 and 3 co-simulation units, through FMPy. Signals and parameters are their real scalars."""

import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fmpy
from fmpy.fmi1 import FMICallException

from dhpctl.config.origin import suggest
from dhpctl.errors import InputError
from dhpctl.plant_sim.adapters.backend import Backend, Signal


def _signal(variable: Any) -> Signal:
    def given(key: str) -> Any:
        own = getattr(variable, key)
        return getattr(variable.declaredType, key, None) if own is None else own

    low, high = (float(given(key) or end) for key, end in (("min", "-inf"), ("max", "inf")))
    return Signal(low, high, given("unit"), float(variable.start or 0))


def _free(instance: Any) -> None:
    # Left to the end of the process, PythonFMU's clean-up reads freed memory, and may abort it.
    if clean_up := getattr(instance.dll, "finalizePythonInterpreter", None):
        clean_up()
    instance.freeInstance()


class Unit(Backend):
    """Each episode has a new instance, as many units cannot be reset."""

    ordered = False

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"there is no file {path}. Give it relative to the scenario.")
        self._folder = TemporaryDirectory(prefix="dhpctl-")
        try:
            self._about = about = fmpy.read_model_description(path, validate=False)
            fmpy.extract(path, self._folder.name)
        except Exception as error:  # FMPy raises plain exceptions
            raise InputError(f"{path.name} is not an FMU ({error}).") from None
        if about.coSimulation is None or about.fmiVersion.startswith("1"):
            raise InputError(f"export {path.name} again, for co-simulation under FMI 2 or 3.")
        if fmpy.platform not in fmpy.supported_platforms(path):
            raise InputError(f"{path.name} has no binary for {fmpy.platform}. Export it with one.")
        self._variables = {
            each.name: each
            for each in about.modelVariables
            if each.type in ("Real", "Float64", "Float32") and not each.dimensions
        }
        self.outputs, self.inputs = (
            {name: _signal(v) for name, v in self._variables.items() if v.causality == causality}
            for causality in ("output", "input")
        )
        step = about.defaultExperiment and about.defaultExperiment.stepSize
        self.period = float(step) if step else None
        self._unit: Any = None
        self._free: Callable[[], object] = lambda: None
        self._steps, self._count, self._step = 1, 0, 0.0

    def readable(self) -> list[str]:
        return list(self._variables)

    def startable(self) -> list[str]:
        return [name for name, each in self._variables.items() if each.start is not None]

    def fit(self, period: float, step: float | None) -> None:
        self._steps = max(math.ceil(period / (step or self.period or period) - 1e-6), 1)
        self._step = period / self._steps

    def parameter(self, name: str, changing: bool) -> float:
        if name not in self.startable():
            raise InputError(f"the unit cannot be given this. {suggest(name, self.startable())}")
        variable = self._variables[name]
        if changing and variable.variability != "tunable" and variable.causality != "input":
            raise InputError("it is not tunable, so it cannot change while the unit runs.")
        return float(variable.start)

    def reset(self, seed: int, start: Mapping[str, float], parameters: Mapping[str, float]) -> None:
        self._free()
        try:
            self._unit = unit = fmpy.instantiate_fmu(self._folder.name, self._about, "CoSimulation")
            self._free = weakref.finalize(self, _free, unit)
            self._set({**parameters, **start})
            if self._about.fmiVersion.startswith("2"):
                unit.setupExperiment(startTime=0.0)
            unit.enterInitializationMode()
            unit.exitInitializationMode()
        except Exception as error:
            raise InputError(f"the unit did not start: {error}") from None
        self._count = 0

    def advance(self, inputs: Mapping[str, float], changes: Mapping[str, float]) -> str | None:
        try:
            self._set({**changes, **inputs})
            for _ in range(self._steps):
                outcome = self._unit.doStep(self._count * self._step, self._step)
                self._count += 1
                if isinstance(outcome, tuple) and outcome[1]:  # FMI 3 asks to terminate
                    return "timeout"
        except FMICallException:
            return "failed"
        return None

    def read(self, names: Sequence[str]) -> list[float]:
        try:
            return [self._access("get", name)[0] for name in names]
        except FMICallException:
            return [math.nan] * len(names)

    def _set(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._access("set", name, [value])

    def _access(self, verb: str, name: str, *values: list[float]) -> Any:
        variable = self._variables[name]
        return getattr(self._unit, verb + variable.type)([variable.valueReference], *values)
