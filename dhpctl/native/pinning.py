"""Passing a nested named tuple of arrays to kernels as one pointer.

Numba unpacks a tuple argument field by field on every call, which costs microseconds from
Python and registers between kernels. A pinned tuple is laid out once; kernels read its fields
by name as usual, straight from memory.
"""

from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate

from dhpctl.native.kernels import bind, entry, intrinsic

Value = TypeVar("Value", bound=tuple[Any, ...])

_WORDS = 1024
#: For each outline that has been pinned, its type and the kernel that lays it out.
_known: dict[Any, tuple[Any, Any]] = {}


class _Address(int):
    """Where a tuple is laid out. It keeps that memory, and the tuple's arrays, alive."""

    kind: Any
    owned: tuple[Any, ...]


def pin(value: Value) -> Value:
    """Return a stand-in for `value` that only kernels can read."""
    memory = np.zeros(_WORDS, dtype=np.int64)
    if (outline := _outline(value)) not in _known:
        _known[outline] = _Pinned(numba.typeof(value)), bind(_store, memory, value)
    address = _Address(memory.ctypes.data)
    (address.kind, store), address.owned = _known[outline], (value, memory)
    store(memory, value)
    return cast(Value, address)


def _outline(value: Any) -> Any:
    """Return all that a value's numba type depends on. `numba.typeof` takes far longer."""
    if isinstance(value, tuple):
        return type(value), *map(_outline, value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return numba.typeof(value) if isinstance(value, _Address) else type(value)


class _Pinned(types.CPointer):  # type: ignore[misc]
    """The numba type of a pinned tuple."""


class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Pinned

    def generic_resolve(self, pinned: Any, name: str) -> Any:
        field = pinned.dtype[pinned.dtype.fields.index(name)]
        return _Pinned(field) if isinstance(field, types.BaseNamedTuple) else field


def _read_field(context: Any, builder: Any, pinned: Any, pointer: Any, name: str) -> Any:
    index = pinned.dtype.fields.index(name)
    field, place = pinned.dtype[index], cgutils.gep_inbounds(builder, pointer, 0, index)
    if isinstance(field, types.BaseNamedTuple):
        return place
    data = builder.load(place)
    data.set_metadata("invariant.load", builder.module.add_metadata([]))
    return context.data_model_manager[field].from_data(builder, data)


def _unbox(pinned: Any, value: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.long_as_voidptr(value)
    pointer = unboxer.builder.bitcast(address, unboxer.context.get_value_type(pinned))
    return extending.NativeValue(pointer)


extending.register_model(_Pinned)(extending.models.PointerModel)
extending.typeof_impl.register(_Address)(lambda address, _: address.kind)
extending.unbox(_Pinned)(_unbox)
extending.infer_getattr(_Fields)
extending.lower_getattr_generic(_Pinned)(_read_field)


@intrinsic
def _write(_: Any, memory: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = context.get_data_type(value)
        assert context.get_abi_sizeof(kind) <= 8 * _WORDS
        data = context.make_array(memory)(context, builder, values[0]).data
        context.pack_value(builder, value, values[1], builder.bitcast(data, kind.as_pointer()))

    return types.none(memory, value), emit


@entry
def _store(memory: Any, value: Any) -> None:
    _write(memory, value)
