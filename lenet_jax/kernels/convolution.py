"""Choosing how a CPU computes a convolution; docs/architecture.md compares the methods."""

import math
from functools import partial

import jax
from jax import lax
from jaxtyping import Array, Float

from lenet_jax.kernels import layouts, shifting, tuning, winograd
from lenet_jax.kernels.exactness import zero_results, zeroed
from lenet_jax.kernels.methods import Method, widened, with_derivatives
from lenet_jax.kernels.padding import padded
from lenet_jax.kernels.pieces import by_pieces
from lenet_jax.kernels.windows import Window


@partial(jax.jit, static_argnums=(2, 3))
def convolve(
    x: Float[Array, "batch rows cols channels"],
    kernel: Float[Array, "high wide inputs outputs"],
    window: Window,
    keep_zeros: bool = True,
) -> Float[Array, "batch new_rows new_cols outputs"]:
    """`lax.conv_general_dilated` as NHWC, in groups if there are more channels than inputs.

    Without `keep_zeros`, a result that should be exactly zero may be a rounding error instead.
    """
    on_cpu = widened(_method(x, kernel, window, keep_zeros))
    elsewhere = partial(layouts.stock, window=window)
    return lax.platform_dependent(x, kernel, cpu=on_cpu, default=elsewhere)


def _method(x: Array, kernel: Array, window: Window, keep_zeros: bool) -> Method:
    high, wide, inputs, _ = kernel.shape
    taps, summed = high * wide * inputs, partial(shifting.by_sum, window=window)
    copying = shifting.by_planes if inputs <= tuning.FEW_INPUTS else shifting.by_patches
    product = partial(copying, window=window)
    if inputs < x.shape[3]:
        # The kernel's gradient keeps a copy of the images for each tap, so take a few at a time.
        piece, summed = tuning.cache_piece(len(x), math.prod(x.shape[1:])), jax.checkpoint(summed)
        return lambda x, kernel: by_pieces(lambda few: summed(few, kernel), x, piece)
    if taps <= tuning.SMALL_WINDOW:
        return with_derivatives(summed, product, product)
    if taps < tuning.LARGE_WINDOW or high == wide == 1:
        return product

    values = partial(layouts.for_values, window=window)
    if winograd.suits(kernel) and window == Window(window.padding):
        if len(x) < tuning.VECTOR_BATCH:
            return with_derivatives(values, product, product)

        def quick(x: Array, kernel: Array) -> Array:
            x = padded(x, window.padding)
            y = winograd.convolve(x, kernel, batch_last=False)
            return zeroed(y, zero_results(x, kernel, batch_last=False)) if keep_zeros else y

        return quick

    # For the image's gradient XLA works on every pixel, and a product only on every result.
    results = math.prod(jax.eval_shape(values, x, kernel).shape[1:3])
    share = results / math.prod(x.shape[1:3])
    is_sparse = share < tuning.DENSE_RESULTS and share * high * wide <= tuning.LARGEST_KERNEL**2
    of_image = product if is_sparse else partial(layouts.for_image_gradient, window=window)
    return with_derivatives(values, of_image, partial(layouts.for_kernel_gradient, window=window))
