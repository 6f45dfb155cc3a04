"""The steps that small dense algebra is made of."""

from dhpctl.arrays import Array
from dhpctl.native.kernels import inline
from dhpctl.native.packs import Row, row


@inline
def add_row(target: Array, i: int, factor: float, source: Array, j: int, size: int) -> None:
    """Add `factor` times the first `size` entries of a row of `source` to a row of `target`."""
    into, other = row(target, i), row(source, j)
    for k in range(size):
        into[k] += factor * other[k]


@inline
def transpose(out: Row, matrix: Row, rows: int, columns: int) -> None:
    """Write the transpose of a matrix of `rows` by `columns`."""
    for i in range(columns):
        for j in range(rows):
            out[i * rows + j] = matrix[j * columns + i]
