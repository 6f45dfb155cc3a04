"""A run's last controller, tried on its latest model."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dhpctl.arrays import Array
from dhpctl.control import checkpoint
from dhpctl.control.apprentice import Apprentice
from dhpctl.control.controller import Controller
from dhpctl.control.loop import Loop
from dhpctl.dynamics.program import Buffered, function_of
from dhpctl.errors import InputError
from dhpctl.records.layout import CHECKPOINT
from dhpctl.report.blocks import Absent
from dhpctl.report.law import Law
from dhpctl.report.runs import Run

#: Slopes are taken over this share of a half-range, which is well inside the gate.
NUDGE = 1e-3
#: Poles with a smaller z would crowd the rest together, and are left out beside them.
FAST = 0.02
#: On the model, an episode is cut to this many steps.
LONGEST = 2000
TIMED = Absent("A task with a horizon is not tried on the model.")
#: The controllers that are compared, by their keys in `summary.json`.
RIVALS = {"dhpctl": "dhpctl", "frozen": "frozen", "lqr": "LQR"}


class Attempt(NamedTuple):
    """An episode on the model, as `summary.json` has one on the plant."""

    steps: int
    cost: float
    failed: bool


def _live(loop: Loop | Apprentice) -> Loop | None:
    return loop if isinstance(loop, Loop) else loop.live and loop.live.loop


class Bench:
    """`local` is the latest model near the steady state for the last targets."""

    def __init__(self, run: Run, controller: Controller, loop: Loop) -> None:
        self.run, self.controller, self.loop = run, controller, loop
        self.problem, self.graph, self.local = loop.problem, loop.engine.graph, loop.pilot.local
        self.steady, self.law = self.local.settings.steady, Law.of(loop)

    @classmethod
    def of(cls, run: Run) -> "Bench | Absent":
        """Open the run's checkpoint, or say why that gives nothing to try."""
        path = run.recording.run / CHECKPOINT
        if not path.is_file():
            return Absent("The run left no checkpoint.")
        try:
            controller = Controller.load(path, run.plant)
        except InputError as error:
            return Absent(str(error))
        loop = _live(controller.loop)
        return cls(run, controller, loop) if loop else Absent("No model had been learned yet.")

    @cached_property
    def rivals(self) -> dict[str, Law]:
        """The last law, the one that the run began with, and LQR for the model as written."""
        laws, method = {"dhpctl": self.law}, self.problem.learner.method
        if method != "lqr" and not self.problem.learned:
            try:
                saved, frozen = checkpoint.read(self.run.recording.start), self.loop.fresh()
                frozen.recall(saved.plants.get(self.run.plant or "", saved.learned))
                frozen.retarget(self.controller.target)
                laws["frozen"] = Law.of(frozen)
            except InputError:
                pass  # the others are still worth comparing
        designed = self.steady if self.problem.learned else self.loop.nominal
        return laws | {"lqr": Law.lqr(self.loop.engine, designed)}

    def poles(self, law: Law | None) -> NDArray[np.complex128]:
        """Return ln z / period for the poles under a law, or with none."""
        A, B, _ = self.local.linear
        n = len(self.problem.states)
        moves = A + B @ self._gain(law) if law else A[:n, :n]
        z = np.linalg.eigvals(np.nan_to_num(moves, posinf=0, neginf=0)).astype(complex)
        kept = np.abs(z) > (FAST if np.abs(z).max() > FAST else 0)
        return np.asarray(np.log(z[kept]) / self.problem.scenario.period)

    def _gain(self, law: Law) -> Array:
        """Return a law's slopes at its own steady state, in the graph's scaled terms."""
        problem, slewed, n = self.problem, self.graph.slewed, len(self.problem.states)
        scale, slopes = np.hstack([problem.states.scale, problem.action_scale]), []
        for index in (*range(n), *(n + slewed)):
            nudge = NUDGE * scale * (np.arange(len(scale)) == index)
            up, down = (law.first(*np.split(law.steady.point + s * nudge, [n])) for s in (1, -1))
            slopes.append((up - down) / (2 * NUDGE))
        gain = np.transpose(slopes)
        gain[slewed, n + np.arange(len(slewed))] -= problem.action_scale[slewed]
        reach = np.minimum(problem.rate_limit * problem.scenario.period, 2 * problem.action_scale)
        return np.asarray(
            gain / np.where(np.isfinite(problem.rate_limit), reach, problem.action_scale)[:, None]
        )

    def attempts(self) -> dict[str, list[Attempt]]:
        """Return each rival's episodes on the model, from the first recorded starts."""
        problem, history, steady = self.problem, self.run.history, self.steady
        x, u, _ = problem.rate.sx_in()
        later, span = x, problem.scenario.period / problem.substeps
        for _ in range(problem.substeps):
            later = problem.step(later, u, steady.parameters, span)
        y = problem.output(x, u, steady.parameters)
        cost = problem.cost(x, y, u, steady.parameters, steady.target, steady.action)
        (low, high), inside = np.clip(problem.bounds, -1e30, 1e30), 1
        for each in ((y >= low) * (y <= high)).elements():
            inside *= each
        state, action, result = np.zeros(x.numel()), np.zeros(u.numel()), np.zeros(x.numel() + 2)
        model = Buffered(function_of([x, u], later, cost, inside), (state, action), result)

        def attempt(law: Law, start: Array, steps: int) -> Attempt:
            state[:], action[:], total = start, self.controller.loop.issued.idle, 0.0
            for step in range(steps):
                action[:] = (law.step if step else law.first)(state, action)
                model.run()
                state[:], total = result[:-2], total + result[-2]
                if not result[-1]:
                    return Attempt(step + 1, total, True)
            return Attempt(steps, total, False)

        starts = [self._state(each) for each in history.starts]
        steps = int(min(history.lengths.max(), LONGEST))
        return {
            name: [attempt(law, start, steps) for start in starts]
            for name, law in self.rivals.items()
        }

    def _state(self, measured: Array) -> Array:
        """Return the state that a first observation shows. What it does not show is steady."""
        names, state = self.run.scenario.measured, self.steady.state.copy()
        for observation, index in self.problem.direct.items():
            state[index] = measured[names.index(self.problem.observed.names[observation])]
        return state


#: Each run, with its bench or the reason why it has none.
Tried = Sequence[tuple[Run, Bench | Absent]]
