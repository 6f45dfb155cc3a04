"""ONNX nodes for the arithmetic of `dynamics.program`, all in doubles."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from typing import Any

import casadi as ca
import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from dhpctl.dynamics.program import Program, function_of, record

_UNARY = {"assign": "Identity", "fabs": "Abs", "inv": "Reciprocal"}
_UNARY |= {name: name.title() for name in ("neg", "exp", "log", "sqrt", "sin", "tanh", "floor")}
_BINARY = {name: name.title() for name in ("add", "sub", "mul", "div", "pow")} | {"constpow": "Pow"}
_TESTS = {"lt": "Less", "le": "LessOrEqual", "eq": "Equal"}


def _atan(x: ca.SX) -> ca.SX:
    x = ca.fmin(1e100, ca.fmax(-1e100, x))
    for _ in range(3):  # each halves the angle
        x = x / (1 + ca.sqrt(1 + x * x))
    return 8 * x * ca.polyval(ca.SX([(-1) ** k / (2 * k + 1) for k in range(11)][::-1]), x * x)


def _atan2(y: ca.SX, x: ca.SX) -> ca.SX:
    return _atan(ca.if_else(y, y / ca.fabs(x), 0)) * (1 - 2 * (x < 0)) + (x < 0) * ca.if_else(
        y < 0, -math.pi, math.pi
    )


#: What ONNX lacks, or its runtimes have only in single precision, in terms of the rest.
_SPELLED: dict[str, Callable[[ca.SX, ca.SX], ca.SX]] = {
    "ceil": lambda x, _: -ca.floor(-x),
    "sign": lambda x, _: (x > 0) - (x < 0),
    "cos": lambda x, _: ca.sin(x + math.pi / 2),
    "tan": lambda x, _: ca.sin(x) / ca.cos(x),
    "sinh": lambda x, _: ca.tanh(x) * ca.cosh(x),
    "cosh": lambda x, _: (ca.exp(x) + ca.exp(-x)) / 2,
    "atan": lambda x, _: _atan(x),
    "asin": lambda x, _: _atan(x / ca.sqrt(1 - x * x)),
    "acos": lambda x, _: math.pi / 2 - ca.asin(x),
    "atan2": _atan2,
}


@cache
def _spelled(operation: str) -> Program:
    a, b = ca.SX.sym("a"), ca.SX.sym("b")
    return record(function_of([a, b], _SPELLED[operation](a, b)))


class Nodes:
    """The nodes of the graph being written, and the constants that all graphs share."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[tuple[Any, ...], TensorProto] = {}
        self._numbers = count()

    def name(self) -> str:
        """Return a name that is not yet used."""
        return f"v{next(self._numbers)}"

    def add(self, kind: str, *reads: str, **attributes: Any) -> str:
        """Add a node, and return its result's name."""
        self.nodes.append(helper.make_node(kind, reads, [name := self.name()], **attributes))
        return name

    def constant(self, numbers: Any, kind: type = np.float64) -> str:
        """Return a constant's name."""
        array: Any = np.asarray(numbers, dtype=kind)
        if (key := (kind, array.shape, array.tobytes())) not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, self.name())
        return str(self.constants[key].name)

    def shaped(self, kind: str, name: str, shape: Sequence[int]) -> str:
        """Add a Reshape or an Expand."""
        return self.add(kind, name, self.constant(shape, np.int64))

    def truth(self, name: str) -> str:
        """Return which entries are not zero."""
        return self.add("Cast", name, to=TensorProto.BOOL)

    def apply(self, operation: str, *reads: str) -> str:
        """Add an operation on each entry."""
        a, b = reads[0], reads[-1]
        if operation in _UNARY:
            return self.add(_UNARY[operation], a)
        if operation in _BINARY:
            return self.add(_BINARY[operation], a, b)
        match operation:
            case "sq" | "twice":
                return self.add("Mul" if operation == "sq" else "Add", a, a)
            case "fmin" | "fmax":
                return self.add(
                    "Where", self.add("Less" if operation == "fmin" else "Greater", a, b), a, b
                )
            case "single":
                return self.add(
                    "Cast", self.add("Cast", a, to=TensorProto.FLOAT), to=TensorProto.DOUBLE
                )
            case "where":
                return self.add("Where", self.truth(a), *reads[1:])
            case "if_else_zero":
                return self.apply("where", a, b, self.constant(0))
            case "not":
                test = self.add("Equal", a, self.constant(0))
            case "ne":
                test = self.add("Not", self.add("Equal", a, b))
            case "and" | "or":
                test = self.add(operation.title(), self.truth(a), self.truth(b))
            case "lt" | "le" | "eq":
                test = self.add(_TESTS[operation], a, b)
            case _:
                return self._stepwise(_spelled(operation), (a, b))
        return self.add("Cast", test, to=TensorProto.DOUBLE)

    def call(self, program: Program, arguments: Sequence[str], batch: int) -> str:
        """Add a program, on arguments with a row for each entry and `batch` columns.

        Steps of one operation that are equally far from the arguments share one node.
        """
        starts = np.cumsum([0, *program.sizes]).tolist()
        numbers: list[float] = []
        depths: list[int] = []
        places: dict[int, tuple[int, int]] = {}  # for each step, its block and its row there
        groups: dict[tuple[int, str], list[int]] = defaultdict(list)
        for index, (operation, a, b) in enumerate(program.steps):
            depths.append(0)
            if operation == "const":
                places[index] = 0, starts[-1] + len(numbers)
                numbers.append(a)
            elif operation == "input":
                places[index] = 0, starts[int(a)] + b
            else:
                depths[-1] = 1 + max(depths[int(a)], depths[b])
                groups[depths[-1], operation].append(index)
        fixed = self.shaped("Expand", self.constant(np.c_[[*numbers, 0]]), (1, batch))
        blocks = [self.add("Concat", *arguments, fixed, axis=0)]
        sizes = [starts[-1] + len(numbers) + 1]

        def gathered(steps: Sequence[int]) -> str:
            used = sorted({places[step][0] for step in steps})
            ends = np.cumsum([0, *(sizes[block] for block in used)]).tolist()
            offsets = dict(zip(used, ends, strict=False))
            rows = [offsets[places[step][0]] + places[step][1] for step in steps]
            names = [blocks[block] for block in used]
            whole = self.add("Concat", *names, axis=0) if len(used) > 1 else names[0]
            if rows == list(range(ends[-1])):
                return whole
            return self.add("Gather", whole, self.constant(rows, np.int32))

        for (_, operation), members in sorted(groups.items()):
            first, second = ([int(program.steps[step][k]) for step in members] for k in (1, 2))
            reads = [gathered(first)] + ([gathered(second)] if second != first else [])
            places |= {step: (len(blocks), row) for row, step in enumerate(members)}
            blocks.append(self.apply(operation, *reads))
            sizes.append(len(members))
        return gathered(program.results)

    def _stepwise(self, program: Program, arguments: Sequence[str]) -> str:
        names: list[str] = []
        for operation, a, b in program.steps:
            if operation == "const":
                names.append(self.constant(a))
            elif operation == "input":
                names.append(arguments[int(a)])
            else:
                names.append(self.apply(operation, names[int(a)], names[b]))
        return names[program.results[0]]
