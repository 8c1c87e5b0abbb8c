"""How a convolution's window moves over an image, and the slices that it sees there."""

from typing import NamedTuple

from jax import lax
from jaxtyping import Array

from lenet_jax.kernels.padding import Padding


class Window(NamedTuple):
    """Each pair is for the rows and the columns."""

    padding: Padding
    strides: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)

    def reach(self, side: int, size: int) -> int:
        """How far the last of `size` taps lies from the first, down (side 0) or across."""
        return (size - 1) * self.dilation[side]

    def shifts(self, x: Array, axis: int, side: int, size: int) -> list[Array]:
        """What each of `size` taps sees along one axis of an image that is already padded."""
        reach = self.reach(side, size)
        length, starts = x.shape[axis] - reach, range(0, reach + 1, self.dilation[side])
        return [lax.slice_in_dim(x, i, i + length, self.strides[side], axis) for i in starts]
