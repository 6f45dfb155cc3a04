"""The step that small dense products are made of, in float64."""

from dhpctl.arrays import Array
from dhpctl.native.kernels import inline
from dhpctl.native.packs import row


@inline
def add_row(target: Array, i: int, factor: float, source: Array, j: int, size: int) -> None:
    """Add `factor` times the first `size` entries of a row of `source` to a row of `target`."""
    into, other = row(target, i), row(source, j)
    for k in range(size):
        into[k] += factor * other[k]
