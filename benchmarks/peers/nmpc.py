"""Nonlinear model predictive control with CasADi and FATROP, on a problem's own model and cost."""

from collections.abc import Mapping
from contextlib import chdir
from tempfile import TemporaryDirectory

import casadi as ca
import numpy as np
from scipy.linalg import solve_discrete_are

from benchmarks.optimum import Task
from dhpctl.arrays import Array
from dhpctl.dynamics.program import record, replay

HORIZON = 50
#: One iteration a period: the real-time iteration. Converging takes longer and saves no cost.
FATROP = {"max_iter": 1, "tol": 1e-2, "mu_init": 1e-6, "linsol_it_ref": False}
CONVERGED = FATROP | {"max_iter": 50, "tol": 1e-3}
GCC = ("-O1", "-march=native", "-ffast-math")


class Nmpc:
    """Improves a plan for the next `horizon` steps each period, from the last moved on a step.

    The observations must be the states. With no `gcc` flags, CasADi interprets the functions.
    """

    def __init__(
        self,
        task: Task,
        horizon: int = HORIZON,
        fatrop: Mapping[str, object] = FATROP,
        gcc: tuple[str, ...] = GCC,
    ) -> None:
        problem = task.problem
        self._states, self._rest = len(problem.states), problem.steady.point
        self._solver = _solver(_program(task, horizon), fatrop, gcc)
        size = self._solver.numel_in("x0")
        self._low, self._high = (
            np.resize(side, size) for side in np.hstack([problem.state_bounds, problem.limits])
        )
        self._low[: self._states], self._high[: self._states] = -np.inf, np.inf
        self._guess, self._plan, self._start = (
            np.zeros(size),
            np.zeros(size),
            np.zeros(self._states),
        )
        self._gaps = np.zeros(self._solver.numel_in("lbg"))
        self._buffer, self._solve = self._solver.buffer()
        given = {"x0": self._guess, "p": self._start, "lbx": self._low, "ubx": self._high}
        for name, array in (given | {"lbg": self._gaps, "ubg": self._gaps}).items():
            self._buffer.set_arg(self._solver.index_in(name), array.data)
        self._buffer.set_res(self._solver.index_out("x"), self._plan.data)
        self.reset()

    def reset(self) -> None:
        """Forget the last solution."""
        self._guess[:] = np.resize(self._rest, len(self._guess))

    def act(self, observation: Array) -> Array:
        """Return the first action of the plan from `observation`."""
        n, stage = self._states, len(self._rest)
        self._start[:] = self._guess[:n] = observation
        self._solve()
        self._guess[:-stage], self._guess[-stage:] = self._plan[stage:], self._plan[-stage:]
        return self._plan[n:stage].copy()


def _terminal_weight(task: Task) -> Array:
    """Return P, where xᵀ P x is the least cost-to-go of the model linearised at rest."""
    x, u = task.advance.sx_in()
    both, n = ca.vertcat(x, u), x.numel()
    slopes = ca.jacobian(task.advance(x, u), both), ca.hessian(task.cost(x, u), both)[0] / 2
    AB, H = (each.full() for each in ca.Function("f", [both], slopes)(task.problem.steady.point))
    return solve_discrete_are(AB[:, :n], AB[:, n:], H[:n, :n], H[n:, n:], s=H[:n, n:])


def _program(task: Task, horizon: int) -> dict[str, ca.SX]:
    """Return multiple shooting, in the order that FATROP's structure detection needs."""
    # FATROP cannot converge across the jump in Coulomb friction, so that is rounded off.
    advance = replay(record(task.advance), {"sign": lambda x: ca.tanh(100 * x)})
    n, m = advance.size1_in(0), advance.size1_in(1)
    start, x = ca.SX.sym("start", n), ca.SX.sym("x", n)
    unknowns, gaps, cost = [x], [], 0
    for _ in range(horizon):
        u, later = ca.SX.sym("u", m), ca.SX.sym("x", n)
        unknowns += [u, later]
        gaps.append(later - advance(x, u))
        cost += task.cost(x, u)
        x = later
    gaps.insert(1, unknowns[0] - start)
    cost += ca.bilin(_terminal_weight(task), x - task.problem.steady.state)
    return {"x": ca.vertcat(*unknowns), "p": start, "f": cost, "g": ca.vertcat(*gaps)}


def _gauss_newton(program: dict[str, ca.SX]) -> ca.Function:
    """Return the Lagrangian's gradient, and its Hessian without the model's curvature."""
    x, cost, gaps = program["x"], program["f"], program["g"]
    weight, multipliers = ca.SX.sym("weight"), ca.SX.sym("multipliers", gaps.numel())
    gradient = ca.gradient(weight * cost + ca.dot(multipliers, gaps), x)
    return ca.Function(
        "nlp_hess_l",
        [x, program["p"], weight, multipliers],
        [gradient, weight * ca.hessian(cost, x)[0]],
        ["x", "p", "lam_f", "lam_g"],
        ["grad_gamma_x", "hess_gamma_x_x"],
    )


def _solver(
    program: dict[str, ca.SX], fatrop: Mapping[str, object], gcc: tuple[str, ...]
) -> ca.Function:
    options = {
        "structure_detection": "auto",
        "equality": [True] * program["g"].numel(),
        "fatrop": {"print_level": 0, **fatrop},
        "cache": {"nlp_hess_l": _gauss_newton(program)},
        "print_time": False,
        "calc_lam_p": False,
        "jit": bool(gcc),
        "jit_cleanup": False,
        "jit_options": {"flags": list(gcc), "cleanup": False},
    }
    with TemporaryDirectory() as folder, chdir(folder):  # for the compiler's files
        return ca.nlpsol("nmpc", "fatrop", program, options)
