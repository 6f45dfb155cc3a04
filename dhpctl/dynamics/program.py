"""Equations as a plain list of arithmetic steps: what checkpoints store and the compiler reads."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import casadi as ca
import numpy as np

from dhpctl.arrays import Array

_UNARY = """assign neg exp log sqrt sq twice sin cos tan asin acos atan sinh cosh tanh not floor
ceil fabs sign inv""".split()  # noqa: SIM905
_BINARY = "add sub mul div pow constpow lt le eq ne and or if_else_zero fmin fmax atan2".split()  # noqa: SIM905
_CODES = {name: getattr(ca, f"OP_{name.upper()}") for name in _UNARY + _BINARY}
_NAMES = {code: name for name, code in _CODES.items()}


class Step(NamedTuple):
    """`const` gives `a`; `input` gives entry `b` of argument `a`; the rest act on steps a and b."""

    operation: str
    a: float
    b: int = 0


class Program(NamedTuple):
    """The lengths of the arguments, the steps, and which steps are the results."""

    sizes: list[int]
    steps: list[Step]
    results: list[int]


def record(function: ca.Function) -> Program:
    """Return the steps of a CasADi function with one dense result."""
    steps: list[Step] = []
    results = [0] * function.nnz_out(0)
    latest: dict[int, int] = {}  # CasADi reuses its registers; steps are numbered once
    for index in range(function.n_instructions()):
        code = function.instruction_id(index)
        reads, writes = function.instruction_input(index), function.instruction_output(index)
        if code == ca.OP_OUTPUT:
            results[writes[1]] = latest[reads[0]]
            continue
        if code == ca.OP_CONST:
            steps.append(Step("const", function.instruction_constant(index)))
        elif code == ca.OP_INPUT:
            steps.append(Step("input", *reads))
        else:
            steps.append(Step(_NAMES[code], latest[reads[0]], latest[reads[-1]]))
        latest[writes[0]] = len(steps) - 1
    return Program([function.nnz_in(i) for i in range(function.n_in())], steps, results)


def replay(
    program: Program, instead: Mapping[str, Callable[[ca.SX], ca.SX]] | None = None
) -> ca.Function:
    """Return `program` as a CasADi function, with some one-argument operations replaced."""
    arguments = [ca.SX.sym(f"a{index}", size) for index, size in enumerate(program.sizes)]
    entries = [argument.elements() for argument in arguments]
    values: list[ca.SX] = []
    for operation, a, b in program.steps:
        if operation == "const":
            values.append(ca.SX(float(a)))
        elif operation == "input":
            values.append(entries[int(a)][b])
        elif instead and operation in instead:
            values.append(instead[operation](values[int(a)]))
        elif operation in _UNARY:
            values.append(ca.SX.unary(_CODES[operation], values[int(a)]))
        else:
            values.append(ca.SX.binary(_CODES[operation], values[int(a)], values[b]))
    return function_of(arguments, ca.vertcat(*(values[index] for index in program.results)))


def function_of(arguments: Sequence[ca.SX], *results: ca.SX) -> ca.Function:
    """Return a function whose one dense result stacks `results`, with repeated work merged."""
    return ca.Function("f", list(arguments), [ca.cse(ca.densify(ca.vertcat(*results)))])


class Buffered:
    """A CasADi function called on fixed arrays, which is many times quicker than passing them.

    `run` works only for as long as this is kept.
    """

    def __init__(self, function: ca.Function, arguments: Sequence[Array], *results: Array) -> None:
        self._buffer, self.run = function.buffer()
        self._kept = (function, arguments, results)
        for index, argument in enumerate(arguments):
            self._buffer.set_arg(index, argument.data)
        for index, result in enumerate(results):
            self._buffer.set_res(index, result.data)


def evaluate(function: ca.Function, *arguments: Array) -> list[Array]:
    """Return a function's dense results. A matrix argument has a column for each evaluation."""
    count = max(each.shape[1] if each.ndim > 1 else 1 for each in arguments)
    shared = tuple(index for index, each in enumerate(arguments) if each.ndim == 1)
    function = _mapped(function, count, shared) if count > 1 else function
    results = [np.empty(function.size_out(i)[::-1]) for i in range(function.n_out())]
    call = Buffered(function, [np.ascontiguousarray(each.T, float) for each in arguments], *results)
    call.run()
    return [each.T for each in results]


@lru_cache(64)
def _mapped(function: ca.Function, count: int, shared: tuple[int, ...]) -> ca.Function:
    return function.map(count, [index in shared for index in range(function.n_in())], [])
