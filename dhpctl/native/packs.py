"""A numba type for one float32 in each of several lanes, held in SIMD registers.

A kernel written on packs reads as scalar code and runs every lane at once. The same source
serves any width: 32 rollouts in training, one observation when acting. Packs live in tapes,
arrays of shape (step, row), and kernels reach them through pointers, unchecked.
"""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable
from numpy.typing import NDArray

from dhpctl.arrays import Singles
from dhpctl.native.kernels import intrinsic
from dhpctl.native.vectors import FAST, fetch, llvm, repeated

Tape = NDArray[np.void]
if TYPE_CHECKING:
    Pack = float
    Row = list[Any]
else:
    Pack = Row = Any


def tape(steps: int, rows: int, width: int) -> Tape:
    """Return a tape of zeros, aligned for vector loads."""
    size, pack = steps * rows * width * 4, width * 4
    memory = np.zeros(size + pack, dtype=np.uint8)
    start = -memory.ctypes.data % pack
    dtype = np.dtype([("lanes", np.float32, (width,))])
    return memory[start : start + size].view(dtype).reshape(steps, rows)


def lanes(packs: Tape) -> Singles:
    """Return a view of a tape as floats, of shape (step, row, lane)."""
    return cast(Singles, packs["lanes"])


class PackType(types.Type):  # type: ignore[misc]
    """The type of `width` lanes."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Pack{width}")


class _PackModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pack: PackType) -> None:
        # One lane is a plain float, so that LLVM can vectorise loops over rows instead.
        single = ir.FloatType()
        super().__init__(
            manager, pack, ir.VectorType(single, pack.width) if pack.width > 1 else single
        )


register_model(PackType)(_PackModel)


def spread(context: Any, builder: Any, given: Any, pack: PackType, value: Any) -> Any:
    """Put one number into every lane."""
    if isinstance(given, PackType):
        return value
    single = context.cast(builder, value, given, types.float32)
    return repeated(builder, single, pack.width) if pack.width > 1 else single


lower_cast(types.Number, PackType)(spread)


def _define(function: Callable[..., Any], count: int, emit: Callable[..., Any]) -> None:
    """Teach numba `function` of `count` packs, any of which but one may be a plain number."""

    def result(*given: Any) -> Any:
        packs = [each for each in given if isinstance(each, PackType)]
        known = all(isinstance(each, PackType | types.Number) for each in given)
        return packs[0] if packs and known else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        pack = signature.return_type
        return emit(builder, *(spread(context, builder, kind, pack, v) for kind, v in pairs))

    typers = {
        1: lambda a: result(a),
        2: lambda a, b: result(a, b),
        3: lambda a, b, c: result(a, b, c),
    }
    type_callable(function)(lambda _: typers[count])
    for mask in range(1, 2**count):
        kinds = (PackType if mask >> bit & 1 else types.Number for bit in range(count))
        lower_builtin(function, *kinds)(lower)


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, *values: getattr(builder, name)(*values, flags=FAST)


def _compare(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(sign, a, b), a.type)


def _pick(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


def where(condition: Pack, yes: Pack, no: Pack) -> Pack:
    """Return `yes` in the lanes where `condition` is above 0, and `no` elsewhere."""
    return yes if condition > 0 else no


def minimum(a: Pack, b: Pack) -> Pack:
    """Return the lesser in each lane, or `b` where `a` is NaN."""
    return a if a < b else b


def maximum(a: Pack, b: Pack) -> Pack:
    """Return the greater in each lane, or `b` where `a` is NaN."""
    return a if a > b else b


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), 2, _instruction(_code))
    _define(getattr(operator, f"i{_name}"), 2, _instruction(_code))
_define(operator.neg, 1, _instruction("fneg"))
_define(operator.lt, 2, _compare("<"))  # a comparison gives 1 or 0 in each lane
_define(operator.gt, 2, _compare(">"))
_define(minimum, 2, _pick("<"))
_define(maximum, 2, _pick(">"))
_define(abs, 1, lambda builder, a: llvm("fabs.", builder, a.type, a))
_define(math.sqrt, 1, lambda builder, a: llvm("sqrt.", builder, a.type, a))
_define(where, 3, lambda b, c, yes, no: b.select(b.fcmp_ordered(">", c, c.type(None)), yes, no))


@intrinsic
def _total(_: Any, pack: Any) -> Any:
    """Return the sum of a pack's lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if pack.width == 1:
            return values[0]
        zero = ir.FloatType()(0)
        return llvm(
            "vector.reduce.fadd.", builder, zero.type, zero, *values, flags=("reassoc", "nsz")
        )

    return types.float32(pack), emit


@intrinsic
def _zero(_: Any, pointer: Any) -> Any:
    """Return a pack of zeros, as wide as those at `pointer`."""
    return pointer.dtype(pointer), lambda context, *_: context.get_constant_null(pointer.dtype)


@intrinsic
def _row(_: Any, array: Any, step: Any) -> Any:
    """Return a pointer to the packs of one step of a tape, or to one entry of a plain array."""
    packed = isinstance(array.dtype, types.Record)
    pointer = types.CPointer(PackType(array.dtype.size // 4) if packed else array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = context.make_array(array)(context, builder, values[0])
        offset = builder.mul(values[1], builder.extract_value(fields.strides, 0))
        address = builder.gep(builder.bitcast(fields.data, cgutils.voidptr_t), [offset])
        return builder.bitcast(address, context.get_value_type(pointer))

    return pointer(array, types.intp), emit


@intrinsic
def _skip(_: Any, pointer: Any, count: Any) -> Any:
    """Return a pointer `count` entries further on."""
    return pointer(pointer, types.intp), lambda _, builder, __, v: builder.gep(v[0], [v[1]])


@intrinsic
def _prefetch(_: Any, pointer: Any, count: Any) -> Any:
    """Begin to bring `count` entries into the cache. They need not exist."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        whole, start = values[1].type, builder.bitcast(values[0], cgutils.voidptr_t)
        size = whole(context.get_abi_sizeof(context.get_value_type(pointer.dtype)))
        end = builder.mul(values[1], size)
        with cgutils.for_range_slice(builder, whole(0), end, whole(64)) as (offset, _):
            fetch(builder, builder.gep(start, [offset]))

    return types.none(pointer, types.intp), emit


total: Callable[[Pack], float] = _total
zero: Callable[[Row], Pack] = _zero
row: Callable[[NDArray[Any], int], Row] = _row
skip: Callable[[Row, int], Row] = _skip
prefetch: Callable[[Row, int], None] = _prefetch
