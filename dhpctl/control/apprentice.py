"""The loop of a plant with no model. It explores, hands over to a loop on the fit, and refits."""

import json
from collections.abc import Mapping
from functools import partial

import numpy as np

from dhpctl.adaptation.adapter import PROBATION
from dhpctl.adaptation.agenda import STUDY, Agenda
from dhpctl.adaptation.jobs import Job
from dhpctl.adaptation.observer import NEXT
from dhpctl.arrays import Array, Learned, Numbered, Numbers, section, unpacked, within
from dhpctl.control.issued import Issued
from dhpctl.control.loop import Progress, not_finite, receiver
from dhpctl.control.study import Course, Lesson
from dhpctl.identification.equations import state_units
from dhpctl.identification.exploration import Exploration
from dhpctl.identification.fit import Fit
from dhpctl.identification.journal import NEWEST, Journal
from dhpctl.identification.samples import Samples
from dhpctl.learning.policy import MAX_DELAY
from dhpctl.learning.report import Training

#: If exploring has not been enough, it goes on for this share of its length again,
MORE = 0.4
#: and after this many times its length the best model is used, whatever it is.
LONGEST = 8
#: The model is checked on new rows this often. Each refit that fails makes the next wait longer.
REVIEW = 50


class Diary(Numbered):
    """When things are due or were done, in periods learned from, and how often they happened."""

    periods: float = 0.0
    due: float = 0.0  # the next fit, or review
    fitted_at: float = 0.0
    patience: float = REVIEW
    swapped_at: float = 0.0
    fits: float = 0.0
    rollbacks: float = 0.0


class Apprentice:
    """Stands where a `Loop` does. `live` is None until there is a model."""

    def __init__(self, course: Course) -> None:
        self._course, self.problem, frame = course, course.blank, course.frame
        self.nominal, self.issued, self.mode = (
            self.problem.steady,
            Issued(self.problem),
            "exploring",
        )
        self.trainable = self.problem.learner.trains
        self.agenda = Agenda(background=self.problem.scenario.clock == "realtime")
        self.readings = self.problem.readings()
        self.journal, self._measured = Journal(frame), np.zeros(len(frame.scale))
        self._receive = receiver(self.problem.scenario, self._measured)
        self.exploration = Exploration(course.explorer, frame, self.journal, self.agenda)
        self._diary, self._passed = Diary(), np.zeros(0, dtype=np.int64)
        self._diary.due = course.periods
        self._studying: Job[Lesson | None] | None = None
        self.live: Lesson | None = None
        self._previous: Lesson | None = None

    @property
    def training(self) -> Training | None:
        """How the live actor's training went."""
        return self.live.loop.training if self.live else None

    def step(
        self,
        observation: Numbers,
        target: Mapping[str, float] | None,
        applied: Array | None,
        learn: bool,
    ) -> None:
        """Issue this period's action."""
        measured, journal, issued = self._measured, self.journal, self.issued
        self._receive(observation)
        tame = (np.abs(measured) <= self.problem.credible).all()
        if not tame and not np.isfinite(measured).all():
            raise not_finite(observation)
        if target is not None:
            self.retarget(target, soon=True)
        if applied is not None:
            issued.note(applied)
        if noted := learn and tame:
            journal.add(measured, issued.acted)
            self._diary.periods += 1
            if self._studying or self._diary.periods >= self._diary.due:
                self._study()
        else:
            journal.run = 0
        if self.live:
            self.live.loop.step(measured[self._passed], None, None, learn)
        elif noted:
            issued.add(self.exploration.wish(issued.rows, issued.idle))
            self.mode = "fallback" if self.exploration.nerve.alarmed else "exploring"
        else:
            issued.add(issued.idle)
            self.mode = "fallback"

    def failed(self) -> None:
        """Note that the episode ends in a failure. A model on probation gives way."""
        if not self.live:
            self.exploration.failed()
            self.journal.run = 0
        elif self._previous and self._diary.periods < self._diary.swapped_at + PROBATION:
            self.agenda.note("undone", "The new model failed on the plant, and was rolled back.")
            self.roll_back()
        else:
            self.live.loop.failed()

    def roll_back(self) -> bool:
        """Undo the latest retraining, or else the latest refit, and say whether there was one."""
        if self.live and self.live.loop.roll_back():
            return True
        previous, self._previous = self._previous, None
        if previous:
            self._diary.rollbacks += 1
            self._use(previous)
        return previous is not None

    def interrupt(self, new_episode: bool) -> None:
        """Note that the next observation does not follow from the last."""
        frame, journal = self._course.frame, self.journal
        if self.live:
            self.live.loop.interrupt(new_episode)
        elif (
            new_episode and journal.run and abs(frame.apart(self._measured, frame.centre)).max() > 1
        ):
            self.exploration.failed()  # a reset from outside the ranges says as much
        journal.run = 0

    def retarget(self, target: Mapping[str, float], soon: bool = False) -> None:
        """Change targets by name. The next periods see to the design, `soon` or not."""
        self.nominal = self.problem.retarget(self.nominal, target)
        if self.live:
            self.live.loop.retarget(target, soon=True)

    def train(self, iterations: int | None, progress: Progress | None) -> None:
        """Train on the model, if there is one yet."""
        if self.live:
            self.live.loop.train(iterations, progress)

    def learn(self, samples: Samples, fit: Fit) -> None:
        """Take a logged run, and its fit, in the place of exploring."""
        self.journal.replace(samples)
        self._swap(self._course.taught(fit, self.issued))

    def adaptation(self) -> dict[str, object]:
        """Return what `Controller.adaptation` holds."""
        own = {"exploring": not self.live, "fits": int(self._diary.fits)}
        if not self.live:
            return dict(own)
        inner = self.live.loop.adaptation()
        rollbacks = int(self._diary.rollbacks + inner.get("rollbacks", 0))  # type: ignore[operator]
        model = self.live.fit.described(self.problem.scenario, self._course.frame)
        return inner | own | {"rollbacks": rollbacks, "delay": model["delay"], "model": model}

    def fresh(self) -> "Apprentice":
        """Return a loop of the same problem that has learned nothing."""
        return Apprentice(self._course)

    @staticmethod
    def whatever_the_limits(learned: Learned) -> Learned:
        """Return the part of what was learned that holds under other limits."""
        lasting = ("target", "diary", "nerve", "samples", "live_fit")
        return {key: each for key, each in learned.items() if key.partition(".")[0] in lasting}

    def remembered(self) -> Learned:
        """Return a copy of all that has been learned."""
        kept = {"target": self.nominal.target, "diary": self._diary.numbers()}
        kept |= section("samples", self.journal.samples()) | self.exploration.remembered()
        for name, lesson in (("live", self.live), ("previous", self._previous)):
            if lesson:
                kept |= section(f"{name}_fit", lesson.fit) | section(name, lesson.loop.remembered())
                kept[f"{name}_training"] = np.array(json.dumps(lesson.loop.training))
        return kept

    def recall(self, learned: Learned) -> None:
        """Take on what `remembered` returned. A fit that comes with no actor is trained on."""
        self.nominal = self.problem.aimed_at(learned["target"])
        if samples := unpacked(Samples, "samples", learned):
            self._diary = Diary.of(learned["diary"])
            self.journal.replace(samples)
            self.exploration.recall(learned)
        self._previous = self._recalled("previous", learned)
        if live := self._recalled("live", learned):
            self._use(live)

    def _recalled(self, name: str, learned: Learned) -> Lesson | None:
        fit, own = unpacked(Fit, f"{name}_fit", learned), within(name, learned)
        if fit is None or not own:
            return fit and self._course.taught(fit, self.issued)
        loop = self._course.loop(fit, self.issued)
        loop.recall(own)
        if training := json.loads(str(learned.get(f"{name}_training", "null"))):
            loop.training = Training(*training)
        return Lesson(fit, loop)

    def _study(self) -> None:
        """Start the fit or the review that is due, and put a finished one to use."""
        diary, course = self._diary, self._course
        if not self._studying:
            new = int(min(diary.periods - diary.fitted_at, NEWEST, self.journal.count))
            diary.due = diary.periods + (REVIEW if self.live else MORE * course.periods)
            if not self.live:
                fussy = diary.periods < LONGEST * course.periods
                work = partial(course.first, self.journal.samples(), self.issued, fussy)
            elif not self.problem.learner.classic and course.in_doubt(
                self.live.fit, self.journal.samples(min(new, 2 * REVIEW))
            ):
                diary.patience *= 2
                diary.due, parameters = diary.periods + diary.patience, self.live.loop.parameters
                work = partial(
                    course.better, self.live, parameters.copy(), self.journal.samples(), new
                )
            else:
                diary.patience = max(0.99 * diary.patience, REVIEW)
                return
            self._studying = self.agenda.start(STUDY, work)
        if self.agenda.lands(STUDY, self._studying):
            lesson, self._studying = self._studying.result, None
            if lesson:
                self._swap(lesson)

    def _swap(self, lesson: Lesson) -> None:
        diary, self._previous = self._diary, self.live
        diary.fitted_at = diary.swapped_at = diary.periods
        diary.fits, diary.due = diary.fits + 1, diary.periods + diary.patience
        self._use(lesson)
        self.agenda.note("model", f"A model is live, after {diary.periods:.0f} periods.")

    def _use(self, lesson: Lesson) -> None:
        """Make a lesson live, with the targets and the history that the plant has now."""
        frame, (fit, loop), journal = self._course.frame, lesson, self.journal
        self.live, self.mode, structure = lesson, "actor", fit.structure
        self._passed = np.hstack([fit.outputs, np.arange(frame.observations, len(frame.scale))])
        self.readings = loop.readings
        loop.join(self.agenda)
        loop.retarget(self.problem.named_targets(self.nominal.target))
        loop.interrupt(new_episode=True)
        if journal.run > 1 and structure.delay < MAX_DELAY:
            earlier = frame.scaled_actions(self.issued.rows[: MAX_DELAY - structure.delay])
            state = frame.state(structure, journal.latest(structure.lags + 2)[1:], earlier)
            origin, unit = state_units(frame, fit)
            loop.observer.filter.state[:], loop.observer.follows[0] = origin + unit * state, NEXT
