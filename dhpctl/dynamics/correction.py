"""The ways in which a model may be wrong, as more parameters θ. At θ = 0 it is as written.

    ẋ = f(x, (1 + k) ∘ u + d, q) + g ∘ f(x, u, q) + L φ(x, u) + b,    q = p ∘ exp(r)

r changes the parameters named in `estimate`. The rest is a residual for whatever the equations
miss: g for inertia, k and d for actuators, L for other forces, and b for constant
disturbances. φ is the scaled state and action, with the sine of an angle that wraps,
and then the rounded sign of each speed, for dry friction. In a row that only says one state is
another's rate, g instead adds that share of a period's change in the rate, which is how simulators'
integrators differ.

g and k add, so that a filter cannot be trapped where their product is small. A `compound`
correction multiplies them, which spares a learned model's network a second evaluation.
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from dhpctl.arrays import Array, Flags, Indices
from dhpctl.dynamics.program import function_of
from dhpctl.dynamics.signals import Signals, depends, resting

#: Up to this many states, L may couple what the equations do not.
DENSE = 8
#: Beside named parameters, a residual is expected to be this much smaller.
BESIDE_NAMED = 0.2
#: Dry friction turns round within this share of a speed's half-range.
SLIP = 0.01


class Correction(NamedTuple):
    """Which entries θ has. `named` indexes p; `rows` and `linear` mark those of b and L."""

    named: list[int]
    values: Array
    rows: Flags
    linear: Flags
    kinematic: Flags  # rows that only say one state is another's rate
    speeds: list[int]  # the states that are such rates
    echo: Indices  # as in `Empirical`
    compound: bool = False

    @classmethod
    def of(
        cls, rate: ca.Function, values: Array, named: list[int], relevant: Flags, echo: Indices
    ) -> "Correction":
        """Return the correction of `rate`, a function of (x, u, p), in its relevant states."""
        x, u, p = rate.sx_in()
        f = rate(x, u, p)
        n, kinematic = x.numel(), np.array([each.is_symbolic() for each in f.elements()])
        linear = depends(f, ca.vertcat(x, u)) | np.eye(n, n + u.numel(), dtype=bool)
        speeds = np.flatnonzero(linear[kinematic, :n].any(axis=0) & ~kinematic & relevant).tolist()
        columns = np.hstack([relevant, np.ones(u.numel(), dtype=bool)])
        rows = relevant & (echo == np.arange(n))
        linear = (linear | (relevant.sum() <= DENSE)) & np.outer(rows, columns)
        linear = np.hstack([linear, linear[:, speeds] & ~kinematic[:, None]])
        return cls(named, values, rows, linear, kinematic, speeds, echo)

    @property
    def sizes(self) -> list[int]:
        """The lengths of r, g, k, d, L and b."""
        m = self.linear.shape[1] - len(self.rows) - len(self.speeds)
        return [
            len(self.named),
            int(self.rows.sum()),
            m,
            m,
            int(self.linear.sum()),
            int(self.rows.sum()),
        ]

    @property
    def offsets(self) -> Flags:
        """Which entries of θ are in d or b."""
        return np.repeat([False, False, False, True, False, True], self.sizes)

    @property
    def friction(self) -> Flags:
        """Which entries of θ are dry friction."""
        friction = np.zeros(sum(self.sizes), dtype=bool)
        dry = np.nonzero(self.linear)[1] >= self.linear.shape[1] - len(self.speeds)
        friction[sum(self.sizes[:4]) + np.flatnonzero(dry)] = True
        return friction

    def parameters(self, p: ca.SX) -> ca.SX:
        """Return the model's own parameters from [p; θ]. One that is 0 moves by adding."""
        own = p[: len(self.values)] if len(self.values) else ca.SX(0, 1)
        for at, index in enumerate(self.named, start=len(self.values)):
            own[index] = own[index] * ca.exp(p[at]) if self.values[index] else own[index] + p[at]
        return own

    def applied(
        self, rate: ca.Function, states: Signals, limits: Array, period: float
    ) -> ca.Function:
        """Return `rate` as a function of (x, u, [p; θ])."""
        x, u, _ = rate.sx_in()
        p = ca.SX.sym("p", len(self.values) + sum(self.sizes))
        _, g, k, d, linear, b = ca.vertsplit(
            p[len(self.values) :], np.cumsum([0, *self.sizes]).tolist()
        )
        f = rate(x, (1 + k) * u + d, self.parameters(p)).elements()
        away = (x - resting(states.range)).elements()
        features = [
            ca.sin(each) / min(size, 1) if wraps else each / size
            for each, size, wraps in zip(away, states.scale, states.wraps, strict=True)
        ]
        features += ((u - resting(limits)) / (np.ptp(limits, axis=0) / 2)).elements()
        features += [x[i] / ca.sqrt(x[i] ** 2 + (SLIP * states.scale[i]) ** 2) for i in self.speeds]
        gains = dict(zip(np.flatnonzero(self.rows).tolist(), g.elements(), strict=True))
        rates = ca.vertcat(*f)
        scaled = (rates if self.compound else rate(x, u, self.parameters(p))).elements()
        for i, gain in gains.items():
            f[i] += gain * (period * ca.jtimes(f[i], x, rates) if self.kinematic[i] else scaled[i])
        for entry, (i, j) in zip(linear.elements(), np.argwhere(self.linear), strict=True):
            f[i] += entry * features[j]
        for entry, i in zip(b.elements(), np.flatnonzero(self.rows).tolist(), strict=True):
            f[i] += entry
        if (copies := np.flatnonzero(self.echo != np.arange(len(f)))).size:
            written = rate(x, u, self.parameters(p)).elements()
            for i, j in zip(copies.tolist(), self.echo[copies].tolist(), strict=True):
                f[i] = written[i] + (f[j] - written[j] if j >= 0 else 0)
        return function_of([x, u, p], *f)

    def prior(self, slopes: Array, by_parameter: Array, action_scale: Array) -> Array:
        """Return how large each entry of θ may plausibly become.

        `slopes` is the size of each rate's slope in each scaled state and action, and
        `by_parameter` of its slope in each parameter.
        """
        whole = np.linalg.norm(slopes, axis=1)
        reach = np.max(by_parameter / np.maximum(whole, 1e-30)[:, None], axis=0, initial=1e-30)
        named = [2.0 if self.values[index] else 0.2 / reach[index] for index in self.named]
        # Few kinds of error happen at once, so all but the gains are expected to be small.
        trust = np.where(self.kinematic, 0.1, 1.0)
        slopes = np.hstack([slopes, np.outer(whole, np.full(len(self.speeds), 0.2))])
        linear = trust[:, None] * (0.08 * slopes + 0.006 * whole[:, None])
        gains = np.hstack(
            [np.where(self.kinematic, 0.3, 1.0)[self.rows], np.full(self.sizes[2], 0.7)]
        )
        offsets = 0.015 * trust * whole
        residual = np.hstack([gains, 0.2 * action_scale, linear[self.linear], offsets[self.rows]])
        return np.hstack([named, residual * (BESIDE_NAMED if self.named else 1)])
