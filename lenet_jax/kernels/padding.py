"""Zeros around an image."""

import numpy as np
from jax import lax
from jaxtyping import Array, Float

type Padding = tuple[tuple[int, int], tuple[int, int]]
"""Rows above and below, and columns left and right. A negative number crops."""


def padded(x: Float[Array, "outer rows cols inner"], padding: Padding) -> Array:
    """`x` amid zeros."""
    widths = [(*sides, 0) for sides in ((0, 0), *padding, (0, 0))]
    return lax.pad(x, np.zeros((), x.dtype), widths)
