"""A vector of named signals: their ranges, their sizes, and which of them are angles."""

import math
from collections.abc import Mapping
from typing import Any

import casadi as ca
import numpy as np

from dhpctl.arrays import Array, Flags
from dhpctl.config.signals import Observation, State


class Signals:
    """`scale` is half of each range: the unit in which distances are compared."""

    def __init__(self, signals: Mapping[str, Observation | State]) -> None:
        self.names = list(signals)
        self.range: Array = np.transpose([each.range for each in signals.values()])
        self.wraps: Flags = np.array([each.wraps for each in signals.values()])
        half = np.ptp(self.range, axis=0) / 2
        self.scale: Array = np.where(self.wraps, np.minimum(half, np.pi), half)

    def __len__(self) -> int:
        return len(self.names)

    def error(self, value: Any, origin: Any) -> ca.SX:
        """Return the symbolic `value − origin`, with angles brought into (−π, π]."""
        error = value - origin
        return error - ca.DM(self.wraps * math.tau) * ca.ceil(error / math.tau - 0.5)


def resting(spans: Array) -> Array:
    """Return 0 for each column [low; high] that holds it, and otherwise its middle."""
    return np.where((spans[0] <= 0) & (spans[1] >= 0), 0, spans.mean(axis=0))


def depends(result: ca.SX, argument: ca.SX) -> Flags:
    """Return which entries of `result` (rows) are written in terms of which of `argument`."""
    return np.asarray(ca.DM(ca.jacobian_sparsity(result, argument), 1).full() > 0)
