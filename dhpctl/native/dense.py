"""Products of small float32 matrices, which lie row after row at a pointer.

BLAS first copies both factors into panels. At a network's sizes that takes a third of its time.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from dhpctl.arrays import Singles
from dhpctl.native.kernels import intrinsic, kernel
from dhpctl.native.packs import Row, prefetch, skip
from dhpctl.native.vectors import FAST, LINE, LINES, Lanes, at, fetch, repeated, summed, zeros

#: The rows of a tile, which is one or two registers wide.
HEIGHT = LINES // 2
#: Forms of `gemm`. With TURNED, `a` is given transposed. With LOWER, what lies above the diagonal
#: of `out` is of no use afterwards.
PLAIN, TURNED, LOWER = range(3)


def spacious(size: int) -> Singles:
    """Return zeros with room after them, which `gemm` needs of `b`: it reads whole tiles."""
    return np.zeros(size + LINE, dtype=np.float32)[:size]


def _tile(width: int) -> Any:
    """Return an intrinsic for the first tile of `gemm`, which may have fewer rows.

    One that is a register wide may have fewer columns too.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, a, b, sizes, shares = values
        rows, depth, down, columns, a_down, a_across = cgutils.unpack_tuple(builder, sizes)
        keep, factor = (repeated(builder, x, width) for x in cgutils.unpack_tuple(builder, shares))
        lanes = Lanes(builder, width, columns if width == LINE else columns.type(width))
        indices = list(map(rows.type, range(HEIGHT)))
        exists = [builder.icmp_signed("<", j, rows) for j in indices]
        starts = [
            builder.select(real, builder.gep(a, [builder.mul(j, a_down)]), a)
            for real, j in zip(exists, indices, strict=True)
        ]

        def factors(i: Any) -> Any:
            value = builder.load(at(builder, b, builder.mul(i, down), keep.type), align=4)
            ahead = builder.mul(builder.add(depth, i), i.type(HEIGHT))  # among the next tile's rows
            fetch(builder, builder.gep(a, [ahead]))
            for start in starts:
                entry = builder.load(builder.gep(start, [builder.mul(i, a_across)]))
                yield repeated(builder, entry, width), value

        sums = summed(builder, zeros(HEIGHT, width), depth, factors)
        places = [builder.gep(out, [builder.mul(j, down)]) for j in indices]
        for real, place, total in zip(exists, places, sums, strict=True):
            with builder.if_then(real, likely=True):
                old = builder.fmul(keep, lanes.load(place), flags=FAST)
                new = builder.fmul(factor, total, flags=FAST)
                lanes.store(builder.fadd(old, new, flags=FAST), place)

    def typed(_: Any, out: Any, a: Any, b: Any, sizes: Any, shares: Any) -> Any:
        return types.none(out, a, b, sizes, types.UniTuple(types.float32, 2)), emit

    return intrinsic(typed)


_wide, _narrow = _tile(2 * LINE), _tile(LINE)


@kernel
def gemm(
    out: Row, a: Row, b: Row, shape: tuple[int, int, int], shares: tuple[float, float], form: int
) -> None:
    """Make `out` into `shares[0]` out + `shares[1]` a b. `shape` is (rows, depth, columns)."""
    rows, depth, columns = shape
    down, across = (1, rows) if form == TURNED else (depth, 1)
    for top in range(0, rows, HEIGHT):
        end = min(top + HEIGHT, columns) if form == LOWER else columns
        left = 0
        while left < end:
            corner, first = skip(out, top * columns + left), skip(a, top * down)
            for j in range(HEIGHT):
                prefetch(skip(corner, (HEIGHT + j) * columns), 2 * LINE)
            sizes = rows - top, depth, columns, columns - left, down, across
            if end - left > LINE and columns - left >= 2 * LINE:
                _wide(corner, first, skip(b, left), sizes, shares)
                left += 2 * LINE
            else:
                _narrow(corner, first, skip(b, left), sizes, shares)
                left += LINE
