"""Plain Python functions become equations, and those become machine code."""

import ctypes
import math

import casadi as ca
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dhpctl
from dhpctl.dynamics import integrators
from dhpctl.dynamics.problem import Problem
from dhpctl.dynamics.program import function_of, record, replay
from dhpctl.dynamics.sources import load_dynamics
from dhpctl.dynamics.symbols import UFUNCS
from dhpctl.native.compiler import Routine, compile_routines

A, B, U = 0.3, -0.7, 0.5


def traced(mass, body):
    model = "def dynamics(x, u, p):\n    a, b = x\n    " + body.replace("\n", "\n    ")
    scenario = mass(model=model)
    return load_dynamics(scenario, "model", scenario.model.source, {"mass": 2.0}).function


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("d = np.zeros(2)\nd[0] = b\nd[1] += u[0]\nreturn d", [B, U]),
        ("d = np.empty_like(x, dtype=float)\nd[:] = x[::-1]\nd *= 2\nreturn d", [2 * B, 2 * A]),
        (
            "return np.linalg.solve(np.array([[2, a], [a, 1]]), [u[0], 0])",
            [U / 1.91, -A * U / 1.91],
        ),
        ("return np.linalg.inv(np.diag([p['mass'], 2 + a])) @ x", [A / 2, B / 2.3]),
        ("return np.array([[0, 1], [-2, 0]]) @ x + np.array([[0], [1]]) @ u", [B, U - 2 * A]),
        ("return np.array([[b], [np.sin(a)]], dtype=np.float64)", [B, math.sin(A)]),
        ("return np.sin(np.array([a, 1.0]))", [math.sin(A), math.sin(1)]),
        ("return [math.sin(a), math.copysign(2, b)]", [math.sin(A), -2]),
        ("return [max(a, b, 0), min([float(u[0]), 0.2])]", [A, 0.2]),
        (
            "if a > 0 and b > 0:\n    return [1, 1]\nelif a > 0:\n    return [b, 2]\nreturn [3, 3]",
            [B, 2],
        ),
        ("return [math.log(a) if a > 0 else 0, 1 / b if b else 0]", [math.log(A), 1 / B]),
        ("return np.sqrt(np.maximum(x, 0))", [math.sqrt(A), 0]),
        ("return -x * np.linalg.norm(x)", [-A * math.hypot(A, B), -B * math.hypot(A, B)]),
        ("return np.where((x > 0) & (x < 1), x, 0) + np.clip(u, -0.1, 0.1)", [A + 0.1, 0.1]),
        ("return [b * abs(b), (b + np.pi) % 1]", [-B * B, (B + math.pi) % 1]),
        ("return [b ** p['mass'], np.interp(a, [0, 1, 2], [0, 10, 0])]", [B * B, 3]),
        ("return [np.dot(x, x), x.sum() + np.max(x) + np.polyval([1, 0], a)]", [0.58, 0.2]),
        ("return np.concatenate([x[1:], u / p.get('mass', 1)])", [B, U / 2]),
    ],
)
def test_ordinary_python_gives_the_right_value_and_finite_slopes(mass, body, wanted):
    function = traced(mass, body)
    assert function([A, B], U, 2).full().ravel() == pytest.approx(wanted, abs=1e-12)
    x, u, p = function.sx_in()
    slope = ca.Function("slope", [x, u, p], [ca.gradient(ca.sum1(function(x, u, p)), x)])
    for point in ([0, 0], [A, B], [B, A]):
        assert np.isfinite(slope(point, 0, 2).full()).all()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return [b]", ["line 3", "returned 1", "Return 2"]),
        ("pass", ["returned nothing"]),
        ("return [b, p['mas']]", ["line 5", "'mas'", "Given: mass"]),
        ("return [b, u[1]]", ["line 5", "u holds push"]),
        ("return [b, nothing]", ["line 5", "NameError"]),
        ("return [b, ", ["line 5", "syntax"]),
        ("return [b, [1, 2, 3][int(a)]]", ["line 5", "np.interp"]),
        ("return [b, math.gamma(a + 2)]", ["line 5", "NumPy functions"]),
        ("while a < 5:\n    a = a * a + 1\nreturn [a, b]", ["line 5", "`while`"]),
        ("return [b, np.random.normal()]", ["random numbers"]),
        ("return [b, np.log(-2 - a)]", ["not finite"]),
    ],
)
def test_a_faulty_model_is_placed_and_its_cure_named(mass, body, words):
    with pytest.raises(dhpctl.InputError) as caught:
        traced(mass, body)
    for word in ["plant.yaml, line 8", "plant.py", *words]:
        assert word in str(caught.value)


def test_tracing_leaves_the_users_module_as_it_was():
    from dhpctl.dynamics import plants

    Problem.of(dhpctl.load_scenario("drone"))
    assert plants.np is np
    assert "float" not in vars(plants)


NUMPY = [name for name in UFUNCS if not name.startswith(("bitwise", "invert", "clip"))]


@pytest.fixture(scope="module")
def every_operation():
    """Each ufunc and its slopes, as equations and as code for 32 lanes."""
    a, none = ca.SX.sym("a", 2), ca.SX(0, 1)
    values = ca.vertcat(*(UFUNCS[name](*a.elements()[: getattr(np, name).nin]) for name in NUMPY))
    function = function_of([a, none, none, none], values, ca.vec(ca.jacobian(values, a)))
    return function, compile_routines([Routine(function)], 32)


@given(seed=st.integers(0, 2**32 - 1))
def test_every_operation_agrees_in_numpy_equations_and_machine_code(every_operation, seed):
    function, code = every_operation
    rng = np.random.default_rng(seed)
    points = (rng.normal(size=(2, 32)) * rng.choice([0.3, 3], 32)).astype(np.float32)
    exact = replay(record(function))(points.astype(float), [], [], []).full()
    with np.errstate(all="ignore"):
        for name, found in zip(NUMPY, exact, strict=False):
            wanted = getattr(np, name)(*points[: getattr(np, name).nin].astype(float))
            defined = np.isfinite(wanted)
            assert found[defined] == pytest.approx(
                wanted[defined].astype(float), rel=1e-9, abs=1e-12
            ), name
    out = np.zeros(exact.shape, dtype=np.float32)
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(code.addresses[0])(
        points.ctypes.data, 0, 0, 0, out.ctypes.data
    )
    holdable = np.abs(exact) < 1e30
    assert out[holdable] == pytest.approx(exact[holdable], rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(("integrator", "order"), [("euler", 1), ("rk4", 4)])
def test_integrators_show_their_order(mass, integrator, order):
    step = integrators.stepper(traced(mass, "return [a * (1 - a), -b + u[0]]"), integrator)
    exact = [1 / (1 + (1 / A - 1) / math.e), U + (B - U) / math.e]
    errors = [
        np.abs(integrators.repeated(step, count)([A, B], U, 2, 1.0).full().ravel() - exact)
        for count in (16, 32)
    ]
    assert np.log2(errors[0] / errors[1]) == pytest.approx([order, order], abs=0.1)


def test_a_stiff_model_gets_more_substeps(mass):
    stiff = "def dynamics(x, u, p):\n    return [x[1], 200 * (u[0] - x[1])]"
    assert Problem.of(mass()).substeps == 1
    assert 8 <= Problem.of(mass(model=stiff)).substeps <= 32
    with pytest.raises(dhpctl.InputError, match="Shorten the period"):
        Problem.of(mass(model=stiff.replace("200", "2e6")))
