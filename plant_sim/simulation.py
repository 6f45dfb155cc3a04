"""A run of the simulated plant on SimPy's clock, which counts periods."""

import math
from collections.abc import Callable, Generator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import simpy

from dhpctl.config.plant import Event
from dhpctl.dynamics.problem import Problem
from dhpctl.dynamics.program import Buffered
from dhpctl.errors import InputError
from dhpctl.plant_sim.adapters.foreign import Foreign
from dhpctl.plant_sim.instruments import Actuators, Sensors, by_name
from dhpctl.plant_sim.process import Process
from dhpctl.plant_sim.recovery import Recovery

#: The length of a run whose scenario gives no `duration`.
PERIODS = 1000
#: A state this many half-ranges out has diverged, which is a failure even with no limits.
DIVERGED = 1e9

#: From (observation, target, applied, end) to the action, or None if it missed its deadline.
Control = Callable[
    [list[float], dict[str, float] | None, list[float] | None, str | None], list[float] | None
]


@dataclass
class Episode:
    """How one episode went. The cost is of the true state and the applied action."""

    start: list[float]
    last: list[float] = field(default_factory=list)
    steps: int = 0
    cost: float = 0.0
    failed: bool = False
    reward: float | None = None  # as a Gymnasium environment counts it


def outcome(episodes: list[Episode]) -> dict[str, Any]:
    """Return the totals of a run, and its episodes."""
    return {
        "steps": sum(each.steps for each in episodes),
        "failures": sum(each.failed for each in episodes),
        "cost": sum(each.cost for each in episodes),
        "episodes": [asdict(each) for each in episodes],
    }


class Simulation:
    """One run. With one seed it has the same starts and noise, whatever controls it."""

    def __init__(self, problem: Problem) -> None:
        self.actuators = Actuators(problem)
        foreign = problem.scenario.plant.adapter
        if problem.learned and not foreign:
            problem = Problem.of(problem.scenario.simulated(), "plant")
        self.problem, scenario = problem, problem.scenario
        self.process = Foreign(problem) if foreign else Process(problem)
        self._starts, noise, self._shaking = np.random.default_rng([scenario.seed, 1]).spawn(3)
        self.sensors = Sensors(problem, noise)
        self.steps = self._periods(scenario.duration) or PERIODS
        self.episode_steps = self._periods(scenario.plant.episode) or self.steps
        self.episode_steps = min(self.episode_steps, scenario.learner.horizon or self.steps)
        self.episodes: list[Episode] = []
        self._clock, self._integrated = simpy.Environment(), 0.0
        self._action_noise = by_name(scenario.plant.action_noise, scenario.actions)
        self._action, self._disturbance, self._shake = np.zeros((3, len(scenario.actions)))
        self._new_targets: dict[str, float] = {}
        self._steady = problem.steady
        self._target, self._steady_action = self._steady.target.copy(), self._steady.action.copy()
        self._cost, self._gain = np.zeros(1), np.ones(len(scenario.actions))
        self._values = problem.values.copy()
        arguments = self.process.state, self.process.output, self._action, self._values
        self._costing = Buffered(
            problem.cost, (*arguments, self._target, self._steady_action), self._cost
        )
        far = problem.observed.range + np.outer([-DIVERGED, DIVERGED], problem.observed.scale)
        self._bounds = np.clip(problem.bounds, *far).T.tolist()
        self.recovery = Recovery(problem)
        self._check_targets()

    def run(self, control: Control) -> list[Episode]:
        """Run for the scenario's duration, and return the episodes."""
        self._reset()
        period = self.problem.scenario.period
        for event in self.problem.scenario.plant.events:
            when = round(event.time / period, 9)
            if self.process.integrator == "discrete":
                when = math.ceil(when)
            self._clock.process(self._happening(event, when))
        self._clock.run(until=self._clock.process(self._sampling(control)))
        return self.episodes

    def _sampling(self, control: Control) -> Generator[simpy.Event, Any, None]:
        process, actuators, shaken = self.process, self.actuators, self._action_noise.any()
        for step in range(self.steps):
            if self._clock.peek() == self._clock.now:
                yield self._clock.timeout(0)  # let whatever else happens now go first
            self._catch_up()
            episode = self.episodes[-1]
            episode.steps += 1
            episode.failed = self._has_failed(episode) or process.ended == "failed"
            episode.reward = process.reward
            over = episode.steps == self.episode_steps or step == self.steps - 1
            if self.problem.clock is not None or self.problem.functions:
                over |= self._keep_time(episode.steps - 1)
            end = "failed" if episode.failed else "timeout" if over else process.ended
            target, self._new_targets = self._new_targets or None, {}
            applied = None if actuators.as_told else actuators.action
            measured = self.sensors.read(process.output) + process.inputs.tolist()
            actuators.apply(control(measured, target, applied, end))
            self._action[:] = actuators.action
            if shaken:
                self._shake = self._action_noise * self._shaking.standard_normal(len(self._shake))
            self._costing.run()
            episode.cost += self._cost.item()
            self.recovery.watch(step, process.output, self._target, end)
            if end and step < self.steps - 1:
                self._reset()
                self._integrated += 1  # the period between two episodes goes to the reset
            yield self._clock.timeout(1)

    def _keep_time(self, step: int) -> bool:
        """Set the episode's time wherever it is read, and return whether the state is terminal."""
        problem, process, seconds = self.problem, self.process, step * self.problem.scenario.period
        if problem.clock is not None:
            self._values[problem.clock] = seconds
            process.parameters[np.equal(process.names, "time") if process.names else []] = seconds
        terminal = problem.functions.get("terminal")
        return bool(terminal and terminal(process.state, self._action, self._values) > 0)

    def _has_failed(self, episode: Episode) -> bool:
        """Look at the process. One that is no longer finite is put back to where it last was."""
        process, state = self.process, self.process.state.tolist()
        finite = math.isfinite(sum(state))
        episode.last = state if finite else episode.last or episode.start
        process.state[:] = episode.last
        process.observe()
        pairs = zip(process.output.tolist(), self._bounds, strict=True)
        return not (finite and all(low <= value <= high for value, (low, high) in pairs))

    def _happening(self, event: Event, when: float) -> Generator[simpy.Event, Any, None]:
        yield self._clock.timeout(when)
        self._catch_up()
        scenario, process = self.problem.scenario, self.process
        self.recovery.begin(when)
        for name, value in event.state.items():
            process.state[self.problem.states.names.index(name)] = value
        if event.target:
            self._new_targets |= event.target
            self._steady = self.problem.retarget(self._steady, event.target)
            self._target[:], self._steady_action[:] = self._steady.target, self._steady.action
        ramps = [
            (values, list(names).index(name), values[list(names).index(name)], value)
            for names, values, changes in (
                (process.names, process.parameters, event.parameters | event.inputs),
                (scenario.actions, self._disturbance, event.disturbance),
                (scenario.actions, self._gain, event.actuator),
                (scenario.observations, self.sensors.bias, event.bias),
            )
            for name, value in changes.items()
        ]
        periods = self._periods(event.over) or 1
        for done in range(1, periods + 1):
            self._catch_up()
            for values, index, first, last in ramps:
                values[index] = last - (last - first) * (1 - done / periods)
            yield self._clock.timeout(1)

    def _catch_up(self) -> None:
        """Integrate the process as far as the clock."""
        if (periods := self._clock.now - self._integrated) > 0:
            np.add(
                self._gain * self._action, self._disturbance + self._shake, out=self.process.input
            )
            self.process.advance(periods * self.problem.scenario.period)
            self._integrated = self._clock.now

    def _reset(self) -> None:
        self.process.reset(len(self.episodes), self._starts)
        self.actuators.reset()
        self.episodes.append(Episode(self.process.state.tolist()))

    def _periods(self, seconds: float | None) -> int | None:
        return None if seconds is None else max(round(seconds / self.problem.scenario.period), 1)

    def _check_targets(self) -> None:
        steady, scenario = self._steady, self.problem.scenario
        for index, event in sorted(enumerate(scenario.plant.events), key=lambda each: each[1].time):
            try:
                steady = self.problem.retarget(steady, event.target)
            except InputError as error:
                raise scenario.error(("plant", "events", index, "target"), str(error)) from None
