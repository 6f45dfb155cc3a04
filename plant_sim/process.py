"""The physical process: the plant's equations, integrated finely under a held input."""

import math

import numpy as np

from dhpctl.arrays import Array
from dhpctl.config.rules import check_names
from dhpctl.dynamics import integrators, sources
from dhpctl.dynamics.problem import Problem
from dhpctl.dynamics.program import Buffered

#: Integration steps in a period, unless the scenario or the model's stiffness asks otherwise.
STEPS = 10


def _start_boxes(problem: Problem) -> list[Array]:
    """Return each start's lower and upper corner: by default, halfway out in every range."""
    steady = problem.steady.state
    pairs = list(zip(problem.states.names, steady, strict=True))
    return [
        np.transpose([start.get(name, (value, value)) for name, value in pairs])
        for start in problem.scenario.plant.start
    ] or [(steady + np.clip(problem.states.range, *problem.state_bounds)) / 2]


class Process:
    """The true state, and the input and parameters that drive it.

    What the `plant` section leaves out is taken from the model, except that a continuous plant
    is integrated with RK4.
    """

    #: Only other tools' plants end episodes themselves, or give rewards.
    ended: str | None = None
    reward: float | None = None

    def __init__(self, problem: Problem) -> None:
        scenario = problem.scenario
        plant, model = scenario.plant, scenario.model
        same = plant.source in (None, model.source)
        self.source = plant.source or model.source
        equations = sources.load_dynamics(scenario, "plant", self.source, scenario.plant_parameters)
        for index, event in enumerate(plant.events):
            key = ("plant", "events", index, "parameters")
            check_names(scenario, key, event.parameters, equations.parameters)
        self.integrator = plant.integrator or (
            "discrete" if same and model.integrator == "discrete" else "rk4"
        )
        self.step = plant.step or scenario.period / max(STEPS, 2 * problem.substeps)
        if self.integrator == "discrete":
            self.step = scenario.period
            if plant.step not in (None, self.step):
                raise scenario.error(
                    ("plant", "step"), "a discrete map steps once a period. Remove this."
                )
        self.names = list(equations.parameters)
        self.parameters = equations.values
        #: The measured inputs: a view of the last parameters.
        self.inputs = self.parameters[len(self.names) - len(scenario.inputs) :]
        self.inputs[:] = [
            plant.inputs.get(*pair) for pair in zip(scenario.inputs, self.inputs, strict=True)
        ]
        self.state, self.input = problem.steady.state.copy(), problem.steady.action.copy()
        self._stepper = integrators.stepper(equations.function, self.integrator)
        #: The true values of the observations, once `observe` has been called.
        self.output = np.zeros(len(scenario.observations))
        self._observing = Buffered(
            equations.output, (self.state, self.input, self.parameters), self.output
        )
        self.observe = self._observing.run
        self._span, self._later = np.zeros(1), self.state.copy()
        self._advances: dict[int, Buffered] = {}
        self.start_boxes = _start_boxes(problem)

    def reset(self, episode: int, rng: np.random.Generator) -> None:
        """Draw the state from the next of the scenario's starts."""
        self.state[:] = rng.uniform(*self.start_boxes[episode % len(self.start_boxes)])

    def advance(self, seconds: float) -> None:
        """Integrate over `seconds`, in equal steps no longer than `step`."""
        count = max(math.ceil(seconds / self.step - 1e-9), 1)
        if count not in self._advances:
            arguments = (self.state, self.input, self.parameters, self._span)
            self._advances[count] = Buffered(
                integrators.repeated(self._stepper, count), arguments, self._later
            )
        self._span[0] = seconds
        self._advances[count].run()
        self.state[:] = self._later
