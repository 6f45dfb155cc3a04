"""Running the papers' per-sample learners: on the live plant, or in practice on the model."""

import math
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dhpctl.arrays import Array, Learned
from dhpctl.config.learner import Learner
from dhpctl.dynamics.problem import Problem
from dhpctl.learning.policy import Policy, bridge
from dhpctl.learning.report import Training
from dhpctl.learning.rules import Dials, Memory
from dhpctl.native.compiler import Compiled, call
from dhpctl.native.kernels import bind, entry, inline
from dhpctl.native.packs import row
from dhpctl.native.pinning import pin

#: On a live plant, nothing is learned from a state this many half-ranges away.
REACH = 100.0
#: Weights that move by less than this share of their size have stopped changing.
STILL = 1e-14
#: How practice ends when it has a goal.
RAN_OUT, REACHED, DIVERGED, STUCK = range(4)


class Machine(NamedTuple):
    """The routines of `Rules`, one memory, and views of its parts."""

    policy: Policy
    act: int
    learn: int
    move: int
    whole: Array
    step: Array
    critic: Array
    trace: Array
    noise: Array
    spread: Array  # of the noise
    random: NDArray[np.uint64]


class Drill(NamedTuple):
    """Practice: `periods` from each start in turn, starting again after a failure or an end.

    A row of `results` gets a start's cost, its failures and its last step's cost. Practice stops
    when the critic's first weight is under `goal`, or its weights pass `wild` or stand still.
    """

    starts: Array
    idle: Array
    periods: int
    passes: int
    learning: bool
    results: Array
    work: Array
    before: Array
    goal: float
    wild: float


@inline
def _uniform(m: Machine) -> float:
    """Return a number in [−1, 1), by SplitMix64."""
    m.random[0] += np.uint64(0x9E3779B97F4A7C15)
    z = m.random[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64(z ^ (z >> np.uint64(31))) * 2.0**-63)


@inline
def _decide(m: Machine, x: Array, last: Array, learning: bool) -> None:
    for j in range(len(m.noise)):
        while learning and m.spread[0]:  # Marsaglia's polar method
            a, b = _uniform(m), _uniform(m)
            square = a * a + b * b
            if 0 < square < 1:
                m.noise[j] = m.spread[0] * a * math.sqrt(-2 * math.log(square) / square)
                break
    memory, constants = row(m.whole, 0), row(m.policy.rollout.constants, 0)
    call(m.learn if learning else m.act, row(x, 0), row(last, 0), memory, constants, memory)
    for j in range(len(last)):
        last[j] = memory[j] if math.isfinite(memory[j]) else last[j]


@entry
def step(m: Machine, learning: bool) -> bool:
    """Choose an action, and perhaps learn. Return False if the observation is not finite."""
    finite = bridge(m.policy)
    if finite:
        _decide(m, m.policy.observation, m.policy.issued[len(m.policy.issued) - 1], learning)
    return finite


@partial(entry, nogil=True)
def _drill(m: Machine, d: Drill) -> tuple[int, int]:
    """Return the passes made, and why they ended."""
    n, constants = d.starts.shape[1], row(m.policy.rollout.constants, 0)
    x, last = d.work[0], d.work[1, : len(d.idle)]
    for done in range(d.passes):
        for k in range(len(d.starts)):
            result, outcome = row(d.results, (done * len(d.starts) + k) % len(d.results)), 1.0
            result[0] = result[1] = 0
            for _ in range(d.periods):
                if outcome:
                    _begin(m, x, d.starts[k], last, d.idle)
                _decide(m, x, last, d.learning)
                call(m.move, row(x, 0), row(last, 0), row(m.whole, 0), constants, row(x, 0))
                result[0], result[2], outcome = result[0] + x[n], x[n], x[n + 1]
                result[1] += outcome < 0
        why = _verdict(m, d) if d.goal else RAN_OUT
        if why:
            return done + 1, why
    return d.passes, RAN_OUT


@inline
def _begin(m: Machine, x: Array, start: Array, last: Array, idle: Array) -> None:
    for i in range(len(start)):
        x[i] = start[i]
    for j in range(len(idle)):
        last[j] = idle[j]
    for i in range(len(m.trace)):
        m.trace[i] = 0
    m.step[0] = 0


@inline
def _verdict(m: Machine, d: Drill) -> int:
    size = moved = 0.0
    for i in range(len(m.critic)):
        size, moved = size + m.critic[i] ** 2, moved + (m.critic[i] - d.before[i]) ** 2
        d.before[i] = m.critic[i]
    if not size < d.wild**2:
        return DIVERGED
    if abs(m.critic[0]) < d.goal:
        return REACHED
    return STUCK if not m.spread[0] and moved <= STILL**2 * size else RAN_OUT


class Classic:
    """One learner's memory. `memory` has a view of each part."""

    def __init__(
        self, problem: Problem, policy: Policy, sizes: Memory[int], code: Compiled
    ) -> None:
        self._code = code  # the routines last only as long as this
        self._problem, self._idle, whole = problem, problem.idle_action(), np.zeros(sum(sizes))
        self.memory = memory = Memory(*np.split(whole, np.cumsum(sizes)[:-1]))
        self._spread, self._random = np.zeros(1), np.zeros(1, dtype=np.uint64)
        views = whole, memory.step, memory.critic, memory.trace, memory.noise
        fields: list[Any] = [policy, *code.addresses, *views, self._spread, self._random]
        self.machine = pin(Machine(*fields))
        self.step = bind(step, self.machine, True)
        self.restart(problem.learner, problem.scenario.seed)

    def restart(self, learner: Learner, seed: int) -> None:
        """Draw new weights, under the gains and noise of a learner of the same structure."""
        memory, rng = self.memory, np.random.default_rng(seed)
        for weights in (memory.actor, memory.critic):
            weights[:] = rng.uniform(-1, 1, len(weights)) * (learner.initial_weights or 0)
        memory.next_critic[:] = memory.critic[: len(memory.next_critic)]
        memory.periods[:] = memory.noise[:] = 0
        self._random[0] = rng.integers(2**63)
        self.tune(learner)

    def tune(self, learner: Learner) -> None:
        """Take `learner`'s gains and noise."""
        self.memory.dials[:-1] = [getattr(learner, name) or 0 for name in Dials._fields[:-1]]
        self.memory.dials[-1], self._spread[0] = REACH, learner.noise or 0

    def lasting(self) -> Learned:
        """Return the arrays that outlast an episode, by their names in a checkpoint."""
        names = ("actor", "critic", "next_critic", "periods")
        kept = {name: each for name in names if len(each := getattr(self.memory, name))}
        return kept | {"random": self._random.view(np.int64)}

    def new_episode(self) -> None:
        """Set the time and the traces to zero."""
        self.memory.step[:] = self.memory.trace[:] = 0

    def drill(self, starts: Array, seconds: float, passes: int = 1, learning: bool = True) -> Array:
        """Run on the model. Return cost, failures and last step's cost, by pass and start."""
        results = np.zeros((passes * len(starts), 3))
        self._run(starts, seconds, passes, learning, results, 0.0, 0.0)
        return results.reshape(passes, len(starts), 3)

    def drill_until(
        self, starts: Array, seconds: float, passes: int, goal: float, wild: float
    ) -> tuple[int, int]:
        """Learn until the critic's first weight is under `goal`. Return the passes, and why."""
        return self._run(starts, seconds, passes, True, np.zeros((1, 3)), goal, wild)

    def course(self) -> tuple[Array, float, int]:
        """Return the starts, seconds and passes of the scenario's `practice`."""
        problem, practice = self._problem, self._problem.learner.practice
        assert practice
        steady = list(zip(problem.states.names, problem.steady.state.tolist(), strict=True))
        starts = np.array([[start.get(*pair) for pair in steady] for start in practice.starts])
        return starts, practice.seconds, practice.passes

    def train(self, passes: int | None) -> Training:
        """Practise, and then try each start with learning off."""
        (starts, seconds, usual), began = self.course(), time.process_time()
        self.drill(starts, seconds, usual if passes is None else passes)
        cost, failures, last = self.drill(starts, seconds, learning=False)[0].T
        settled = last * seconds <= cost * self._problem.scenario.period
        reached = (failures == 0) & (settled | bool(self._problem.learner.horizon))
        worst = dict(
            zip(self._problem.states.names, starts[np.argmin(reached)].tolist(), strict=True)
        )
        effort = int(self.memory.periods[0]), time.process_time() - began
        shares = float(reached.mean()), float(np.mean(failures > 0))
        return Training(not failures.any(), *effort, *shares, None if reached.all() else worst)

    def _run(
        self,
        starts: Array,
        seconds: float,
        passes: int,
        learning: bool,
        results: Array,
        goal: float,
        wild: float,
    ) -> tuple[int, int]:
        idle, periods = self._idle, max(round(seconds / self._problem.scenario.period), 1)
        work, before = np.zeros((2, starts.shape[1] + len(idle) + 2)), self.memory.critic.copy()
        drill = pin(
            Drill(starts, idle, periods, passes, learning, results, work, before, goal, wild)
        )
        self.memory.dials[-1] = np.inf
        outcome = bind(_drill, self.machine, drill)(self.machine, drill)
        self.memory.dials[-1] = REACH
        self.new_episode()
        return outcome
