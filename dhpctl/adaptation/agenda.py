"""One plant's slow work, and what came of it.

In real time, the period in which work is put to use depends on the machine. It is the only thing
that does, so a record of it is enough to repeat a run exactly.
"""

import logging
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple, TypeVar

from dhpctl.adaptation.jobs import CHORES, DESIGNS, TRAININGS, Job
from dhpctl.adaptation.priority import after_reply

Result = TypeVar("Result")


class Work(NamedTuple):
    """A kind of work, of which a plant has one under way at most. Recordings keep its `bit`."""

    bit: int
    queue: Executor


DESIGN, LOOK, TRAINING = Work(1, DESIGNS), Work(2, CHORES), Work(4, TRAININGS)
STUDY, ROUGH_FIT = Work(8, TRAININGS), Work(16, CHORES)


class Agenda:
    """`landed` gathers the bits of the work that is put to use. Only `allowed` bits may be."""

    def __init__(self, background: bool) -> None:
        self.background, self.landed, self.allowed = background, 0, -1
        #: Who is told the kind and the text of each event.
        self.listener: Callable[[str, str], None] | None = None

    def start(self, kind: Work, work: Callable[[], Result]) -> Job[Result]:
        """Begin work, which must read nothing that later periods change."""
        return Job(work, self.background, kind.queue)

    def lands(self, kind: Work, job: Job[Any]) -> bool:
        """Return whether a job's result is to be used now."""
        landing = kind.bit & self.allowed if job.done else 0
        self.landed |= landing
        return bool(landing)

    def note(self, kind: str, text: str, log: bool = True) -> None:
        """Tell of an event."""
        if log:
            after_reply(lambda: logging.getLogger("dhpctl").info("%s", text))
        if self.listener:
            self.listener(kind, text)
