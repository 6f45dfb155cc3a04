"""Writing LLVM's instructions for vectors of float32: shuffles, masks and sums of products."""

from collections.abc import Callable, Iterable
from itertools import cycle
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils

#: The floats in one register, and how many registers a product's sums may take.
LINE, LINES = (16, 16) if binding.get_host_cpu_features().get("avx512f") else (8, 8)
FAST = ("contract", "nsz")
FLOAT, INDEX = ir.FloatType(), ir.IntType(32)

Factors = Callable[[Any], Iterable[tuple[Any, Any]]]


def llvm(name: str, builder: Any, result: Any, *values: Any, flags: Any = ()) -> Any:
    """Call one of LLVM's intrinsics. A name that ends in a dot is completed for the last value."""
    if name.endswith("."):
        kind = values[-1].type
        name += f"v{kind.count}f32" if isinstance(kind, ir.VectorType) else "f32"
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, values, fastmath=flags)


def at(builder: Any, pointer: Any, index: Any, kind: Any) -> Any:
    """Return a pointer to a `kind` of value that starts at entry `index`."""
    return builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer())


def fetch(builder: Any, pointer: Any) -> None:
    """Begin to bring what is at `pointer` into the cache. It need not exist."""
    reading, nearest, data = map(INDEX, (0, 3, 1))
    place = builder.bitcast(pointer, cgutils.voidptr_t)
    llvm("prefetch.p0", builder, ir.VoidType(), place, reading, nearest, data)


def take(builder: Any, a: Any, b: Any, places: Iterable[int]) -> Any:
    """Return the lanes at `places`, counting through `a` and then `b`."""
    mask = [INDEX(each) for each in places]
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INDEX, len(mask)), mask))


def repeated(builder: Any, value: Any, width: int) -> Any:
    """Return a vector with `value` in every lane."""
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    return take(builder, builder.insert_element(empty, value, INDEX(0)), empty, [0] * width)


def _paired(values: list[Any], join: Callable[[Any, Any], Any]) -> Any:
    """Join a power of two of values in pairs, until one is left."""
    while len(values) > 1:
        values = list(map(join, values[::2], values[1::2]))
    return values[0]


def joined(builder: Any, vectors: list[Any]) -> Any:
    """Return a power of two of vectors as one."""
    return _paired(vectors, lambda a, b: take(builder, a, b, range(2 * a.type.count)))


def split(builder: Any, vector: Any, width: int) -> list[Any]:
    """Return a vector in parts of `width` lanes."""
    starts = range(0, vector.type.count, width)
    return [take(builder, vector, vector, range(start, start + width)) for start in starts]


def totals(builder: Any, vectors: list[Any]) -> Any:
    """Return the sum of each vector's lanes, as one vector. Halving many at once is far quicker."""
    size, count = vectors[0].type.count, len(vectors)
    while size > 1:
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        lanes = range(vectors[0].type.count * min(len(vectors), 2))
        halves = [[k for k in lanes if (k % size < size // 2) == low] for low in (True, False)]
        vectors = [builder.fadd(*(take(builder, a, b, half) for half in halves)) for a, b in pairs]
        size //= 2
    return joined(builder, vectors) if count > 1 else builder.extract_element(vectors[0], INDEX(0))


def zeros(count: int, width: int) -> list[Any]:
    """Return `count` vectors of zeros."""
    return [ir.Constant(ir.VectorType(FLOAT, width), None)] * count


def summed(
    builder: Any, starts: list[Any], count: Any, factors: Factors, ways: int = 1
) -> list[Any]:
    """For each i below `count`, add the products of the pairs in `factors(i)` to `starts` in turn.

    With two `ways`, even and odd i are summed apart, so that they can overlap.
    """
    number, width = count.type, starts[0].type.count
    parts = [
        [cgutils.alloca_once_value(builder, each) for each in values]
        for values in (starts, zeros(len(starts), width))[:ways]
    ]

    def add(sums: list[Any], i: Any) -> None:
        for total, (a, b) in zip(cycle(sums), factors(i)):
            term = builder.fmul(a, b, flags=FAST)
            builder.store(builder.fadd(builder.load(total), term, flags=FAST), total)

    whole = builder.and_(count, number(-ways))
    with cgutils.for_range_slice(builder, number(0), whole, number(ways)) as (i, _):
        for way, sums in enumerate(parts):
            add(sums, builder.add(i, number(way)))
    if ways > 1:
        with builder.if_then(builder.icmp_signed("<", whole, count)):
            add(parts[0], whole)
    return [
        _paired(list(map(builder.load, each)), builder.fadd) for each in zip(*parts, strict=True)
    ]


class Lanes:
    """Loads and stores only the first `count` of `width` floats."""

    def __init__(self, builder: Any, width: int, count: Any) -> None:
        self._builder, self._kind = builder, ir.VectorType(FLOAT, width)
        places = ir.Constant(ir.VectorType(INDEX, width), list(range(width)))
        ends = repeated(builder, builder.trunc(count, INDEX), width)
        self._wanted = builder.icmp_signed("<", places, ends)

    def load(self, pointer: Any) -> Any:
        """Return the floats at `pointer`, and zeros for the rest."""
        return self._call("load", self._kind, pointer, INDEX(4), self._wanted, self._kind(None))

    def store(self, vector: Any, pointer: Any) -> None:
        """Write the floats at `pointer`."""
        self._call("store", ir.VoidType(), vector, pointer, INDEX(4), self._wanted)

    def _call(self, name: str, result: Any, *values: Any) -> Any:
        return llvm(f"masked.{name}.v{self._kind.count}f32.p0", self._builder, result, *values)
