"""Matrix products on packs, in blocks that fill the vector registers.

A block is several consecutive packs, and is itself a wide pack, so all arithmetic works on it.
Where a pack is one register, loading a weight for each product would be the bottleneck. There,
weights are loaded two at a time, and each of two registers holds half the lanes twice.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types

from dhpctl.native.kernels import intrinsic
from dhpctl.native.packs import PackType
from dhpctl.native.vectors import (
    FLOAT,
    INDEX,
    LINE,
    LINES,
    Lanes,
    at,
    joined,
    repeated,
    split,
    summed,
    take,
    totals,
    zeros,
)

#: Sums of outer products are taken in tiles this many rows high and wide. A wider one would wait
#: for memory: the next tile has the same rows, but other columns.
HIGH, WIDE = 4, LINES // 4
#: Orders in which a processor weaves lanes at little or no cost: two registers, or one with itself.
_TWOS, _EVENS = (sorted(range(LINE), key=bit.__and__) for bit in (2, 1))


def _block_of(rows: Callable[[int], int]) -> Callable[..., Any]:
    """Return an intrinsic that gives a block of zeros, of `rows(width)` packs like a pointer's."""

    def typed(_: Any, pointer: Any) -> Any:
        kind = PackType(pointer.dtype.width * max(rows(pointer.dtype.width), 1))
        return kind(pointer), lambda context, *_: context.get_constant_null(kind)

    return intrinsic(typed)


#: The best blocks for `times` and `turned_times`, one for what those leave, and one for a register.
block = _block_of(lambda width: LINE * LINES // max(width, 2 * LINE) if width > 1 else LINE)
turned_block = _block_of(lambda width: LINE * LINES // width)
short_block = _block_of(lambda width: LINE * LINES // max(width, 2 * LINE) // 2)
strip = _block_of(lambda width: LINE // width)


@intrinsic
def rows_in(_: Any, sums: Any, pointer: Any) -> Any:
    """Return how many of the packs at `pointer` make up a block."""
    count = sums.width // pointer.dtype.width
    return types.intp(sums, pointer), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def keep_apart(_: Any, pointer: Any) -> Any:
    """Do not inline this kernel, unless it is for one lane. Wide copies only slow the compiling."""

    def emit(context: Any, builder: Any, *_: Any) -> None:
        if pointer.dtype.width > 1:
            builder.function.attributes.discard("alwaysinline")
            builder.function.attributes.add("noinline")

    return types.none(pointer), emit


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


def _two(builder: Any, pointer: Any, index: Any) -> Any:
    """Return two neighbouring weights, over and over, in two registers."""
    both = builder.load(at(builder, pointer, index, ir.DoubleType()), align=4)
    return builder.bitcast(repeated(builder, both, LINE), ir.VectorType(FLOAT, 2 * LINE))


def _woven(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    """Return the lanes of two registers by turns, in `order`."""
    return take(builder, a, b, [lane + side for lane in order for side in (0, LINE)])


def _unwoven(builder: Any, woven: Any, order: list[int]) -> list[Any]:
    places = [2 * order.index(lane) for lane in range(LINE)]
    return [take(builder, woven, woven, [each + side for each in places]) for side in (0, 1)]


def _one_by_one(
    builder: Any, sums: list[Any], rows: list[Any], step: Any, x: Any, reads: Any
) -> Any:
    """Spread each weight over the lanes. Those of a row are `step` apart."""

    def factors(i: Any) -> Any:
        value = builder.load(builder.gep(x, [i]))
        for start in rows:
            weight = builder.load(builder.gep(start, [builder.mul(i, step)]))
            yield repeated(builder, weight, value.type.count), value

    return summed(builder, sums, reads, factors, ways=2 if len(sums) == 1 else 1)


def _two_reads(builder: Any, rows: list[Any], x: Any, reads: Any) -> Any:
    """Take the weights of a row in twos, and the first by itself if their number is odd."""
    number = reads.type
    odd = builder.and_(reads, number(1))

    def factors(pair: Any) -> Any:
        i = builder.add(builder.add(pair, pair), odd)
        a, b = (builder.load(builder.gep(x, [each])) for each in (i, builder.add(i, number(1))))
        woven = _woven(builder, a, b, _TWOS)
        return [(_two(builder, start, i), woven) for start in rows]

    pairs = summed(builder, zeros(len(rows), 2 * LINE), builder.ashr(reads, number(1)), factors)
    sums = [builder.fadd(*_unwoven(builder, each, _TWOS)) for each in pairs]
    return _one_by_one(builder, sums, rows, number(1), x, odd)


def _two_rows(builder: Any, sums: list[Any], rows: list[Any], step: Any, x: Any, reads: Any) -> Any:
    """Take the weights of neighbouring rows in twos. Each of `sums` has two rows, woven."""

    def factors(i: Any) -> Any:
        value = builder.load(builder.gep(x, [i]))
        woven = _woven(builder, value, value, _EVENS)
        return [(_two(builder, start, builder.mul(i, step)), woven) for start in rows[::2]]

    return summed(builder, sums, reads, factors)


def _one_lane(builder: Any, rows: list[Any], x: Any, reads: Any) -> Any:
    """Take each row's weights a register at a time."""
    line = reads.type(LINE)

    def factors(part: Any) -> Any:
        i = builder.mul(part, line)
        lanes = Lanes(builder, LINE, builder.sub(reads, i))
        value = lanes.load(builder.gep(x, [i]))
        return [(lanes.load(builder.gep(start, [i])), value) for start in rows]

    parts = builder.udiv(builder.add(reads, reads.type(LINE - 1)), line)
    return totals(builder, summed(builder, zeros(len(rows), LINE), parts, factors))


@intrinsic
def times(_: Any, like: Any, matrix: Any, x: Any, reads: Any) -> Any:
    """Return a block of the first rows of M x, where M[j, i] is `matrix[j * reads + i]`."""
    width = x.dtype.width

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (matrix, x, reads), count = values[1:], like.width // width
        rows = [builder.gep(matrix, [builder.mul(reads.type(j), reads)]) for j in range(count)]
        if width == 1:
            return _one_lane(builder, rows, x, reads)
        if width == LINE and count > 1:
            return joined(builder, _two_reads(builder, rows, x, reads))
        sums = _one_by_one(builder, zeros(count, width), rows, reads.type(1), x, reads)
        return joined(builder, sums)

    return like(like, matrix, x, types.intp), emit


@intrinsic
def turned_times(_: Any, sums: Any, matrix: Any, step: Any, x: Any, reads: Any) -> Any:
    """Return `sums` plus the first rows of M x, where M[j, i] is `matrix[j + i * step]`.

    The result is only of use once it is `untangled`.
    """
    width = x.dtype.width

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [builder.gep(values[1], [INDEX(j)]) for j in range(sums.width // width)]
        way, size = (_two_rows, 2 * LINE) if width == LINE < sums.width else (_one_by_one, width)
        return joined(builder, way(builder, split(builder, values[0], size), rows, *values[2:]))

    return sums(sums, matrix, types.intp, x, types.intp), emit


@intrinsic
def untangled(_: Any, sums: Any, x: Any) -> Any:
    """Return the block that `turned_times` has summed, with its rows in order."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not x.dtype.width == LINE < sums.width:
            return values[0]
        pairs = split(builder, values[0], 2 * LINE)
        return joined(builder, [each for pair in pairs for each in _unwoven(builder, pair, _EVENS)])

    return sums(sums, x), emit


@intrinsic
def outer_tile(
    _: Any, out: Any, down: Any, y: Any, rows: Any, x: Any, columns: Any, steps: Any, strides: Any
) -> Any:
    """Add a tile of y xᵀ, summed over lanes and steps, as far as `rows` and `columns` go.

    `strides` lead to y's and x's next steps. Whole tiles are read: tapes have a step to spare.
    """
    size, whole = min(x.dtype.width, LINE), types.intp
    kind, parts = ir.VectorType(FLOAT, size), x.dtype.width // size

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, down, y, rows, x, columns, steps, strides = values
        number, lanes = steps.type, Lanes(builder, WIDE, columns)

        def lines(side: int, step: Any, part: int) -> list[Any]:
            pointer, count = ((y, HIGH), (x, WIDE))[side]
            stride = builder.extract_value(strides, side)
            first = at(builder, pointer, builder.mul(step, stride), kind)
            return [
                builder.load(builder.gep(first, [number(k * parts + part)])) for k in range(count)
            ]

        def factors(step: Any) -> Any:
            for part in range(parts):
                yield from product(lines(0, step, part), lines(1, step, part))

        sums = totals(builder, summed(builder, zeros(HIGH * WIDE, size), steps, factors))
        for j, line in enumerate(split(builder, sums, WIDE)):
            with builder.if_then(builder.icmp_signed("<", number(j), rows), likely=True):
                place = builder.gep(out, [builder.mul(number(j), down)])
                lanes.store(builder.fadd(lanes.load(place), line), place)

    return types.none(out, whole, y, whole, x, whole, whole, types.UniTuple(whole, 2)), emit
