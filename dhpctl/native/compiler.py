"""Traced equations to machine code that kernels call by address.

The equations are straight-line arithmetic, so they go directly to LLVM, numba's own back end,
as vector instructions. That takes a fraction of a second where numba's type inference would
take many, and kernels need no recompiling for a new model.
"""

import math
import struct
import weakref
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import casadi as ca
from llvmlite import binding, ir
from numba.core import cgutils, types

from dhpctl.dynamics.program import Program, record, replay
from dhpctl.native.kernels import intrinsic

CHUNK = 8  # lanes computed together, in float64
MOST_REGROUPED = 6000  # steps

_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_COMPARISONS = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}
_LIBRARY = {"constpow": "pow"}
_TWO_ARGUMENTS = ("pow", "constpow", "atan2")


class Routine(NamedTuple):
    """A function of (a, b, c, constants) to compile.

    `kinds` has a letter for each of a, b, c and the result: `p` for packs, `d` for float64s.
    """

    function: ca.Function
    kinds: str = "pppp"


class Compiled:
    """The address of each routine, valid for as long as this object is kept."""

    def __init__(self, addresses: list[int], engine: Any, context: Any) -> None:
        self.addresses = addresses
        # The garbage collector would free these in any order, and an engine needs its context.
        weakref.finalize(self, lambda: (engine.close(), context.close())).atexit = False


def compile_routines(routines: Sequence[Routine], width: int, regroup: bool = False) -> Compiled:
    """Compile routines for packs of `width` lanes.

    With `regroup`, sums may be reordered and like terms computed together. That pays where one lane
    holds whole networks, but is left out for long routines: its time grows with their square.
    """
    regroup &= sum(each.function.n_instructions() for each in routines) <= MOST_REGROUPED
    declarations: set[str] = set()
    bodies = []
    for index, (function, kinds) in enumerate(routines):
        program = record(function)
        if "d" not in kinds and any(step.operation in POLYNOMIALS for step in program.steps):
            program = record(replay(program, POLYNOMIALS))
        bodies.append(
            _Writer(width, declarations, regroup).function(f"routine{index}", program, kinds)
        )
    return machine_code("\n".join([*bodies, *sorted(declarations)]), len(bodies), regroup)


@lru_cache(8)
def machine_code(assembly: str, routines: int, regroup: bool) -> Compiled:
    """Compile LLVM assembly. The latest are kept: a sweep's trials mostly have the same."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(),
        features=binding.get_host_cpu_features().flatten(),
        jit=True,
    )
    context = binding.create_context()
    module = binding.parse_assembly(assembly, context)
    if regroup:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.slp_vectorization = True
        passes = binding.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    addresses = [engine.get_function_address(f"routine{i}") for i in range(routines)]
    return Compiled(addresses, engine, context)


@intrinsic
def call(_: Any, address: Any, a: Any, b: Any, c: Any, constants: Any, out: Any) -> Any:
    """Call a compiled routine on pointers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * 5)
        pointers = [builder.bitcast(value, cgutils.voidptr_t) for value in values[1:]]
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), pointers)

    return types.none(types.intp, a, b, c, constants, out), emit


def _series(x: ca.SX, divisors: Sequence[int]) -> ca.SX:
    """Return 1 + x/d₁ (1 + x/d₂ (...))."""
    total = ca.SX(1 / math.prod(divisors))
    for count in reversed(range(len(divisors))):
        total = total * x + 1 / math.prod(divisors[:count])
    return total


def _half_turns(angle: ca.SX) -> tuple[ca.SX, ca.SX]:
    """Return what is left of `angle` within ±π/2, and the sign that the rest gives."""
    turns = ca.floor(angle * (1 / math.pi) + 0.5)
    return angle - turns * math.pi, 1 - 2 * turns + 4 * ca.floor(turns * 0.5)


def _sin(angle: ca.SX) -> ca.SX:
    rest, sign = _half_turns(angle)
    return sign * rest * _series(-rest * rest, [k * (k + 1) for k in range(2, 14, 2)])


def _cos(angle: ca.SX) -> ca.SX:
    rest, sign = _half_turns(angle)
    return sign * _series(-rest * rest, [k * (k - 1) for k in range(2, 16, 2)])


def _exp(x: ca.SX) -> ca.SX:
    power = _series(ca.fmin(ca.fmax(x, -700), 700) * 2**-10, range(1, 9))
    for _ in range(10):
        power = power * power
    return power


#: The C library takes one lane at a time. These take all, and are as exact as a pack can hold.
POLYNOMIALS = {
    "sin": _sin,
    "cos": _cos,
    "tan": lambda angle: _sin(angle) / _cos(angle),
    "exp": _exp,
    "tanh": lambda x: 1 - 2 / (_exp(2 * x) + 1),
}


class _Writer:
    """Writes one routine as LLVM assembly: a loop over chunks of lanes.

    What depends on the constants alone is computed once, before the loop.
    """

    def __init__(self, width: int, declarations: set[str], regroup: bool) -> None:
        self.width, self.chunk, self.declarations = width, min(width, CHUNK), declarations
        self.flags = "contract reassoc nsz" if regroup else "contract"
        self.vector, self.narrow, self.truth = (
            f"<{self.chunk} x {kind}>" if width > 1 else kind for kind in ("double", "float", "i1")
        )
        self.before: list[str] = []
        self.loop: list[str] = []
        self.varying: set[str] = set()

    def function(self, name: str, program: Program, kinds: str) -> str:
        values: list[str] = []
        for operation, a, b in program.steps:
            if operation == "const":
                values.append(self.constant(a))
            elif operation == "input":
                values.append(self.load(int(a), b, (kinds[:3] + "c")[int(a)]))
            else:
                values.append(self.operation(operation, values[int(a)], values[b]))
        for index, result in enumerate(program.results):
            self.store(values[result], index, kinds[3])
        lines = [
            f"define void @{name}({', '.join(f'ptr %in{i}' for i in range(4))}, ptr %out)",
            '"prefer-vector-width"="512" {',
            "before:",
            *self.before,
            "br label %loop",
            "loop:",
            "%lane = phi i64 [0, %before], [%next, %loop]",
            *(f"%at{i} = getelementptr float, ptr %in{i}, i64 %lane" for i in range(3)),
            "%to = getelementptr float, ptr %out, i64 %lane",
            *self.loop,
            f"%next = add i64 %lane, {self.chunk}",
            f"%more = icmp ult i64 %next, {self.width}",
            "br i1 %more, label %loop, label %done",
            "done:",
            "ret void",
            "}",
        ]
        return "\n".join(lines)

    def emit(self, text: str, *reads: str) -> str:
        name = f"%v{len(self.before) + len(self.loop)}"
        if "%lane" in reads or not self.varying.isdisjoint(reads):
            self.varying.add(name)
        (self.loop if name in self.varying else self.before).append(f"{name} = {text}")
        return name

    def constant(self, value: float) -> str:
        bits = f"0x{struct.pack('>d', value).hex()}"
        return f"splat (double {bits})" if self.width > 1 else bits

    def load(self, argument: int, index: int, kind: str) -> str:
        if kind == "p":
            place = self.emit(
                f"getelementptr float, ptr %at{argument}, i64 {index * self.width}", "%lane"
            )
            packed = self.emit(f"load {self.narrow}, ptr {place}, align 4", place)
            return self.emit(f"fpext {self.narrow} {packed} to {self.vector}", packed)
        place = self.emit(f"getelementptr double, ptr %in{argument}, i64 {index}")
        if self.width == 1:
            return self.emit(f"load double, ptr {place}, align 8")
        value = self.emit(f"load <1 x double>, ptr {place}, align 8")
        mask = f"<{self.chunk} x i32> zeroinitializer"
        return self.emit(f"shufflevector <1 x double> {value}, <1 x double> poison, {mask}")

    def store(self, value: str, index: int, kind: str) -> None:
        if kind == "p":
            place = self.emit(f"getelementptr float, ptr %to, i64 {index * self.width}", "%lane")
            packed = self.emit(f"fptrunc {self.vector} {value} to {self.narrow}", "%lane")
            self.loop.append(f"store {self.narrow} {packed}, ptr {place}, align 4")
        else:
            place = self.emit(f"getelementptr double, ptr %out, i64 {index}")
            self.loop.append(f"store {self.vector} {value}, ptr {place}, align 8")

    def select(self, test: str, a: str, b: str, yes: str, no: str) -> str:
        holds = self.emit(f"fcmp {test} {self.vector} {a}, {b}", a, b)
        choices = f"{self.vector} {yes}, {self.vector} {no}"
        return self.emit(f"select {self.truth} {holds}, {choices}", holds, yes, no)

    def operation(self, name: str, a: str, b: str) -> str:
        zero, one = self.constant(0), self.constant(1)
        if name == "div" and a in self.varying and b not in self.varying:
            return self.operation("mul", a, self.operation("div", one, b))
        if name in _ARITHMETIC:
            return self.emit(f"{_ARITHMETIC[name]} {self.flags} {self.vector} {a}, {b}", a, b)
        if name in _COMPARISONS:
            return self.select(_COMPARISONS[name], a, b, one, zero)
        match name:
            case "assign":
                return a
            case "neg":
                return self.emit(f"fneg {self.vector} {a}", a)
            case "sq" | "twice":
                return self.operation("mul" if name == "sq" else "add", a, a)
            case "inv":
                return self.operation("div", one, a)
            case "fmin" | "fmax":
                return self.select("olt" if name == "fmin" else "ogt", a, b, a, b)
            case "sign":
                return self.select(
                    "ogt", a, zero, one, self.select("olt", a, zero, self.constant(-1), zero)
                )
            case "not":
                return self.operation("eq", a, zero)
            case "and":
                return self.select("une", a, zero, self.operation("ne", b, zero), zero)
            case "or":
                return self.select("une", a, zero, one, self.operation("ne", b, zero))
            case "if_else_zero":
                return self.select("une", a, zero, b, zero)
        reads = (a, b) if name in _TWO_ARGUMENTS else (a,)
        kind = f"v{self.chunk}f64" if self.width > 1 else "f64"
        callee = f"{self.vector} @llvm.{_LIBRARY.get(name, name)}.{kind}"
        self.declarations.add(f"declare {callee}({', '.join([self.vector] * len(reads))})")
        return self.emit(f"call {callee}({', '.join(f'{self.vector} {r}' for r in reads)})", *reads)
