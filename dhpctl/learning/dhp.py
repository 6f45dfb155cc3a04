"""Per-sample DHP on the live plant, as in Lendaris and Shannon.

Each period the model predicts the next state, the critic gives its costate, and one step of
the costate recursion yields a plain gradient step for each network. The strategies differ only
in when those steps are taken:

    1  both networks every period
    2  the critic for one epoch, then the actor for one epoch
    4  as 1, but the next state's costate comes from a copy of the critic made once an epoch
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dhpctl.config.schema import Learner
from dhpctl.learning import heads
from dhpctl.learning.graph import Graph
from dhpctl.learning.heads import Head, Weights
from dhpctl.learning.network import Network, layout
from dhpctl.learning.policy import Policy, decide
from dhpctl.learning.rollouts import advance, costate_target, distance, estimate, gate
from dhpctl.native.kernels import entry, inline
from dhpctl.native.packs import row, skip, total


class Dhp(NamedTuple):
    """A policy, its critic, the critic that speaks for the next state, and the schedule."""

    policy: Policy
    critic: Head
    next_critic: Head
    periods: NDArray[np.int64]
    strategy: int
    epoch: int
    actor_gain: float
    critic_gain: float
    discount: float


def random_weights(graph: Graph, learner: Learner, seed: int) -> tuple[Weights, Weights]:
    """Return an untrained actor and critic."""
    rng = np.random.default_rng(seed)

    def random(hidden: list[int] | None, outputs: int) -> Weights:
        layers = layout([graph.features, *(hidden or []), outputs], False, bool(learner.biases))
        head = Weights.zeros(layers, graph.states)
        head.weights[:] = rng.uniform(-1, 1, len(head.weights)) * (learner.initial_weights or 0)
        return head

    return random(learner.actor_hidden, graph.actions), random(learner.critic_hidden, graph.states)


def learning(policy: Policy, critic: Weights, learner: Learner) -> Dhp:
    """Return what `act_and_learn` needs."""
    copy = critic._replace(weights=critic.weights.copy()) if learner.strategy == 4 else critic
    schedule = (getattr(learner, name) for name in Dhp._fields[4:])
    return Dhp(policy, critic.head(1, 1), copy.head(2, 1), np.zeros(1, dtype=np.int64), *schedule)


@entry
def act_and_learn(dhp: Dhp) -> bool:
    """Choose an action and update the networks. Return False if the observation is not finite."""
    if not decide(dhp.policy):
        return False
    r, critic = dhp.policy.rollout, dhp.critic
    n, target = r.state.shape[1], row(r.target, 0)
    advance(r, 0)
    estimate(r, dhp.next_critic, 1)
    for i in range(n):
        row(r.target, 1)[i] = row(dhp.next_critic.value, 1)[i]
    costate_target(r, 0, dhp.discount)
    estimate(r, critic, 0)
    error, size = row(r.scratch, 0), 0.0
    for i in range(n):
        error[i] = row(critic.value, 0)[i] - target[i]
        size += total(abs(error[i]))
    second_stage = dhp.periods[0] // dhp.epoch % 2 == 1
    if size < 1e6 and total(distance(r, 0)) < 1e4:  # a wild observation must not ruin the weights
        if dhp.strategy != 2 or second_stage:
            _descend(r.actor.net, dhp.actor_gain)
        if dhp.strategy != 2 or not second_stage:
            heads.teach(critic, 0, error, gate(r, 0), 1 + r.features)
            _descend(critic.net, dhp.critic_gain)
    dhp.periods[0] += 1
    if dhp.periods[0] % dhp.epoch == 0:
        for i in range(len(critic.net.weights)):
            dhp.next_critic.net.weights[i] = critic.net.weights[i]
    return True


@inline
def _descend(net: Network, gain: float) -> None:
    """Take a gradient step for one sample, in place."""
    for index in range(len(net.layers)):
        line = row(net.layers, index)
        x, slopes = skip(row(net.units, 0), line[0]), skip(row(net.slopes, 0), line[2])
        reads, writes, matrix = line[1], line[3], row(net.weights, line[4])
        for j in range(writes):
            step = gain * slopes[j]
            for i in range(reads):
                matrix[j * reads + i] -= total(step * x[i])
