"""Numbers that record the arithmetic done on them, and behave in NumPy as floats do.

Every operation is made total: a root, logarithm or arcsine of an argument outside its domain
uses the nearest one inside, and a division by zero is huge but finite. An empty tank or the
untaken side of a branch therefore cannot put a NaN into a derivative.
"""

import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import casadi as ca
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

TINY = 1e-60

#: Answers `if symbol:` while a function is being traced.
decide: ContextVar[Callable[[ca.SX], bool]] = ContextVar("decide")


class Untraceable(TypeError):
    """The traced function did something that equations cannot express."""


def _positive(value: ca.SX) -> ca.SX:
    return ca.fmax(value, TINY)


def _within_one(value: ca.SX) -> ca.SX:
    return ca.fmin(ca.fmax(value, -1 + 1e-15), 1 - 1e-15)


def _divide(top: ca.SX, bottom: ca.SX) -> ca.SX:
    return top / (bottom if bottom.is_constant() else bottom + TINY)


def _power(base: ca.SX, exponent: ca.SX) -> ca.SX:
    if exponent.is_constant() and float(exponent).is_integer():
        whole = int(float(exponent))
        return base**whole if whole >= 0 else _divide(ca.SX(1), base**-whole)
    # A parameter may hold a whole exponent, which is defined for a negative base too.
    sign = ca.if_else(base < 0, (exponent == ca.floor(exponent)) * (1 - 2 * _odd(exponent)), 1)
    return sign * _positive(ca.fabs(base)) ** exponent


def _odd(value: ca.SX) -> ca.SX:
    return ca.floor(value) - 2 * ca.floor(value / 2)


def _truncate(value: ca.SX) -> ca.SX:
    return ca.sign(value) * ca.floor(ca.fabs(value))


def _truth(value: ca.SX) -> ca.SX:
    return value != 0


#: Each NumPy ufunc that can be traced, as a function of CasADi scalars.
UFUNCS: dict[str, Callable[..., ca.SX]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "reciprocal": lambda a: _divide(ca.SX(1), a),
    "negative": operator.neg,
    "positive": lambda a: a,
    "conjugate": lambda a: a,
    "power": _power,
    "float_power": _power,
    "square": lambda a: a * a,
    "sqrt": lambda a: ca.sqrt(_positive(a)),
    "cbrt": lambda a: ca.sign(a) * _positive(ca.fabs(a)) ** (1 / 3),
    "hypot": lambda a, b: ca.sqrt(_positive(a * a + b * b)),
    "exp": lambda a: ca.exp(ca.fmin(a, 700)),
    "exp2": lambda a: ca.exp(a * np.log(2)),
    "expm1": lambda a: ca.exp(a) - 1,
    "log": lambda a: ca.log(_positive(a)),
    "log2": lambda a: ca.log(_positive(a)) / np.log(2),
    "log10": lambda a: ca.log(_positive(a)) / np.log(10),
    "log1p": lambda a: ca.log(_positive(1 + a)),
    "logaddexp": lambda a, b: ca.fmax(a, b) + ca.log(1 + ca.exp(-ca.fabs(a - b))),
    "sin": ca.sin,
    "cos": ca.cos,
    "tan": ca.tan,
    "arcsin": lambda a: ca.asin(_within_one(a)),
    "arccos": lambda a: ca.acos(_within_one(a)),
    "arctan": ca.atan,
    "arctan2": lambda a, b: ca.atan2(a, b + TINY),
    "sinh": ca.sinh,
    "cosh": ca.cosh,
    "tanh": ca.tanh,
    "arcsinh": lambda a: ca.log(a + ca.sqrt(a * a + 1)),
    "arctanh": lambda a: ca.log((1 + _within_one(a)) / (1 - _within_one(a))) / 2,
    "radians": lambda a: a * (np.pi / 180),
    "deg2rad": lambda a: a * (np.pi / 180),
    "degrees": lambda a: a * (180 / np.pi),
    "rad2deg": lambda a: a * (180 / np.pi),
    "absolute": ca.fabs,
    "fabs": ca.fabs,
    "sign": ca.sign,
    "copysign": lambda a, b: ca.fabs(a) * (1 - 2 * (b < 0)),
    "heaviside": lambda a, b: (a > 0) + (a == 0) * b,
    "minimum": ca.fmin,
    "maximum": ca.fmax,
    "fmin": ca.fmin,
    "fmax": ca.fmax,
    "clip": lambda a, low, high: ca.fmin(ca.fmax(a, low), high),
    "floor": ca.floor,
    "ceil": ca.ceil,
    "trunc": _truncate,
    "rint": lambda a: ca.floor(a + 0.5),
    "floor_divide": lambda a, b: ca.floor(_divide(a, b)),
    "remainder": lambda a, b: a - b * ca.floor(_divide(a, b)),
    "fmod": lambda a, b: a - b * _truncate(_divide(a, b)),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "logical_and": lambda a, b: _truth(a) * _truth(b),
    "logical_or": lambda a, b: ca.fmax(_truth(a), _truth(b)),
    "logical_not": lambda a: a == 0,
    "bitwise_and": lambda a, b: _truth(a) * _truth(b),
    "bitwise_or": lambda a, b: ca.fmax(_truth(a), _truth(b)),
    "invert": lambda a: a == 0,
}


def expression(value: Any) -> ca.SX:
    """Return a symbol or a plain number as a CasADi scalar."""
    return value.expression if isinstance(value, Symbol) else ca.SX(float(value))


def elementwise(function: Callable[..., ca.SX], *arguments: Any) -> Any:
    """Apply a function of CasADi scalars with NumPy's broadcasting."""

    def one(*values: Any) -> Symbol | float:
        result = function(*map(expression, values))
        return float(result) if result.is_constant() else Symbol(result)

    result = np.frompyfunc(one, len(arguments), 1)(*map(plain, arguments))
    return result.view(Symbols) if isinstance(result, np.ndarray) else result


def plain(value: Any) -> Any:
    """Return `value` as an ordinary array of objects, which NumPy will not dispatch on."""
    return np.asarray(value, dtype=object)


def _apply(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """Carry out a ufunc that has a symbol among its arguments."""
    out = options.pop("out", None)
    name = ufunc.__name__
    if name == "matmul":
        result = np.matmul(*map(plain, inputs))
    elif name not in UFUNCS:
        raise Untraceable(f"np.{name} has no equation here. Write it with other NumPy functions.")
    elif method == "__call__":
        result = elementwise(UFUNCS[name], *inputs)
    else:
        options.pop("dtype", None)
        pairwise = np.frompyfunc(lambda a, b: elementwise(UFUNCS[name], a, b), 2, 1)
        result = getattr(pairwise, method)(*map(plain, inputs), **options)
    if out is not None and isinstance(out[0], np.ndarray):
        out[0][...] = result
        return out[0]
    return result.view(Symbols) if isinstance(result, np.ndarray) else result


class Symbol(NDArrayOperatorsMixin):
    """One traced number."""

    __array_ufunc__ = _apply
    shape = ()
    ndim = 0

    def __init__(self, expression: ca.SX) -> None:
        self.expression = expression

    def __bool__(self) -> bool:
        return decide.get()(self.expression)

    def __float__(self) -> float:
        raise Untraceable(
            "this needs a plain number, but x, u and p are traced. Use NumPy functions, create "
            "arrays inside the function, and keep the whole model in one file."
        )

    def __int__(self) -> int:
        raise Untraceable(
            "x, u and p are traced, so they cannot be counts or indices. Write the count in "
            "the code; for a table, use np.interp."
        )

    __index__ = __int__

    def __round__(self, digits: int = 0) -> Any:
        return np.rint(self * 10**digits) / 10**digits

    def item(self) -> "Symbol":
        """Stand in for a NumPy scalar's method."""
        return self


class Symbols(np.ndarray[Any, Any]):
    """An array that may hold traced numbers among plain ones."""

    __array_ufunc__ = _apply

    def astype(self, *_: Any, **__: Any) -> Any:
        """Return a copy: traced numbers already stand for floats."""
        return self.copy()


def symbols(vector: ca.SX) -> Symbols:
    """Return the entries of a CasADi vector as an array of traced numbers."""
    return np.array([Symbol(each) for each in vector.elements()], dtype=object).view(Symbols)
