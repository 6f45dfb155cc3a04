"""Keeping the controller right for the plant as it is now.

The observer corrects the model every period. When that has moved, the fast layer solves for the
steady state and the Riccati gain again. Once it has settled, the slow layer trains a new actor.
"""

import logging
import threading
from functools import partial

import numpy as np

from dhpctl.adaptation.anchor import Design
from dhpctl.adaptation.estimation import Estimation
from dhpctl.adaptation.jobs import Job, check_wanted
from dhpctl.adaptation.observer import CHANGED, Observer
from dhpctl.adaptation.pilot import Actor, Pilot
from dhpctl.dynamics.steady import Steady
from dhpctl.learning.graph import Graph
from dhpctl.learning.plan import Local
from dhpctl.learning.training import ROUNDS, Trainer

#: A change may take this many designs in a row. After that they are this many periods apart.
DESIGNS, APART = 100, 3
#: An actor is retrained once its model is out by this share of any rate,
MATERIAL = 0.05
#: and the estimate has had this many periods to settle.
SETTLING = 25
#: The least periods between two retrainings. It doubles for as long as they keep being needed.
SPACING = 100
#: A failure within this many periods of a swap, with no change in the plant, undoes the swap.
PROBATION = 1000

_log = logging.getLogger("dhpctl")
_one_at_a_time = threading.Lock()


def retrained(graph: Graph, local: Local, live: Actor) -> Actor:
    """Train on a corrected model, and return the better there of that actor and `live`."""
    with _one_at_a_time:
        trainer = Trainer(graph, local)
        training = trainer.train(ROUNDS[0], check_wanted)
        if training.reached > 0:  # otherwise the estimate is too wild to spend more on
            training = trainer.train(ROUNDS[1], check_wanted)
        if training.works and training.reached + training.crossed < 0.9:
            trainer.train(ROUNDS[2], check_wanted)
        if trainer.advantage_over(live.weights, live.scale) > 0:
            live = live._replace(
                weights=trainer.best,
                scale=trainer.learner.actor.scale,
                gate=np.array([trainer.gate]),
            )
    return live._replace(parameters=local.settings.steady.parameters, gain=local.gain)


class Adapter:
    """Acts on an observer's news. While `busy`, it wants `attend` called every period."""

    def __init__(
        self, estimation: Estimation, observer: Observer, pilot: Pilot, background: bool
    ) -> None:
        self._estimation, self._observer, self._pilot = estimation, observer, pilot
        self._background, self._nominal = background, estimation.problem.steady
        self._designing: Job[Design] | None = None
        self._training: Job[Actor] | None = None
        self._previous: Actor | None = None
        self._due: float | None = None
        self._trained_at, self._swapped_at, self._spacing = -np.inf, 0.0, SPACING
        self._designs_paid = 0.0  # the period up to which designs have been used
        self.busy = False
        #: How many changes were noticed, actors swapped in, and swaps undone.
        self.counts = {"changes": 0, "retrainings": 0, "rollbacks": 0}

    def aim(self, nominal: Steady) -> None:
        """Design at once for other targets, given the steady state on the model as written."""
        self._nominal, self._designing = nominal, None
        self._observer.anchor.nominal[:] = nominal.point
        self._start_design(background=False)
        self._finish_design()
        self._schedule()

    def attend(self, news: int, learn: bool) -> None:
        """Start whatever the news calls for, and put finished work to use."""
        if news & CHANGED:
            count = self.counts["changes"] = self.counts["changes"] + 1
            if count.bit_count() == 1:  # a flood of these could block on a full pipe
                _log.info("The plant differs from its model (change %d).", count)
            self._previous = None
        if news and not self._designing and self._designs_paid < self._now + DESIGNS * APART:
            self._designs_paid = max(self._designs_paid, self._now) + APART
            self._start_design(self._background)
            self._schedule()
        self._finish_design()
        if learn and self._due is not None and self._now >= self._due and not self._training:
            self._start_training()
        if self._training and self._training.done:
            self._finish_training(self._training.result)
        self.busy = bool(self._designing or self._training) or self._due is not None

    def failed(self) -> None:
        """Note that an episode failed. A new actor on probation gives way to the one before."""
        if self._previous and self._now < self._swapped_at + PROBATION:
            _log.info("The new actor failed on the plant, and was rolled back.")
            self.counts["rollbacks"] += 1
            self._use(partial(self._pilot.install, self._previous))
            self._due, self.busy = self._now + self._spacing, True
        self._previous = None

    @property
    def _now(self) -> float:
        return float(self._observer.filter.monitor.periods[0])

    def _schedule(self) -> None:
        if self._due is None and self._observer.awake[0]:
            self._due, self.busy = max(self._now + SETTLING, self._trained_at + self._spacing), True

    def _start_design(self, background: bool) -> None:
        parameters = self._observer.designed[:] = self._observer.parameters.copy()
        self._designing = Job(
            partial(self._estimation.anchoring.design, self._nominal, parameters), background
        )

    def _finish_design(self) -> None:
        if self._designing and self._designing.done:
            if design := self._designing.result:
                self._observer.anchor.newton[:] = design.newton
                self._use(partial(self._pilot.aim, design.local))
            self._designing = None

    def _use(self, change: partial[None]) -> None:
        """Make a change to the pilot, and put back the estimate, which may be newer."""
        change()
        parameters = self._observer.parameters
        self._observer.filter.constants[:, : len(parameters)] = parameters

    def _start_training(self) -> None:
        pilot, self._due = self._pilot, None
        parameters = pilot.local.settings.steady.parameters
        if (
            pilot.stale
            or self._estimation.difference(parameters, pilot.actor.parameters) > MATERIAL
        ):
            soon = self._now < self._trained_at + 3 * self._spacing
            self._spacing, self._trained_at = 2 * self._spacing if soon else SPACING, self._now
            work = partial(retrained, self._estimation.graph, pilot.local, pilot.copy())
            self._training = Job(work, self._background)

    def _finish_training(self, actor: Actor | None) -> None:
        self._training = None
        if actor:
            _log.info("An actor for the corrected model is live.")
            self.counts["retrainings"] += 1
            self._previous, self._swapped_at = self._pilot.copy(), self._now
            self._use(partial(self._pilot.install, actor))
