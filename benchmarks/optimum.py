"""The yardsticks of control quality: closed-loop cost, and IPOPT's optimum from the same start."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import casadi as ca
import numpy as np

from dhpctl.arrays import Array
from dhpctl.dynamics.problem import Problem
from dhpctl.dynamics.program import Buffered, record, replay


class Path(NamedTuple):
    """A trajectory, with a column for each step. The cost is infinite if it crossed a limit."""

    cost: float
    states: Array
    actions: Array


class Task:
    """A problem's model run for the scenario's duration, with undiscounted cost."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        scenario, steady = problem.scenario, problem.steady
        self.steps = round((scenario.duration or 0) / scenario.period)
        x, u, _ = problem.model.function.sx_in()
        later, p = x, problem.values
        for _ in range(problem.substeps):
            later = problem.step(later, u, p, scenario.period / problem.substeps)
        self.advance = ca.Function("advance", [x, u], [later])
        self.cost = ca.Function(
            "cost",
            [x, u],
            [problem.cost(x, problem.output(x, u, p), u, p, steady.target, steady.action)],
        )
        self._solver: ca.Function | None = None

    def starts(self, count: int, seed: int) -> Array:
        """Draw from the box in `plant.start`; the other states start at their steady values."""
        rng, scenario = np.random.default_rng(seed), self.problem.scenario
        box = [
            scenario.plant.start[0].get(name, (steady, steady))
            for name, steady in zip(scenario.states, self.problem.steady.state, strict=True)
        ]
        return rng.uniform(*np.transpose(box), size=(count, len(box)))

    def follow(self, act: Callable[[Array], Array], start: Array) -> Path:
        """Close the loop from `start`."""
        states = np.zeros((self.steps + 1, len(start)))
        actions = np.zeros((self.steps, len(self.problem.rate_limit)))
        now, action, later = start.copy(), actions[0].copy(), start.copy()
        advance = Buffered(self.advance, [now, action], later)
        states[0] = start
        for step in range(self.steps):
            actions[step] = action[:] = act(now)
            advance.run()
            if not abs(sum(later.tolist())) < 1e9:
                return Path(np.inf, states.T, actions.T)
            states[step + 1] = now[:] = later
        low, high = self.problem.state_bounds
        safe = ((states >= low) & (states <= high)).all()
        cost = float(ca.sum2(self.cost(states[:-1].T, actions.T))) if safe else np.inf
        return Path(cost, states.T, actions.T)

    def straight(self, start: Array, share: float) -> Path:
        """Return a guess that goes straight to the steady state in `share` of the time."""
        steady = self.problem.steady
        progress = np.minimum(np.linspace(0, 1 / share, self.steps + 1), 1)
        states = start[:, None] + np.outer(steady.state - start, progress)
        return Path(np.inf, states, np.tile(steady.action[:, None], self.steps))

    def optimum(self, start: Array, guesses: Iterable[Path]) -> float:
        """Return the least cost to which IPOPT converges from any guess; infinite if none."""
        problem, steps = self.problem, self.steps
        self._solver = self._solver or self._multiple_shooting()
        scale = np.hstack([problem.states.scale, problem.action_scale])
        low, high = (
            np.tile(side, (steps + 1, 1))
            for side in np.hstack([problem.state_bounds, problem.limits])
        )
        low[0, : len(start)] = high[0, : len(start)] = start
        change = (problem.rate_limit * problem.scenario.period)[np.isfinite(problem.rate_limit)]
        slack = np.hstack([np.zeros(len(start) * steps), np.tile(change, steps)])
        best = np.inf
        for guess in guesses:
            first = np.vstack([guess.states, np.hstack([guess.actions, guess.actions[:, -1:]])]).T
            box = {"lbx": (low / scale).ravel(), "ubx": (high / scale).ravel()}
            result = self._solver(x0=(first / scale).ravel(), lbg=-slack, ubg=slack, **box)
            if np.max(np.abs(result["g"].full().ravel()) - slack) < 1e-6:
                best = min(best, float(result["f"]))
        return best

    def _multiple_shooting(self) -> ca.Function:
        problem, n = self.problem, len(self.problem.states)
        scale = np.hstack([problem.states.scale, problem.action_scale])
        # IPOPT cannot converge across the jump in Coulomb friction, so that is rounded off.
        smooth = replay(record(self.advance), {"sign": lambda x: ca.tanh(100 * x)})
        z = ca.MX.sym("z", len(scale), self.steps + 1)
        unscaled = ca.sparsify(ca.diag(scale)) @ z
        x, u = unscaled[:n, :], unscaled[n:, :-1]
        gaps = ca.sparsify(ca.diag(1 / problem.states.scale)) @ (
            smooth.map(self.steps)(x[:, :-1], u) - x[:, 1:]
        )
        changes = u - ca.horzcat(problem.steady.action, u[:, :-1])
        slewed = np.flatnonzero(np.isfinite(problem.rate_limit)).tolist()
        task = {
            "x": ca.vec(z),
            "f": ca.sum2(self.cost.map(self.steps)(x[:, :-1], u)),
            "g": ca.vertcat(ca.vec(gaps), ca.vec(changes[slewed, :] if slewed else ca.MX(0, 1))),
        }
        ipopt = {"print_level": 0, "sb": "yes", "max_iter": 200, "tol": 1e-6, "mu_init": 1e-3}
        return ca.nlpsol(
            "optimum",
            "ipopt",
            task,
            {"expand": True, "print_time": False, "show_eval_warnings": False, "ipopt": ipopt},
        )
