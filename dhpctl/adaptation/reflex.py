"""A period with no filter and no learning, from the caller's own observation, in one call."""

from typing import Any, NamedTuple

from dhpctl.adaptation.observer import AFTER_GAP
from dhpctl.arrays import Indices
from dhpctl.learning.policy import Policy, act
from dhpctl.native.inbox import Inbox, take
from dhpctl.native.kernels import entry


class Reflex(NamedTuple):
    """An inbox on the policy's observation. `follows` is the observer's."""

    inbox: Inbox
    policy: Policy
    follows: Indices


@entry
def react(r: Reflex, observation: Any) -> bool:
    """Issue an action, unless the observation cannot be taken as it is."""
    if not (take(r.inbox, observation) and act(r.policy, False)):
        return False
    r.follows[0] = AFTER_GAP
    return True
