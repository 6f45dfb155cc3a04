"""Reading a list of floats, or a vector of float64, inside a kernel.

Python and NumPy take longer to look one over than the actor takes to answer it. Only fields that
their C interfaces fix are read, and only after the object's exact type has been checked.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import extending, types

from dhpctl.arrays import Array
from dhpctl.native.kernels import entry, intrinsic

#: The words in an object's head. The last is its type.
HEAD = object.__basicsize__ // 8
#: The words after it: in an array, in a list, and in a float.
DATA, AXES, SHAPE, STRIDES, _, DTYPE = range(HEAD, HEAD + 6)
LENGTH, ITEMS, VALUE = HEAD, HEAD + 1, HEAD


class Inbox(NamedTuple):
    """Where the numbers go, and the addresses of the types that can be read."""

    values: Array
    array: int = id(np.ndarray)
    float64: int = id(np.dtype(np.float64))
    list: int = id(list)
    float: int = id(float)


class Anything:
    """Stands for an argument of any type in `bind`. The kernel is given its address."""


class _Borrowed(types.Integer):  # type: ignore[misc]
    """The numba type of that address."""


def _unbox(_: Any, value: Any, unboxer: Any) -> Any:
    return extending.NativeValue(unboxer.builder.ptrtoint(value, unboxer.pyapi.py_ssize_t))


extending.register_model(_Borrowed)(extending.models.IntegerModel)
extending.typeof_impl.register(Anything)(lambda *_: _Borrowed("borrowed", 64, True))
extending.unbox(_Borrowed)(_unbox)


@intrinsic
def _read(_: Any, kind: Any, address: Any, word: Any) -> Any:
    """Return the number of this `kind` that lies some words after `address`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.add(values[1], builder.mul(values[2], values[2].type(8)))
        number = context.get_value_type(kind.instance_type)
        return builder.load(builder.inttoptr(place, number.as_pointer()), align=1)

    return kind.instance_type(kind, types.intp, types.intp), emit


@entry
def take(inbox: Inbox, given: Any) -> bool:
    """Copy `given` in. Return False if it has another type or length."""
    kind, values = _read(np.intp, given, HEAD - 1), inbox.values
    if kind == inbox.list and _read(np.intp, given, LENGTH) == len(values):
        for i in range(len(values)):
            item = _read(np.intp, _read(np.intp, given, ITEMS), i)
            if _read(np.intp, item, HEAD - 1) != inbox.float:
                return False
            values[i] = _read(np.float64, item, VALUE)
        return True
    if not (
        kind == inbox.array
        and _read(np.intp, given, DTYPE) == inbox.float64
        and _read(np.int32, given, AXES) == 1
        and _read(np.intp, _read(np.intp, given, SHAPE), 0) == len(values)
    ):
        return False
    first, stride = _read(np.intp, given, DATA), _read(np.intp, _read(np.intp, given, STRIDES), 0)
    for i in range(len(values)):
        values[i] = _read(np.float64, first + i * stride, 0)
    return True
