"""The arrays that the package passes around, and the forms in which checkpoints keep them."""

from collections.abc import Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Singles = NDArray[np.float32]
Flags = NDArray[np.bool_]
Indices = NDArray[np.int64]
Numbers = Sequence[float] | Array
#: What a controller has learned, by name.
Learned = dict[str, NDArray[Any]]

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])


class Numbered:
    """Named numbers, declared with their first values. Add new ones last: files keep the order."""

    def numbers(self) -> Array:
        """Return the values."""
        return np.array([getattr(self, name) for name in type(self).__annotations__], dtype=float)

    @classmethod
    def of(cls, numbers: Array) -> Self:
        """Return the inverse of `numbers`."""
        made = cls()
        vars(made).update(zip(cls.__annotations__, numbers.tolist(), strict=False))
        return made


def section(name: str, arrays: Any) -> Learned:
    """Return a named tuple's or a mapping's arrays, under `name`. None has none."""
    fields = arrays._asdict() if hasattr(arrays, "_asdict") else arrays or {}
    return {f"{name}.{key}": np.copy(each) for key, each in fields.items()}


def within(name: str, learned: Learned) -> Learned:
    """Return the arrays that `section` put under `name`."""
    head = f"{name}."
    return {key.removeprefix(head): each for key, each in learned.items() if key.startswith(head)}


def unpacked(kind: type[Arrays], name: str, learned: Learned) -> Arrays | None:
    """Return the named tuple that `section` put under `name`, if it did."""
    fields = within(name, learned)
    return kind(**fields) if fields else None
