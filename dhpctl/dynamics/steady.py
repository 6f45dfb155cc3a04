"""The steady state: where the controller is to hold the plant, and the action that holds it."""

import threading
from typing import NamedTuple

import casadi as ca
import numpy as np

from dhpctl.arrays import Array, Flags

TOLERANCE = 1e-9
_QUIET = {
    "print_time": False,
    "show_eval_warnings": False,
    "ipopt": {"print_level": 0, "sb": "yes"},
}
#: IPOPT's linear solver must not run in two threads at once.
_one_solver = threading.Lock()


class Steady(NamedTuple):
    """A model's parameters, the targets, and the steady state and action that meet them."""

    parameters: Array
    target: Array
    state: Array
    action: Array

    @property
    def point(self) -> Array:
        """The state followed by the action."""
        return np.hstack([self.state, self.action])


class Balance(NamedTuple):
    """The search for a point z = [x; u] at which `drift` is zero.

    `drift` maps z to the drift and its Jacobian. `scale` is the size of each entry of z.
    """

    drift: ca.Function
    scale: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, z: ca.SX, drift: ca.SX, scale: Array, bounds: Array) -> "Balance":
        """Return the search for a zero of the expression `drift`, within [low; high]."""
        return cls(ca.Function("drift", [z], [drift, ca.jacobian(drift, z)]), scale, *bounds)

    def hold(self, preferred: Array, fixed: Flags, spread: Array) -> Array | None:
        """Return a steady point near `preferred` that keeps its `fixed` entries, if any exists.

        Later attempts start from points over `spread`.
        """
        draws = np.random.default_rng(0).uniform(spread[0], spread[1], size=(10, len(preferred)))
        for guess in (preferred, np.mean(spread, axis=0), *draws):
            point = self.newton(np.where(fixed, preferred, guess), ~fixed)
            if point is not None:
                return point
        return None

    def cheapest(self, cost: ca.Function, guesses: list[Array]) -> Array | None:
        """Return the steady point of least `cost` that IPOPT finds from `guesses`, if any."""
        z, near = ca.SX.sym("z", len(self.scale)), ca.SX.sym("near", len(self.scale))
        point = z * self.scale
        objective = cost(point) + 1e-9 * ca.sumsqr(z - near)
        task = {"x": z, "p": near, "f": objective, "g": self.drift(point)[0]}
        options = {**_QUIET, "ipopt.tol": 1e-11, "ipopt.max_iter": 200}
        solver = ca.nlpsol("steady", "ipopt", task, options)
        found = []
        for guess in guesses:
            box = {"lbx": self.low / self.scale, "ubx": self.high / self.scale}
            with _one_solver:
                result = solver(
                    x0=guess / self.scale, p=guesses[0] / self.scale, lbg=0, ubg=0, **box
                )
            rough = result["x"].full().ravel() * self.scale
            # An exact zero matters to friction and to abs(), and IPOPT only gets close.
            rough[np.abs(rough) < 1e-7 * self.scale] = 0
            for start in (rough, guess):
                if (exact := self.newton(start, np.ones(len(start), dtype=bool))) is not None:
                    found.append(exact)
        return min(found, key=lambda each: round(float(cost(each)), 12), default=None)

    def newton(self, point: Array, free: Flags, steps: int = 50) -> Array | None:
        """Take least-norm Newton steps in the `free` entries, within the bounds."""
        point = np.clip(point, self.low, self.high)
        for _ in range(steps):
            drift, slope = (each.full() for each in self.drift(point))
            slope = slope * self.scale
            if not (np.isfinite(drift).all() and np.isfinite(slope).all()):
                return None
            # In these units the drift is about the distance to where it would vanish.
            size = np.maximum(np.linalg.norm(slope, axis=1, keepdims=True), 1e-30)
            drift, slope = (drift / size).ravel(), slope / size
            if np.abs(drift).max(initial=0) < TOLERANCE:
                return point
            moving = free.copy()
            for _ in range(2):
                step = np.linalg.lstsq(slope * moving, -drift, rcond=1e-10)[0] * moving
                moving &= ~((point <= self.low) & (step < 0) | (point >= self.high) & (step > 0))
            longest = np.abs(step).max()
            if longest < TOLERANCE / 100:
                return None
            point = np.clip(point + step / max(longest, 1) * self.scale, self.low, self.high)
        return None
