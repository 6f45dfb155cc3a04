"""Matrix products on packs, in blocks that fill the vector registers.

A block is several consecutive packs, and is itself a wide pack, so all arithmetic works on it.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from dhpctl.native.kernels import intrinsic
from dhpctl.native.packs import FAST, PackType, llvm, spread

#: The floats in one register, and how many registers a block may take.
LINE, LINES = (16, 16) if binding.get_host_cpu_features().get("avx512f") else (8, 8)
#: Sums of outer products are taken in tiles this many rows high and wide.
TILE = 4

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)


def _take(builder: Any, a: Any, b: Any, places: Any) -> Any:
    mask = [_INDEX(each) for each in places]
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, len(mask)), mask))


def _paired(values: list[Any], join: Callable[[Any, Any], Any]) -> Any:
    """Join a power of two of values in pairs, until one is left."""
    while len(values) > 1:
        values = list(map(join, values[::2], values[1::2]))
    return values[0]


def _joined(builder: Any, packs: list[Any]) -> Any:
    return _paired(packs, lambda a, b: _take(builder, a, b, range(2 * a.type.count)))


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """Return the sum of each vector's lanes, as one vector. Halving many at once is far quicker."""
    size, count = vectors[0].type.count, len(vectors)
    while size > 1:
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        lanes = range(vectors[0].type.count * min(len(vectors), 2))
        halves = [[k for k in lanes if (k % size < size // 2) == low] for low in (True, False)]
        vectors = [builder.fadd(*(_take(builder, a, b, half) for half in halves)) for a, b in pairs]
        size //= 2
    return (
        _joined(builder, vectors) if count > 1 else builder.extract_element(vectors[0], _INDEX(0))
    )


def _at(builder: Any, pointer: Any, index: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer())


def _add_product(builder: Any, total: Any, a: Any, b: Any) -> None:
    term = builder.fmul(a, b, flags=FAST)
    builder.store(builder.fadd(builder.load(total), term, flags=FAST), total)


def _sums(builder: Any, kind: Any, count: int) -> list[Any]:
    return [cgutils.alloca_once_value(builder, ir.Constant(kind, None)) for _ in range(count)]


@intrinsic
def block(_: Any, pointer: Any) -> Any:
    """Return the best block for the packs at `pointer`, of zeros."""
    width = pointer.dtype.width
    kind = PackType(width * min(LINE * LINES // width, 8) if width > 1 else LINE)
    return kind(pointer), lambda context, *_: context.get_constant_null(kind)


@intrinsic
def strip(_: Any, pointer: Any) -> Any:
    """Return the least block that fills a register, of zeros."""
    kind = PackType(max(pointer.dtype.width, LINE))
    return kind(pointer), lambda context, *_: context.get_constant_null(kind)


@intrinsic
def rows_in(_: Any, sums: Any, pointer: Any) -> Any:
    """Return how many of the packs at `pointer` make up a block."""
    count = sums.width // pointer.dtype.width
    return types.intp(sums, pointer), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(_: Any, pointer: Any, like: Any) -> Any:
    """Return the block at `pointer`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.bitcast(values[0], values[1].type.as_pointer()), align=4)

    return like(pointer, like), emit


@intrinsic
def store(_: Any, pointer: Any, sums: Any) -> Any:
    """Write a block at `pointer`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], builder.bitcast(values[0], values[1].type.as_pointer()), align=4)

    return types.none(pointer, sums), emit


def _across_lanes(context: Any, builder: Any, pack: Any, rows: int, arguments: Any) -> Any:
    """Spread each weight over the lanes. A lone row is summed in parts, which can overlap."""
    (matrix, down, across, x, reads), ways = arguments, max(4 // rows, 1)
    kind, number = context.get_value_type(pack), reads.type
    parts = [_sums(builder, kind, rows) for _ in range(ways)]

    def add(totals: list[Any], i: Any) -> None:
        value = builder.load(builder.gep(x, [i]))
        column = builder.gep(matrix, [builder.mul(i, across)])
        for j, total in enumerate(totals):
            weight = builder.load(builder.gep(column, [builder.mul(number(j), down)]))
            _add_product(
                builder, total, spread(context, builder, types.float32, pack, weight), value
            )

    whole = builder.and_(reads, number(-ways))
    with cgutils.for_range_slice(builder, number(0), whole, number(ways)) as (i, _):
        for way, totals in enumerate(parts):
            add(totals, builder.add(i, number(way)))
    with cgutils.for_range_slice(builder, whole, reads, number(1)) as (i, _):
        add(parts[0], i)
    results = [
        _paired(list(map(builder.load, each)), builder.fadd) for each in zip(*parts, strict=True)
    ]
    return _joined(builder, results)


def _along_rows(builder: Any, rows: int, arguments: Any) -> Any:
    """With one lane, take each row's weights a register at a time. `across` must be 1."""
    (matrix, down, _, x, reads), kind = arguments, ir.VectorType(_FLOAT, LINE)
    totals, number = _sums(builder, kind, rows), reads.type
    places = ir.Constant(ir.VectorType(_INDEX, LINE), list(range(LINE)))
    with cgutils.for_range_slice(builder, number(0), reads, number(LINE)) as (i, _):
        left = builder.trunc(builder.sub(reads, i), _INDEX)
        left = builder.insert_element(places, left, _INDEX(0))
        wanted = builder.icmp_signed("<", places, _take(builder, left, left, [0] * LINE))

        def some(pointer: Any, index: Any) -> Any:
            arguments = _at(builder, pointer, index, kind), _INDEX(4), wanted, kind(None)
            return llvm("masked.load", builder, kind, *arguments, suffix=".p0")

        value = some(x, i)
        for j, total in enumerate(totals):
            _add_product(
                builder, total, some(matrix, builder.add(builder.mul(number(j), down), i)), value
            )
    return _totals(builder, list(map(builder.load, totals)))


@intrinsic
def times(_: Any, like: Any, matrix: Any, down: Any, across: Any, x: Any, reads: Any) -> Any:
    """Return a block of the first rows of M x, where M[j, i] is `matrix[j * down + i * across]`."""
    pack, rows = x.dtype, like.width // x.dtype.width

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if pack.width == 1:
            return _along_rows(builder, rows, values[1:])
        return _across_lanes(context, builder, pack, rows, values[1:])

    return like(like, matrix, types.intp, types.intp, x, types.intp), emit


@intrinsic
def outer_tile(
    _: Any, out: Any, down: Any, y: Any, rows: Any, x: Any, columns: Any, steps: Any, stride: Any
) -> Any:
    """Write a tile of y xᵀ, summed over lanes and steps, as far as `rows` and `columns` go."""
    size = min(x.dtype.width, LINE)
    kind, whole = ir.VectorType(_FLOAT, size), types.intp

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, down, y, rows, x, columns, steps, stride = values
        number, totals = steps.type, _sums(builder, kind, TILE * TILE)

        def within(count: Any) -> list[Any]:  # a short tile repeats its first line
            exists = [builder.icmp_signed("<", number(k), count) for k in range(TILE)]
            return [builder.select(each, number(k), number(0)) for k, each in enumerate(exists)]

        def lines(pointer: Any, now: Any, indices: list[Any], part: int) -> list[Any]:
            packs = (_at(builder, pointer, builder.add(now, each), kind) for each in indices)
            return [builder.load(builder.gep(each, [number(part)])) for each in packs]

        js, ks = within(rows), within(columns)
        with cgutils.for_range(builder, steps) as loop:
            now = builder.mul(loop.index, stride)
            for part in range(signature.args[4].dtype.width // size):
                factors = product(lines(y, now, js, part), lines(x, now, ks, part))
                for total, (a, b) in zip(totals, factors, strict=True):
                    _add_product(builder, total, a, b)
        sums = _totals(builder, list(map(builder.load, totals)))
        for index, (j, k) in enumerate(product(js, ks)):
            place = builder.gep(out, [builder.add(builder.mul(j, down), k)])
            builder.store(builder.extract_element(sums, _INDEX(index)), place)

    return types.none(out, whole, y, whole, x, whole, whole, whole), emit
