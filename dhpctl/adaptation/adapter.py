"""Keeping the controller right for the plant as it is now.

The observer corrects the model every period. When that has moved, the fast layer solves for the
steady state and the Riccati gain again. Once it has settled, the slow layer trains a new actor.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from dhpctl.adaptation.agenda import DESIGN, LOOK, TRAINING, Agenda
from dhpctl.adaptation.estimation import Estimation
from dhpctl.adaptation.jobs import Job, check_wanted
from dhpctl.adaptation.kalman import RESTED
from dhpctl.adaptation.lateness import better_lateness, recent_lines, spare
from dhpctl.adaptation.observer import AFTER_GAP, CHANGED, KEPT, MOVED, Observer
from dhpctl.adaptation.pilot import Aim, Pilot
from dhpctl.adaptation.worker import WORKER
from dhpctl.arrays import Array, Learned, Numbered, section, unpacked
from dhpctl.dynamics.steady import Steady
from dhpctl.learning.graph import Graph
from dhpctl.learning.plan import Local
from dhpctl.learning.training import Actor, Trainer

#: A change may take this many designs in a row. After that they are this many periods apart.
DESIGNS, APART = 100, 3
#: An actor is retrained once its model is out by this share of any rate, or by this smaller one
#: if it was itself trained on a hasty estimate,
MATERIAL, REFINED = 0.05, 0.015
#: and the estimate has had this many periods to settle.
SETTLING = 25
#: The least periods between two retrainings. It doubles for as long as they keep being needed.
SPACING = 100
#: A failure within this many periods of a swap, with no change in the plant, undoes the swap.
PROBATION = 1000
#: The ranges were chosen for the plant as it was, so many starts in them may now be marginal.
#: They count for little in choosing an actor, or one that is poor everywhere else would win.
FAILURE = 0.4
#: They count for little in training too, if more than this share of starts are lost.
LOST = 0.1
#: Far starts also hide how rough an early actor is near the target, so a later one wins near ties.
FAVOUR = 0.03
#: A target that moves this share of its half-range gets a new design. The share doubles for as
#: long as that makes no difference to the gain.
NEAR = 0.02
#: So does the move of an offset that calls for one, up to this many times: noise never stops.
SLACK = 16
#: After a change, a delay is first looked for this many periods later, then ever less often.
FIRST_LOOK = 6


def retrained(graph: Graph, local: Local, live: Actor) -> Actor:
    """Train on a corrected model, and return the better there of that actor and `live`."""
    trainer = Trainer(graph, local, FAILURE, FAVOUR, LOST)
    trainer.train_briefly(check_wanted)
    if trainer.advantage_over(live.weights, live.scale) > 0:
        return trainer.actor()
    return live._replace(parameters=local.settings.steady.parameters, gain=local.gain)


class Schedule(Numbered):
    """When things are due or were done, in periods watched, and how often they have happened."""

    training_due: float = np.inf
    trained_at: float = -np.inf
    swapped_at: float = 0.0
    spacing: float = SPACING
    designs_paid: float = 0.0  # the period up to which designs have been used
    design_owed: float = 0.0
    near: float = NEAR
    look_due: float = np.inf
    look_gap: float = FIRST_LOOK
    changed_at: float = 0.0
    changes: float = 0.0
    retrainings: float = 0.0
    rollbacks: float = 0.0
    slack: float = 1.0
    interim: float = 0.0  # as in `Aim`, for the latest design


class Adapter:
    """Acts on an observer's news. While `busy`, it wants `attend` called every period."""

    def __init__(
        self, estimation: Estimation, observer: Observer, pilot: Pilot, agenda: Agenda
    ) -> None:
        self._estimation, self._observer, self._pilot = estimation, observer, pilot
        self.agenda, self._nominal = agenda, estimation.problem.steady
        self._designing: Job[tuple[Array, Aim]] | None = None
        self._training: Job[Actor | None] | None = None
        self._looking: Job[int | None] | None = None
        self._previous: Actor | None = None
        self._started = 0.0  # the latest training
        self._aimed = self._nominal.target  # what the latest design was started for
        at, size = observer.anchor.at, len(self._nominal.point)
        self._target = observer.filter.constants[:, at - len(self._aimed) : at]
        self._point = observer.filter.constants[:, at : at + size]
        self.schedule, self.busy = Schedule(), False

    def aim(self, nominal: Steady, interim: bool = False) -> None:
        """Design at once, given the steady state on the model as written."""
        self._nominal, self._designing = nominal, None
        self._observer.anchor.nominal[:] = nominal.point
        self._use_design(Job(self._design(interim), False, DESIGN.queue).result)
        self._plan_training()

    def retarget(self, nominal: Steady) -> None:
        """Steer for other targets at once, and design for them soon if they are far off."""
        self._target[:] = nominal.target
        self._point += (point := nominal.point) - self._observer.anchor.nominal
        self._nominal, self._observer.anchor.nominal[:] = nominal, point
        moved = np.abs(nominal.target - self._aimed) / self._estimation.problem.observed.scale
        if moved.max() > self.schedule.near:
            self.schedule.design_owed, self.busy = 1, True

    def attend(self, news: int, learn: bool) -> None:
        """Start whatever the news calls for, and put finished work to use."""
        schedule, now, agenda = self.schedule, self._now, self.agenda
        if news & CHANGED:
            self._note_change()
        if learn and now >= schedule.look_due and not self._looking:
            self._start_looking()
        if self._looking and agenda.lands(LOOK, self._looking):
            news |= self._finish_looking(self._looking.result)
        affordable = schedule.designs_paid < now + DESIGNS * APART
        if (news or schedule.design_owed) and affordable and not self._designing:
            schedule.designs_paid = max(schedule.designs_paid, now) + APART
            self._designing = agenda.start(DESIGN, self._design(learn and self._awake))
            self._plan_training()
        if self._designing and agenda.lands(DESIGN, self._designing):
            self._use_design(self._designing.result)
        if learn and now >= schedule.training_due and not self._training:
            self._start_training()
        if learn and self._training and agenda.lands(TRAINING, self._training):
            self._finish_training(self._training.result)
        self._check_busy()

    def failed(self) -> None:
        """Note that an episode failed. A new actor on probation gives way to the one before."""
        schedule = self.schedule
        if self._previous and self._now < schedule.swapped_at + PROBATION:
            self.agenda.note("undone", "The new actor failed on the plant, and was rolled back.")
            self.roll_back()
            schedule.training_due, self.busy = self._now + schedule.spacing, True
        self._previous = None
        if schedule.look_due < np.inf and not self._looking:  # while its periods are still kept
            self._start_looking()

    def roll_back(self) -> bool:
        """Return to the actor before the live one, and say whether there was one."""
        previous, self._previous = self._previous, None
        if previous:
            self.schedule.rollbacks, self._training = self.schedule.rollbacks + 1, None
            self._use(partial(self._pilot.install, previous))
        return previous is not None

    def remembered(self) -> Learned:
        """Return what the observer and the pilot do not hold themselves."""
        kept = {"schedule": self.schedule.numbers(), "aimed": self._aimed}
        kept |= {"designed": self._observer.designed.copy(), "point": self._point.copy()}
        return kept | section("previous", self._previous)

    def recall(self, learned: Learned, nominal: Steady) -> None:
        """Go on from what `remembered` returned, or else from the observer's parameters."""
        if "schedule" not in learned:
            return self.aim(nominal)
        problem, parameters = self._estimation.problem, self._observer.parameters
        live, parameters[:] = parameters.copy(), learned["designed"]
        schedule = Schedule.of(learned["schedule"])
        self.aim(problem.aimed_at(learned["aimed"]), bool(schedule.interim))
        parameters[:], self.schedule = live, schedule
        self._nominal, self._observer.anchor.nominal[:] = nominal, nominal.point
        self._publish()
        self._target[:], self._point[:] = nominal.target, learned["point"]
        self._slacken(self.schedule.slack)
        self._previous = unpacked(Actor, "previous", learned)
        return self._check_busy()

    @property
    def _now(self) -> float:
        return float(self._observer.filter.monitor.periods[0])

    @property
    def _awake(self) -> bool:
        return bool(self._observer.awake[0])

    def _check_busy(self) -> None:
        schedule, working = self.schedule, self._designing or self._training or self._looking
        waiting = min(schedule.training_due, schedule.look_due) < np.inf
        self.busy = bool(working or waiting or schedule.design_owed)

    def _note_change(self) -> None:
        schedule, self._previous = self.schedule, None
        schedule.changes += 1
        self._slacken(1)
        count = int(schedule.changes)
        text = f"The plant differs from its model (change {count})."
        self.agenda.note("change", text, log=count.bit_count() == 1)  # a flood could fill a pipe
        if schedule.look_due == np.inf and not self._estimation.problem.learned:
            schedule.look_due, schedule.look_gap = self._now + FIRST_LOOK, FIRST_LOOK
            schedule.changed_at = self._now

    def _plan_training(self) -> None:
        schedule = self.schedule
        if schedule.training_due == np.inf and self._awake:
            soonest = schedule.trained_at + schedule.spacing
            schedule.training_due, self.busy = max(self._now + SETTLING, soonest), True

    def _design(self, interim: bool) -> Callable[[], tuple[Array, Aim]]:
        """Return the work of designing for the targets and the estimate as they are now."""
        parameters = self._observer.designed[:] = self._observer.parameters.copy()
        self._aimed, self.schedule.design_owed = self._nominal.target, 0
        self.schedule.interim = interim
        return partial(self._designed, self._nominal, parameters, interim)

    def _designed(self, nominal: Steady, parameters: Array, interim: bool) -> tuple[Array, Aim]:
        local, newton = self._estimation.anchoring.design(nominal, parameters)
        return newton, self._pilot.prepared(local, interim)

    def _use_design(self, design: tuple[Array, Aim] | None) -> None:
        self._designing = None
        if design:
            pilot, (self._observer.anchor.newton[:], aim) = self._pilot, design
            alike = np.linalg.norm(aim.gain - pilot.gain) < 0.01 * np.linalg.norm(pilot.gain)
            if (aim.local.settings.steady.target != pilot.local.settings.steady.target).any():
                self.schedule.near = min(2 * self.schedule.near, 0.5) if alike else NEAR
            else:
                self._slacken(
                    min(1.1 * self.schedule.slack, SLACK) if alike else self.schedule.slack / 2
                )
            self._use(partial(pilot.aim, aim))

    def _slacken(self, slack: float) -> None:
        self.schedule.slack = max(slack, 1)
        self._observer.touchiness[:] = self._estimation.touchiness(self.schedule.slack)

    def _use(self, change: Callable[[], None]) -> None:
        """Make a change to the pilot, and put back the estimate and targets, which may be newer."""
        point = self._point.copy()
        change()
        self._publish()
        if (self._target != self._nominal.target).any():
            self._target[:], self._point[:] = self._nominal.target, point

    def _publish(self) -> None:
        parameters = self._observer.parameters
        self._observer.filter.constants[:, : len(parameters)] = parameters

    def _start_looking(self) -> None:
        schedule, observer = self.schedule, self._observer
        schedule.look_gap *= 1.5
        schedule.look_due = self._now + schedule.look_gap if schedule.look_gap < KEPT else np.inf
        if observer.filter.rested[0] > RESTED:  # answers to a drift can look just like late ones
            return
        since, lateness = int(self._now - schedule.changed_at), int(observer.lateness[0])
        arguments = recent_lines(observer), since, lateness, observer.parameters.copy()
        work = partial(better_lateness, self._estimation, spare(self._pilot.policy), *arguments)
        self._looking, self.busy = self.agenda.start(LOOK, work), True

    def _finish_looking(self, lateness: int | None) -> int:
        observer, self._looking = self._observer, None
        if lateness is None:
            return 0
        text = f"Actions take effect {lateness} period(s) later than the scenario says."
        self.agenda.note("delay", text)
        observer.lateness[0], observer.follows[0] = lateness, max(observer.follows[0], AFTER_GAP)
        first = len(observer.parameters) - len(observer.prior)
        observer.parameters[first:] = observer.filter.theta[:] = observer.awake[0] = 0
        self._designing, self._training = None, None
        self._publish()
        return MOVED

    def _start_training(self) -> None:
        pilot, self.schedule.training_due, self._started = self._pilot, np.inf, self._now
        work = partial(self._trained, pilot.local, pilot.copy(), pilot.stale)
        self._training = self.agenda.start(TRAINING, work)

    def _trained(self, local: Local, live: Actor, stale: bool) -> Actor | None:
        estimation, parameters = self._estimation, local.settings.steady.parameters
        written = np.array_equal(live.parameters, estimation.problem.values)
        share = MATERIAL if written else REFINED
        if stale or estimation.difference(parameters, live.parameters) > share:
            return WORKER.call(retrained, estimation.graph, local, live)
        return None

    def _finish_training(self, actor: Actor | None) -> None:
        schedule, self._training = self.schedule, None
        if actor:
            soon = self._started < schedule.trained_at + 3 * schedule.spacing
            schedule.spacing = 2 * schedule.spacing if soon else SPACING
            schedule.trained_at = self._started
            self.agenda.note("swap", "An actor for the corrected model is live.")
            self.schedule.retrainings += 1
            self._previous, self.schedule.swapped_at = self._pilot.copy(), self._now
            self._use(partial(self._pilot.install, actor))
            self._plan_training()
