"""A frozen controller's estimate of the state: `adaptation.observer` with θ held still."""

import math

import casadi as ca
import numpy as np

from dhpctl.adaptation import kalman, monitor
from dhpctl.adaptation.observer import AFTER_GAP, NEW_EPISODE, NEXT
from dhpctl.control.loop import Loop
from dhpctl.export.algebra import power
from dhpctl.export.course import Course
from dhpctl.export.script import Script, Value


class Noise:
    """The columns of `Monitor.channels` that bear on the estimate, each as a vector."""

    def __init__(self, s: Script, watching: monitor.Monitor) -> None:
        self._s, self._monitor = s, watching
        channels = watching.channels.T
        sizes = monitor.NOISE, monitor.SHAKE, monitor.FLOOR, monitor.QUANTUM
        self._noise, self._shake, self._floor, self._quantum = map(
            s.remembered, channels[list(sizes)]
        )
        tests = monitor.READING, monitor.INNOVATION, monitor.RISE, monitor.FALL, monitor.MEAN
        self._reading, self._last, self._rise, self._fall, self._mean = map(
            s.remembered, channels[list(tests)]
        )

    def _variance(self) -> Value:
        size = self._noise.at_least((self._quantum < 0.05) * self._quantum / 2)
        return size * size

    def sensor(self) -> Value:
        """Return each sensor's variance."""
        return self._variance() * (0.01 if self._monitor.literal else 1)

    def process(self) -> Value:
        """Return the variance that the process adds to each observation."""
        own = self._variance() if self._monitor.literal else _square(self._noise * self._shake)
        return own + _square(self._floor)

    def watch(self, reading: Value, innovation: Value, expected: Value, periods: Value) -> Value:
        """Do as `monitor.watch` and `acknowledge` do, and return whether there was a change."""
        s, usable = self._s, (innovation + expected).finite()

        def keep(column: Value, value: Value) -> None:
            column.set(usable.where(value, column))

        step = abs(reading - self._reading)
        keep(self._quantum, (step > 0).where(step.at_most(self._quantum), self._quantum))
        z = (innovation / s.apply("sqrt", expected)).clip(-monitor.SURPRISE, monitor.SURPRISE)
        pace = (3 / (periods + 12)).at_least(0.02)
        jitter = abs(z - self._last) * (monitor.CAUTION * math.sqrt(math.pi) / 2)
        explained = ((_square(self._noise) + self.process()) / expected + 0.1).at_most(1)
        growth = s.apply("exp", pace * explained * (jitter - 1).at_most(2))
        growth = (abs(z) < monitor.SURPRISE).where(growth, 2)
        keep(self._noise, (self._noise * growth).clip(self._monitor.least, 1))
        correlation = ((z - self._mean) * (self._last - self._mean)).clip(-2, 2)
        growth = s.apply("exp", 1.5 * pace * (correlation - monitor.LEAN))
        keep(self._shake, (self._shake * growth).clip(0.003, 3))
        keep(self._floor, self._floor * (abs(z) < 0.05).where(0.98, 0.9995))
        keep(self._reading, reading)
        keep(self._last, z)
        keep(self._rise, (self._rise + z - monitor.ALLOWANCE).at_least(0))
        keep(self._fall, (self._fall - z - monitor.ALLOWANCE).at_least(0))
        keep(self._mean, self._mean + (z - self._mean) / monitor.MEMORY)
        sudden = self._rise.at_least(self._fall) > monitor.THRESHOLD
        alarming = usable & (sudden | (abs(self._mean) > monitor.OFFSET))
        changed = alarming.max() & (periods >= monitor.WARM_UP)
        with s.when(changed):
            rough = self._monitor.channels[:, monitor.ROUGH]
            self._floor.set(self._floor.at_least(rough - self._noise))
            for column in (self._rise, self._fall, self._mean):
                column.set(0)
        return changed


class Estimator:
    """The Kalman filter. With no hidden state, only its count of periods is needed."""

    def __init__(self, s: Script, loop: Loop, course: Course) -> None:
        self._s, self._course, self._problem = s, course, loop.problem
        self._graph, self._observer = loop.engine.graph, loop.observer
        self._filter = f = loop.observer.filter
        self._follows, self._periods = map(s.remembered, (loop.observer.follows, f.monitor.periods))
        if loop.observer.hidden:
            n, self._noise = len(f.state), Noise(s, f.monitor)
            self._state, self._covariance = map(s.remembered, (f.state, f.covariance[:n, :n]))

    def interrupt(self) -> None:
        """Note that the next observation does not follow from the last."""
        self._follows.set(self._follows.at_least(AFTER_GAP))

    def estimate(self, measured: Value, applied: Value) -> Value:
        """Return the state, given the action that the plant felt over the last period."""
        s, hidden, count = self._s, self._observer.hidden, len(self._problem.observed)
        tame = (abs(measured) <= self._observer.credible).all()
        estimate = s.variable(
            self._sourced(measured, self._state) if hidden else measured[0, self._filter.source]
        )
        with s.when(tame):
            sound = s.variable(~self._follows.differs(NEXT))
            if hidden:
                with s.when(sound):
                    self._predict(applied)
            for inputs in self._course.inputs:
                inputs.set(measured[0, count:])
            if hidden:
                self._correct(measured[0, :count], sound)
                estimate.set(self._state)
            self._periods.set(self._periods + sound)
        self._follows.set(tame.where(NEXT, NEW_EPISODE))
        self._course.follow(tame, self._periods)
        return estimate

    def _sourced(self, by_observation: Value, otherwise: Value) -> Value:
        """Return for each state its observation's entry, or `otherwise` if it is hidden."""
        source = self._filter.source
        return self._s.value(source < 0).where(otherwise, by_observation[0, np.maximum(source, 0)])

    def _predict(self, action: Value) -> None:
        s, f, problem, x = self._s, self._filter, self._problem, self._state
        n, before = x.size, s.variable(x)
        with s.repeat(f.substeps):
            x.set(self._course.routine(self._graph.conversions()[2].function, x, action))
        moved = abs(x - before) / f.scale
        span = 1 if problem.discrete else problem.scenario.period / f.substeps
        D = self._course.call(
            lambda x, u, c: ca.jacobian(problem.rate(x, u, self._course.parameters(c)), x),
            (before + x) / 2 if f.order > 1 or f.substeps > 1 else before,
            action,
        ).reshape(n, n) * (span * f.scale / f.scale[:, None])
        series = np.eye(n) + D / f.order
        for order in range(f.order - 1, 0, -1):
            series = np.eye(n) + D @ series / order
        F, process = power(series, f.substeps), self._noise.process()
        slack = kalman.SLACK * moved
        if f.truncation:
            slack = slack + f.truncation * (moved @ abs(F - np.eye(n)).T)
        added = f.wander[:n] + self._sourced(process, process.max()) + slack * slack
        echoes = (f.echo == np.arange(n)[:, None]) * f.scale[:, None] / f.scale
        P = F @ self._covariance @ F.T + (added * echoes.T) @ echoes
        self._covariance.set((P + P.T) / 2)

    def _correct(self, observed: Value, sound: Value) -> None:
        s, f, problem, x, P = self._s, self._filter, self._problem, self._state, self._covariance
        n, lost = x.size, (self._follows >= NEW_EPISODE) | ~(abs(x) < 1e100)
        x.set(lost.where(self._sourced(observed, self._course.point[0, :n]), x))
        sound.set(sound & ~lost.max())

        def sensing(state: ca.SX, y: ca.SX, constants: ca.SX) -> ca.SX:
            idle = np.zeros(self._graph.actions)
            output = problem.output(state, idle, self._course.parameters(constants))
            slope = ca.jacobian(output / f.observed_scale, state) @ ca.diag(f.scale)
            return ca.horzcat(slope, problem.observed.error(y, output) / f.observed_scale)

        both = self._course.call(sensing, x, observed).reshape(-1, n + 1)
        H, innovation, trusted = both[:, :n], both[:, n], s.variable(0)
        with s.when(sound):
            expected = (H @ P * H).sums().T.at_least(0) + self._noise.sensor()
            plausible = _square(innovation) < (monitor.SURPRISE**2 * expected).at_most(1)
            reading = observed / f.observed_scale
            changed = self._noise.watch(reading, innovation, expected, self._periods)
            trusted.set(plausible.all() & ~changed)
        P.set(trusted.where(P, np.eye(n)))
        change, variance, missed = s.variable(np.zeros(n)), self._noise.sensor().T, innovation.T
        with s.repeat(H.rows) as (i, _):
            slope = H.row(i)
            pulled = slope @ P
            weight = 1 / ((slope * pulled).sums().at_least(0) + variance.row(i))
            change.set(change + (missed.row(i) - (slope * change).sums()) * weight * pulled)
            P.set(P - (pulled * weight).T * pulled)
        x.set(x + change * f.scale)


def _square(value: Value) -> Value:
    return value * value
