"""One plant's exploration: this period's action, and the rough model behind it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dhpctl.adaptation.agenda import ROUGH_FIT, Agenda
from dhpctl.adaptation.jobs import Job
from dhpctl.arrays import Array, Learned, Numbered, section, unpacked
from dhpctl.identification.explorer import FIRST, GROWTH, Explorer, Law
from dhpctl.identification.fit import Fit
from dhpctl.identification.fitting import fit_model
from dhpctl.identification.journal import Journal
from dhpctl.identification.samples import Frame, Samples
from dhpctl.learning.policy import MAX_DELAY

#: The rough model is fitted again each time that the samples have grown by this factor.
REFIT = 1.2
#: After each failure in turn, the law begins with this much authority.
AUTHORITY = (0.1, 0.4, 1.0)


class Nerve(Numbered):
    """How exploring is going."""

    periods: float = 0.0
    fit_due: float = 4.0
    size: float = FIRST  # the most that steps may yet be
    boldness: float = 1.0  # falls with each scare, and recovers slowly
    alarmed: float = 0.0
    failures: float = 0.0
    authority: float = 1.0  # the share of the actions' half-spans that the law may use


class Rough(NamedTuple):
    """A linear fit, and the law for it."""

    fit: Fit
    law: Law


class Exploration:
    """`step` is the random part of the latest action, in the actions' units."""

    def __init__(self, explorer: Explorer, frame: Frame, journal: Journal, agenda: Agenda) -> None:
        self._explorer, self._frame, self._journal = explorer, frame, journal
        self._agenda = agenda
        self._fitting: Job[Rough | None] | None = None
        self.rough: Rough | None = None
        self.nerve, self.step = Nerve(), np.zeros(frame.actions)

    def wish(self, issued: Array, idle: Array) -> Array:
        """Return the action for the journal's newest row. `issued` is as in `Policy`."""
        frame, nerve = self._frame, self.nerve
        self._refit()
        now, before = self._journal.latest(2)
        level, change = frame.apart(now, frame.centre), frame.apart(now, before)
        alarmed = self._explorer.alarmed(level[: frame.observations], change[: frame.observations])
        if alarmed and not nerve.alarmed:
            self.startle()
        nerve.alarmed, nerve.boldness = alarmed, min(1.01 * nerve.boldness, 1)
        size = np.minimum(nerve.size, self.rough.law.size if self.rough else 1.0)
        nerve.size = min(GROWTH * nerve.size, GROWTH * size.max() + FIRST)
        size = np.maximum(size * nerve.boldness, FIRST / 3) * (not alarmed)
        steps = self._explorer.steps
        self.step = frame.action_scale * size * steps[int(nerve.periods) % len(steps)]
        nerve.periods += 1
        nerve.authority = min(1.1 * nerve.authority, 2)
        reach = nerve.authority * frame.action_scale
        law = self._feedback(self.rough, issued) - idle if self.rough else 0
        return np.asarray(
            idle + self.step + (np.clip(law, -reach, reach) if nerve.failures else law)
        )

    def failed(self) -> None:
        """Note a failure. A wrong law flings the plant away from where it could be learned."""
        nerve = self.nerve
        nerve.authority = AUTHORITY[int(nerve.failures) % len(AUTHORITY)]
        nerve.failures, nerve.fit_due = nerve.failures + 1, min(nerve.fit_due, nerve.periods * 1.02)

    def startle(self) -> None:
        """Take smaller steps for a while."""
        self.nerve.boldness = max(0.8 * self.nerve.boldness, 0.1)

    def remembered(self) -> Learned:
        """Return a copy of the exploration's state."""
        fit, law = self.rough or (None, None)
        return {"nerve": self.nerve.numbers()} | section("rough", fit) | section("law", law)

    def recall(self, learned: Learned) -> None:
        """Take on what `remembered` returned."""
        self.nerve = Nerve.of(learned["nerve"])
        fit, law = unpacked(Fit, "rough", learned), unpacked(Law, "law", learned)
        self.rough = Rough(fit, law) if fit and law else None

    def _refit(self) -> None:
        nerve = self.nerve
        if nerve.periods >= nerve.fit_due and not self._fitting:
            nerve.fit_due = nerve.periods * REFIT
            self._fitting = self._agenda.start(
                ROUGH_FIT, partial(self._fitted, self._journal.samples())
            )
        if self._fitting and self._agenda.lands(ROUGH_FIT, self._fitting):
            self.rough, self._fitting = self._fitting.result or self.rough, None

    def _fitted(self, samples: Samples) -> Rough | None:
        frame, fitted = self._frame, fit_model(self._frame, samples, rough=True)
        if fitted is None:
            return None
        usual = frame.scaled_actions(samples.acted[len(samples.run) // 2 :]).mean(axis=0)
        inputs = frame.apart(samples.measured[-1], frame.centre)[frame.observations :]
        law = self._explorer.law(fitted.fit, usual, inputs)
        return law and Rough(fitted.fit, law)

    def _feedback(self, rough: Rough, issued: Array) -> Array:
        frame, structure = self._frame, rough.fit.structure
        actions, felt = frame.scaled_actions(issued), MAX_DELAY - structure.delay
        state = frame.state(
            structure, self._journal.latest(structure.lags + 1), actions[: felt + 1]
        )
        for pending in actions[felt + 1 :]:
            state = rough.law.motion @ np.hstack([state, 1, pending])
        wish = rough.law.gain @ np.hstack([state, 1, actions[-1]])
        return np.asarray(frame.action_centre + frame.action_scale * wish)
