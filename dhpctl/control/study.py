"""Turning samples into a trained loop, and judging whether a new fit beats the live one."""

from typing import NamedTuple

import numpy as np

from dhpctl.adaptation.estimation import FOLLOWING
from dhpctl.adaptation.jobs import check_wanted
from dhpctl.adaptation.worker import WORKER
from dhpctl.arrays import Array
from dhpctl.control.engine import Engine
from dhpctl.control.issued import Issued
from dhpctl.control.loop import Loop
from dhpctl.dynamics.problem import Problem
from dhpctl.identification.candidates import error_floor
from dhpctl.identification.equations import problem_of, state_units
from dhpctl.identification.explorer import Explorer
from dhpctl.identification.fit import Fit, placed
from dhpctl.identification.fitting import MAX_ROWS, fit_model
from dhpctl.identification.regression import advantage, averaged
from dhpctl.identification.samples import Frame, Samples, runs
from dhpctl.learning.graph import Graph
from dhpctl.learning.plan import Local
from dhpctl.learning.report import Training
from dhpctl.learning.training import Actor, Trainer

#: Exploring is enough once each action's effect stands this many standard errors clear.
EVIDENCE = 8.0
#: A model is in doubt once a tenth of its errors on new rows are this many times the expected.
DOUBT = 3.0
#: A new model must save this share of the error on the rows that the live one had not seen.
IMPROVEMENT = 0.15


class Lesson(NamedTuple):
    """A fit, and the loop that acts on it."""

    fit: Fit
    loop: Loop


class Course:
    """What all plants of one problem share while they are being learned."""

    def __init__(self, blank: Problem) -> None:
        self.blank, self.frame, self.periods = blank, Frame(blank), blank.scenario.exploring_periods
        self.explorer = Explorer(blank, self.frame)

    def loop(self, fit: Fit, issued: Issued) -> Loop:
        """Return an untrained loop for a fit."""
        loop = Loop(Engine(problem_of(self.blank, self.frame, fit)), issued)
        loop.pilot.policy.lateness[0] = fit.structure.delay
        return loop

    def taught(self, fit: Fit, issued: Issued) -> Lesson:
        """Train an actor on a fit."""
        loop = self.loop(fit, issued)
        if loop.corrects:
            loop.install(*WORKER.call(_trained, loop.engine.graph, loop.engine.local))
        elif loop.trainable:
            loop.train(None, None)
        return Lesson(fit, loop)

    def first(self, samples: Samples, issued: Issued, fussy: bool) -> Lesson | None:
        """Return the first lesson. A `fussy` one is None if more exploring is called for."""
        fitted = WORKER.call(fit_model, self.frame, samples)
        if fitted is None or (fussy and fitted.fit.evidence.min() < EVIDENCE):
            return None
        lesson = self.taught(fitted.fit, issued)
        return lesson if _promising(lesson) or not fussy else None

    def in_doubt(self, fit: Fit, new: Samples) -> bool:
        """Return whether a fit does markedly worse on new rows than it did on held-out ones."""
        errors = fit.errors(self.frame, new)[:, fit.channels]
        sizes = np.abs(errors[np.isfinite(errors[:, 0])]) / np.hypot(fit.error, 0.02 * fit.movement)
        return len(sizes) > 0 and bool(np.quantile(sizes.max(axis=1), 0.9) > DOUBT)

    def better(self, live: Lesson, parameters: Array, samples: Samples, new: int) -> Lesson | None:
        """Return a lesson whose model predicts the last `new` rows better than the live one does.

        That is so both as it was fitted and as it has been corrected, by `parameters`. If the
        plant has changed, the older rows mislead, so the new ones are also tried alone.
        """
        frame, recent = self.frame, samples.rows(slice(-new, None))
        lively = frame.lively(samples, MAX_ROWS)[-new:]
        floor = np.maximum(error_floor(frame, samples.rows(frame.lively(samples, MAX_ROWS))), 1e-9)
        rivals = live.fit.errors(frame, recent), self._corrected_errors(live, parameters, recent)
        for rows in (samples, recent)[: 1 + (lively.sum() >= self.periods)]:
            fitted = WORKER.call(fit_model, frame, rows)
            if fitted is None or fitted.fit.evidence.min() < min(EVIDENCE, *live.fit.evidence):
                continue
            errors, *others = (_unsteady(each)[lively] for each in (fitted.errors[-new:], *rivals))
            if all(advantage(errors, each, floor) > IMPROVEMENT for each in others):
                lesson = self.taught(fitted.fit, live.loop.issued)
                return lesson if _promising(lesson) else None
        return None

    def _corrected_errors(self, live: Lesson, parameters: Array, samples: Samples) -> Array:
        frame, fit, problem = self.frame, live.fit, live.loop.problem
        rows, causes, changes = frame.table(samples, fit.structure)
        if len(rows):
            (origin, unit), own = state_units(frame, fit), len(problem.model.values)
            states, actions, _ = np.hsplit(causes, [len(unit), len(unit) + frame.actions])
            p, inputs = np.tile(parameters, (len(rows), 1)), len(problem.scenario.inputs)
            p[:, own - inputs : own] = samples.measured[rows - 1, frame.observations :]
            actions = frame.action_centre + frame.action_scale * actions
            rates = problem.rate((origin + unit * states).T, actions.T, p.T).full().T / unit
            changes = changes - rates[:, : len(fit.channels)]
        return placed(
            (len(samples.run), frame.observations), fit.structure, rows, changes, fit.linear
        )


def _trained(graph: Graph, local: Local) -> tuple[Training, Actor]:
    trainer = Trainer(graph, local)
    return trainer.train_briefly(check_wanted), trainer.actor()


def _unsteady(errors: Array) -> Array:
    """Return errors less their recent mean. The loop's offsets take care of that much."""
    spans = np.clip(runs(np.isfinite(errors).sum(axis=1) > 0), 1, FOLLOWING // 2)
    return errors - (spans > 1)[:, None] * averaged(np.nan_to_num(errors), spans)


def _promising(lesson: Lesson) -> bool:
    training = lesson.loop.training
    return training.reached > 0 if training else bool(lesson.loop.engine.local.gain.any())
