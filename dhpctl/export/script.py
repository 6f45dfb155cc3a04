"""A small language of matrices, branches and bounded loops, which every back end can write out.

Arithmetic on a `Value` computes nothing: it adds a statement to the `Script`. Every value is a
matrix of doubles, a vector is one row, and truth is 1 or 0.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from dhpctl.arrays import Array
from dhpctl.dynamics.program import function_of, record


class Statement(NamedTuple):
    """An operation of `dynamics.program` on each entry, or else one of these.

    | operation | writes                                        | detail      |
    | where     | the second or third read, as the first says   |             |
    | product   | the matrix product                            |             |
    | single    | each entry, rounded to single precision       |             |
    | singles   | a row times a matrix, in single precision     | its `ways`  |
    | take      | entries of the read                           | their index |
    | row       | the row of the first read that the second is  |             |
    | stack     | the reads' entries, one after another         |             |
    | largest   | the largest entry                             |             |
    | call      | a program's result, for each row of the reads | the program |
    | when      | nothing; does `body` if the read is true      |             |
    | repeat    | the count, for `body`, while the read is true | the most    |
    """

    operation: str
    writes: "Value | None"
    reads: tuple["Value", ...]
    detail: Any = None
    body: Sequence["Statement"] = ()


def _operator(name: str, swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda a, b: a.script.apply(name, *((b, a) if swapped else (a, b)))


class Value:
    """A matrix. It broadcasts and is indexed as in NumPy. A constant one has `numbers`."""

    __array_ufunc__ = None

    def __init__(self, script: "Script", shape: Sequence[int], numbers: Array | None = None):
        self.script, self.numbers, (self.rows, self.columns) = script, numbers, shape
        self.shape, self.size = (self.rows, self.columns), self.rows * self.columns

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", True)
    __le__, __ge__ = _operator("le"), _operator("le", True)
    __and__, __or__, differs = _operator("and"), _operator("or"), _operator("ne")
    #: These two keep a NaN.
    at_least, at_most = _operator("fmax", True), _operator("fmin", True)

    def __neg__(self) -> "Value":
        return self.script.apply("neg", self)

    def __invert__(self) -> "Value":
        return self.script.apply("not", self)

    def __abs__(self) -> "Value":
        return self.script.apply("fabs", self)

    def __matmul__(self, other: Any) -> "Value":
        other = self.script.value(other)
        assert self.columns == other.rows
        return self.script.add("product", (self.rows, other.columns), self, other)

    def __getitem__(self, key: Any) -> "Value":
        return self.rearranged(lambda places: places[key])

    def rearranged(self, move: Callable[[Any], Any]) -> "Value":
        """Return the entries as the NumPy function `move` would pick and place them."""
        places = np.atleast_2d(move(np.arange(self.size).reshape(self.shape)))
        return self.script.add("take", places.shape, self, detail=places)

    @property
    def T(self) -> "Value":
        """The transpose."""
        return self.rearranged(np.transpose)

    def reshape(self, rows: int, columns: int) -> "Value":
        """Return the entries in another shape."""
        return self.rearranged(lambda places: places.reshape(rows, columns))

    def row(self, index: "Value") -> "Value":
        """Return the row that a loop's count names."""
        return self.script.add("row", (1, self.columns), self, index)

    def clip(self, low: Any, high: Any) -> "Value":
        """Return the entries brought within bounds."""
        return self.at_least(low).at_most(high)

    def where(self, yes: Any, no: Any) -> "Value":
        """Return `yes` where this is true, and `no` elsewhere."""
        return self.script.apply("where", self, yes, no)

    def single(self) -> "Value":
        """Return the entries rounded to single precision."""
        return self.script.apply("single", self)

    def single_product(self, matrix: Any, ways: int) -> "Value":
        """Return this row times a matrix, by fused multiply-adds in single precision.

        Terms are dealt in turn to a power of two of sums, whose halves are then added.
        """
        ways = min(ways, 1 << (self.columns - 1).bit_length())
        matrix = self.script.value(matrix)
        return self.script.add("singles", (1, matrix.columns), self, matrix, detail=ways)

    def finite(self) -> "Value":
        """Return which entries are finite."""
        return abs(self) < np.inf

    def max(self) -> "Value":
        """Return the largest entry, of which none may be NaN. Of truths, that is whether any."""
        return self.script.add("largest", (1, 1), self)

    def all(self) -> "Value":
        """Return whether every entry is true."""
        return ~(~self).max()

    def sums(self) -> "Value":
        """Return a column of each row's sum."""
        return self @ np.ones((self.columns, 1))

    def set(self, value: Any) -> None:
        """Overwrite a variable or a memory."""
        self.script.body.append(Statement("assign", self, (self.script.value(value),)))


class Script:
    """One function's statements. `memory` has the values that last from one call to the next."""

    def __init__(self) -> None:
        self.body: list[Statement] = []
        self.inputs: dict[str, Value] = {}
        self.outputs: dict[str, Value] = {}
        self.memory = [started := Value(self, (1, 1))]
        with self.when(~started):  # so a memory of zeros is a fresh one
            self._start = self.body
            started.set(1)

    def value(self, given: Any) -> Value:
        """Return a value as it is, and numbers as a constant."""
        if isinstance(given, Value):
            return given
        numbers = np.array(given, dtype=float, ndmin=2, order="C")
        return Value(self, numbers.shape, numbers)

    def input(self, name: str, size: int) -> Value:
        """Return an argument."""
        return self.inputs.setdefault(name, Value(self, (1, size)))

    def variable(self, first: Any) -> Value:
        """Return a value that may be set, in this block and those within it."""
        return self.apply("assign", first)

    def remembered(self, first: Any) -> Value:
        """Return a variable that lasts from one call to the next."""
        constant = self.value(first)
        self.memory.append(kept := Value(self, constant.shape))
        self._start.append(Statement("assign", kept, (constant,)))
        return kept

    def add(self, operation: str, shape: Sequence[int], *reads: Value, detail: Any = None) -> Value:
        """Add a statement, and return what it writes."""
        self.body.append(Statement(operation, result := Value(self, shape), reads, detail))
        return result

    def apply(self, operation: str, *given: Any) -> Value:
        """Return an operation on each entry."""
        reads = [self.value(each) for each in given]
        return self.add(operation, np.broadcast_shapes(*(each.shape for each in reads)), *reads)

    def below(self, *given: Any) -> Value:
        """Return matrices of one width, each below the last."""
        reads = [self.value(each) for each in given]
        return self.add("stack", (sum(each.rows for each in reads), reads[0].columns), *reads)

    def beside(self, *given: Any) -> Value:
        """Return matrices of one height, side by side."""
        reads = [self.value(each) for each in given]
        if reads[0].rows > 1:
            return self.below(*(each.T for each in reads)).T
        return self.add("stack", (1, sum(each.size for each in reads)), *reads)

    def call(self, equations: Callable[..., Any], *reads: Value) -> Value:
        """Return what CasADi `equations` give for each row of `reads`. A matrix comes by rows."""
        symbols = [ca.SX.sym("a", each.columns) for each in reads]
        program = record(function_of(symbols, ca.vec(ca.SX(equations(*symbols)).T)))
        shape = max(each.rows for each in reads), len(program.results)
        return self.add("call", shape, *reads, detail=program)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """Do a block only if `condition` is true."""
        with self._block("when", None, condition, None):
            yield

    @contextmanager
    def repeat(self, most: int) -> Iterator[tuple[Value, Value]]:
        """Repeat a block. It is given the count so far, and a variable to clear to stop early."""
        count, going = Value(self, (1, 1)), self.variable(1)
        with self._block("repeat", count, going, most):
            yield count, going

    @contextmanager
    def _block(self, kind: str, count: Value | None, test: Value, most: Any) -> Iterator[None]:
        outer, self.body = self.body, []
        outer.append(Statement(kind, count, (test,), most, self.body))
        yield
        self.body = outer


def flattened(body: Sequence[Statement]) -> Iterator[Statement]:
    """Yield every statement, with a block's own straight after it."""
    for statement in body:
        yield statement
        yield from flattened(statement.body)
