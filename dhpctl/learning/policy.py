"""Acting on a real plant: one observation in its own units, one action in its own units."""

import math
from typing import NamedTuple

from dhpctl.arrays import Array, Indices
from dhpctl.learning.rollouts import Rollout, choose, sense
from dhpctl.native.compiler import call
from dhpctl.native.kernels import entry, inline
from dhpctl.native.packs import row

#: The longest delay that can be found and allowed for, beyond the declared one.
MAX_DELAY = 20


class Conversions(NamedTuple):
    """The addresses of the routines that work in the plant's units, in float64."""

    to_state: int  # observation, last action -> e
    to_action: int  # a, last action -> action, within its limits and rate limit
    predict: int  # x, u -> x a substep later


class Policy(NamedTuple):
    """A rollout of one step in one lane, and the memory of an episode.

    `issued` holds the latest actions, oldest first. Row `MAX_DELAY` is what the actuator did over
    the last period, and the plant felt the one `lateness` rows before it. The rest are yet to act.
    """

    rollout: Rollout
    conversions: Conversions
    observation: Array
    issued: Array
    lateness: Indices


@inline
def bridge(policy: Policy) -> bool:
    """Make room in `issued`, and carry the observation past the delay, unless it is not finite."""
    r, conversions, issued = policy.rollout, policy.conversions, policy.issued
    x, constants = row(policy.observation, 0), row(r.constants, 0)
    for i in range(len(policy.observation)):
        if not math.isfinite(x[i]):
            return False
    for age in range(MAX_DELAY + 1 - policy.lateness[0], len(issued)):
        for _ in range(r.substeps):
            call(conversions.predict, x, row(issued, age), x, constants, x)
    earlier, later = row(issued, 0), row(issued, 1)
    for i in range(issued.size - issued.shape[1]):
        earlier[i] = later[i]
    return True


@entry
def act(policy: Policy, _: bool) -> bool:
    """Append the action for `observation` to `issued`. Return False if it is not finite."""
    if not bridge(policy):
        return False
    r, x, last = (
        policy.rollout,
        row(policy.observation, 0),
        row(policy.issued, len(policy.issued) - 1),
    )
    call(policy.conversions.to_state, x, last, x, row(r.constants, 0), row(r.state, 0))
    sense(r, 0)
    choose(r, 0)
    call(policy.conversions.to_action, row(r.action, 0), last, x, row(r.constants, 0), last)
    return True
