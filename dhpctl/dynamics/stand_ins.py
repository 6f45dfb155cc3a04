"""Versions of `numpy`, `math` and a few built-ins that accept traced numbers.

They replace the real ones in a model's module while it is traced, so that `np.zeros(2)` can
be filled, `np.linalg.solve` inverts a mass matrix and `math.sin` works.
"""

import builtins
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from types import ModuleType
from typing import Any

import casadi as ca
import numpy as np

from dhpctl.dynamics.symbols import UFUNCS, Symbol, Symbols, elementwise, expression, plain, symbols

_MATH_NAMES = {
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "atan2": "arctan2",
    "asinh": "arcsinh",
    "atanh": "arctanh",
    "pow": "power",
}


def _matrix(array: Any) -> ca.SX:
    array = plain(array)
    rows = array.reshape(len(array), -1)
    return ca.vertcat(*(ca.horzcat(*map(expression, row)) for row in rows))


def _solve(matrix: Any, right: Any) -> Any:
    solution = ca.solve(_matrix(matrix), _matrix(right))
    return symbols(ca.densify(solution).T).reshape(plain(right).shape)


def _norm(array: Any, ord: Any = None, axis: int | None = None) -> Any:
    size = np.abs(plain(array).view(Symbols))
    if ord == np.inf:
        return size.max(axis=axis)
    return np.sqrt((size**2).sum(axis=axis)) if ord in (None, 2) else _p_norm(size, ord, axis)


def _p_norm(size: Any, power: float, axis: int | None) -> Any:
    return (size**power).sum(axis=axis) ** (1 / power)


def _where(condition: Any, yes: Any, no: Any) -> Any:
    return elementwise(ca.if_else, condition, yes, no)


def _clip(value: Any, a_min: Any = None, a_max: Any = None, **named: Any) -> Any:
    low, high = named.get("min", a_min), named.get("max", a_max)
    if low is not None:
        value = elementwise(ca.fmax, value, low)
    return value if high is None else elementwise(ca.fmin, value, high)


def _interp(value: Any, knots: Any, heights: Any) -> Any:
    total = heights[0]
    for left, right, low, high in zip(knots, knots[1:], heights, heights[1:], strict=False):
        total = total + (high - low) * _clip((value - left) / (right - left), 0, 1)
    return total


_REPLACED: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.clip: _clip,
    np.interp: _interp,
    np.linalg.norm: _norm,
    np.linalg.solve: _solve,
    np.linalg.inv: lambda matrix: _solve(matrix, np.eye(len(matrix))),
    np.linalg.det: lambda matrix: Symbol(ca.det(_matrix(matrix))),
}


def _traced(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype == object and any(isinstance(each, Symbol) for each in value.flat)
    return (
        any(map(_traced, value)) if isinstance(value, list | tuple) else isinstance(value, Symbol)
    )


def _call(function: Any, *arguments: Any, **options: Any) -> Any:
    """Call a NumPy function; any array of floats that it returns can then take traced numbers."""
    if options.get("dtype") in (_float, float, np.float32, np.float64):
        del options["dtype"]
    arguments = tuple(float if each is _float else each for each in arguments)
    if not _traced([*arguments, *options.values()]):
        arguments = tuple(_concrete(each) for each in arguments)
    elif function in _REPLACED:
        function = _REPLACED[function]
    elif isinstance(function, np.ufunc):
        arguments = tuple(plain(each).view(Symbols) for each in arguments)
    elif function in (np.array, np.asarray):
        arguments = arguments[:1]
    result = function(*arguments, **options)
    if isinstance(result, np.ndarray) and result.dtype.kind in "fO":
        return result.astype(object).view(Symbols) if result.ndim else result.item()
    return result


def _concrete(value: Any) -> Any:
    return np.array(value, dtype=float) if isinstance(value, Symbols) else value


def _float(value: Any = 0.0) -> Any:
    return plain(value).item() if _traced(value) else float(value)


def _extreme(builtin: Any, ufunc: np.ufunc, *arguments: Any, **options: Any) -> Any:
    values = list(arguments[0]) if len(arguments) == 1 else list(arguments)
    return reduce(ufunc, values) if _traced(values) and not options else builtin(values, **options)


def _math(function: Any, *arguments: Any) -> Any:
    name = _MATH_NAMES.get(function.__name__, function.__name__)
    if _traced(arguments) and name in UFUNCS and len(arguments) == getattr(np, name).nin:
        return elementwise(UFUNCS[name], *arguments)
    return function(*arguments)


class _Module:
    """A module whose functions are replaced as they are looked up."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return _stand_in(getattr(self._module, name))


def _stand_in(value: Any) -> Any:
    if any(value is module for module in (np, np.linalg, math)):
        return _Module(value)
    if value is np.float64:
        return _float
    if isinstance(value, type) or not callable(value):
        return value
    home = str(getattr(value, "__module__", ""))
    if isinstance(value, np.ufunc) or home in ("numpy", "numpy.linalg"):
        return partial(_call, value)
    return partial(_math, value) if home == "math" else value


@contextmanager
def standing_in(namespace: dict[str, Any]) -> Iterator[None]:
    """Put the stand-ins into a module's namespace, and restore it afterwards."""
    original = dict(namespace)
    namespace.update({name: _stand_in(value) for name, value in original.items()})
    namespace.setdefault("float", _float)
    namespace.setdefault("max", partial(_extreme, builtins.max, np.maximum))
    namespace.setdefault("min", partial(_extreme, builtins.min, np.minimum))
    try:
        yield
    finally:
        namespace.update(original)
        for name in namespace.keys() - original.keys():
            del namespace[name]
