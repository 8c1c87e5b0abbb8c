"""XLA's own convolution, in the layouts that keep it and its gradients quick on CPU.

It is quick there only as NHWC, and quickest without padding. Its gradients are convolutions in
other layouts, which XLA rearranges by itself except inside a loop, where they are tens of times
slower. So each gradient is taken of the same convolution, stated in the layout that turns into NHWC
when it is transposed. The barriers keep XLA from undoing that.
"""

from jax import lax
from jaxtyping import Array

from lenet_jax.kernels.padding import Padding, padded
from lenet_jax.kernels.windows import Window

_NONE: Padding = (0, 0), (0, 0)


def stock(x: Array, kernel: Array, window: Window) -> Array:
    """`lax.conv_general_dilated` as NHWC, in groups if `x` has more channels than the kernel."""
    return _in_layout(x, kernel, window, "NHWC HWIO NHWC", x.shape[3] // kernel.shape[2])


def for_values(x: Array, kernel: Array, window: Window) -> Array:
    """`stock(x, kernel, window)`, with the padding done beforehand."""
    x = lax.optimization_barrier(padded(x, window.padding))
    return stock(x, kernel, window._replace(padding=_NONE))


def for_image_gradient(x: Array, kernel: Array, window: Window) -> Array:
    """`stock(x, kernel, window)`, in a form that is meant to be transposed and not to be run.

    The image's gradient swaps the kernel's inputs (I) and outputs (O), so here they start swapped.
    And the result is cut from the fully padded convolution, whose transpose has no padding.
    """
    down, across = (window.reach(side, kernel.shape[side]) for side in (0, 1))
    full = Window(((down, down), (across, across)), dilation=window.dilation)
    y = _in_layout(x, lax.optimization_barrier(kernel.swapaxes(2, 3)), full, "NHWC HWOI NHWC")
    (top, bottom), (left, right) = window.padding
    cut = (top - down, bottom - down), (left - across, right - across)
    return padded(lax.optimization_barrier(y), cut)[:, :: window.strides[0], :: window.strides[1]]


def for_kernel_gradient(x: Array, kernel: Array, window: Window) -> Array:
    """`stock(x, kernel, window)`, in a form that is meant to be transposed and not to be run.

    The kernel's gradient sums over the batch (N) as a convolution sums over channels (C), so here
    each of those starts in the other's place.
    """
    x = lax.optimization_barrier(padded(x, window.padding).transpose(3, 1, 2, 0))
    kernel = lax.optimization_barrier(kernel.transpose(2, 0, 1, 3))
    y = _in_layout(x, kernel, window._replace(padding=_NONE), "CHWN IHWO HWNC")
    return lax.optimization_barrier(y).transpose(2, 0, 1, 3)


def _in_layout(x: Array, kernel: Array, window: Window, layout: str, groups: int = 1) -> Array:
    (padding, strides, dilation), (of_x, of_kernel, of_result) = window, layout.split()
    return lax.conv_general_dilated(
        x, kernel, strides, padding, None, dilation, (of_x, of_kernel, of_result), groups
    )
