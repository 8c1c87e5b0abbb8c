"""Zeros around an image."""

import numpy as np
from jax import lax
from jaxtyping import Array

type Padding = tuple[tuple[int, int], tuple[int, int]]
"""Rows above and below, and columns left and right. A negative number crops."""


def padded(x: Array, padding: Padding, row_axis: int = 1) -> Array:
    """`x` amid zeros. The columns' axis follows the rows'."""
    widths = [(0, 0, 0)] * x.ndim
    widths[row_axis : row_axis + 2] = [(*sides, 0) for sides in padding]
    return lax.pad(x, np.zeros((), x.dtype), widths)
