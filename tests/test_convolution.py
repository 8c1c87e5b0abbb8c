"""Each way of computing a convolution on CPU, against `lax.conv_general_dilated`."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jax import lax

from lenet_jax.kernels import tuning
from lenet_jax.kernels.convolution import convolve
from lenet_jax.kernels.folding import convolve_folded
from lenet_jax.kernels.pooling import places_of
from lenet_jax.kernels.windows import Window
from tests.checks import assert_close

UNEVEN = (2, 0), (-1, 1)
CASES = {  # the image's shape, the kernel's and the window
    "a sum": ((4, 7, 8, 1), (3, 3, 1, 5), Window(UNEVEN)),
    "depthwise": ((4, 9, 8, 3), (3, 2, 1, 6), Window(UNEVEN, (2, 1), (1, 2))),
    "planes": ((4, 9, 8, 3), (3, 4, 3, 5), Window(UNEVEN, (1, 2), (2, 1))),
    "patches": ((4, 9, 8, 5), (2, 3, 5, 4), Window(UNEVEN, (2, 1), (1, 2))),
    "winograd": ((4, 7, 8, 16), (3, 3, 16, 5), Window(UNEVEN)),
    "one image": ((1, 7, 8, 16), (3, 3, 16, 5), Window(UNEVEN)),
    "dense results": ((4, 8, 7, 6), (5, 3, 6, 4), Window(((2, 3), (2, 2)), dilation=(1, 2))),
    "few results": ((4, 9, 10, 6), (4, 3, 6, 4), Window(UNEVEN, (2, 2))),
    "a large kernel": ((4, 15, 14, 2), (13, 12, 2, 3), Window(((6, 7), (5, 6)), (1, 2))),
}


def stock(x, kernel, window):
    padding, strides, dilation = window
    layout, groups = ("NHWC", "HWIO", "NHWC"), x.shape[3] // kernel.shape[2]
    return lax.conv_general_dilated(x, kernel, strides, padding, None, dilation, layout, groups)


def drawn(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype("f4") / 3 for shape in shapes]


def gradients(method, x, kernel, of=(0, 1)):
    return jax.grad(lambda x, kernel: jnp.sin(method(x, kernel)).sum(), of)(x, kernel)


def assert_agrees(use, window, *arrays):
    ours, expected = (partial(use, partial(f, window=window)) for f in (convolve, stock))
    assert_close(jax.jit(ours)(*arrays), jax.jit(expected)(*arrays), 1e-4)


@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives_under_each_transformation(name):
    def use(method, x, kernel):
        along = (x[::-1], kernel[::-1])
        return {
            "forward": jax.jvp(method, (x, kernel), along),
            "one at a time": [gradients(method, x, kernel, of) for of in (0, 1)],
            "second": jax.jvp(partial(gradients, method), (x, kernel), along),
            "ensemble": jax.vmap(partial(gradients, method, x))(jnp.stack([kernel, -along[1]])),
            "each example": jax.vmap(lambda one: gradients(method, one[None], kernel, 1))(x),
        }

    *shapes, window = CASES[name]
    assert_agrees(use, window, *drawn(*shapes))


@pytest.mark.parametrize("name", CASES)
def test_an_empty_batch(name):
    (_, *image), kernel, window = CASES[name]
    x, kernel = drawn((0, *image), kernel)
    of_x, of_kernel = jax.eval_shape(
        partial(gradients, partial(convolve, window=window)), x, kernel
    )
    assert (of_x.shape, of_kernel.shape) == (x.shape, kernel.shape)


def pairs(values):
    return st.tuples(values, values)


steps = pairs(st.sampled_from([1, 1, 2, 3]))


@settings(max_examples=15)
@given(
    st.builds(Window, pairs(pairs(st.integers(-1, 5))), steps, steps),
    pairs(st.sampled_from([1, 2, 3, 5, 8])),
    st.sampled_from([(1, 1), (3, 3), (3, 1), (6, 6), (16, 16)]),
)
def test_any_window(window, sides, channels):
    x, kernel = drawn((4, 13, 12, channels[0]), (*sides, channels[1], 6))
    assume(min(jax.eval_shape(partial(stock, window=window), x, kernel).shape) > 0)
    assert_agrees(lambda f, *arrays: (f(*arrays), gradients(f, *arrays)), window, x, kernel)


@pytest.mark.parametrize("name", ["dense results", "few results", "a large kernel"])
def test_inside_a_loop_xla_gets_only_the_layout_that_it_is_quick_at(name):
    *shapes, window = CASES[name]

    def layouts(method):
        x, kernel = drawn(*shapes)
        loop = partial(lax.map, lambda pair: gradients(partial(method, window=window), *pair))
        compiled = jax.jit(loop).lower((np.stack([x, x]), np.stack([kernel, kernel]))).compile()
        return set(re.findall(r"dim_labels=([\w>-]+)", compiled.as_text()))

    assert layouts(convolve) == {"b01f_01io->b01f"} != layouts(stock)


@pytest.mark.parametrize("keep_zeros", [True, False])
def test_winograds_method_in_pieces_keeps_zero_gradients(keep_zeros):
    x, kernel, weights = drawn((23, 26, 26, 16), (3, 3, 16, 64), (23, 24, 24, 64))
    assert tuning.cache_piece(23, weights[0].size, 49 * 16 * 64) == 6
    x[..., 0], weights[:, 5:], weights[..., 0] = 0, 0, 0
    window = Window(((0, 0), (0, 0)))

    def results(method):
        y, backward = jax.vjp(partial(method, window=window), x, kernel)
        return y, *backward(weights)

    ours, expected = results(partial(convolve, keep_zeros=keep_zeros)), results(stock)
    assert_close(ours, expected, 1e-4)
    for actual, right in zip(ours[1:], expected[1:], strict=True):
        assert (right == 0).any() and not actual[right == 0].any()


def through_a_relu(x, kernel, is_folded):
    """Our results and the gradients of their ReLU, and then the stock ones."""
    window = Window(((2, 0), (1, 1)))

    def ours(x, kernel):
        if is_folded:
            return convolve_folded(x, kernel, window.padding).swapaxes(1, 4)
        return places_of(convolve(x, kernel, window))

    def results(method, x, kernel):
        y, backward = jax.vjp(lambda *arrays: jax.nn.relu(method(*arrays)), x, kernel)
        return method(x, kernel), *backward(jnp.cos(y))

    assert "winograd" in str(jax.make_jaxpr(ours)(x, kernel))
    methods = ours, lambda *arrays: places_of(stock(*arrays, window))
    return [jax.jit(partial(results, method))(x, kernel) for method in methods]


@pytest.mark.parametrize("kept", [1, 0.2], ids=["whole", "pruned"])
@pytest.mark.parametrize("size, inputs, is_folded", [(3, 16, False), (3, 5, True), (5, 6, True)])
def test_winograds_results_are_zero_exactly_where_laxs_are(size, inputs, is_folded, kept):
    x, kernel = drawn((8, 12, 10, inputs), (size, size, inputs, 7))
    rng = np.random.default_rng(1)
    x = x * (rng.random(x.shape) < 0.05 / inputs)
    actual, expected = through_a_relu(x, kernel * (rng.random(kernel.shape) < kept), is_folded)
    assert 0.1 < (expected[0] == 0).mean() < 0.99
    np.testing.assert_array_equal(actual[0] == 0, expected[0] == 0)
    assert_close(actual, expected, 1e-4)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
@pytest.mark.parametrize("channels, inputs", [(8, 1), (1, 1), (3, 3), (5, 5), (16, 16)])
def test_long_sums_keep_their_precision_in_narrow_types(channels, inputs, dtype):
    x, kernel = np.ones((300, 6, 6, channels), dtype), np.ones((3, 3, inputs, 8), dtype)
    gradient = jax.grad(lambda kernel: convolve(x, kernel, Window(((0, 0), (0, 0)))).sum())(kernel)
    assert gradient.dtype == dtype and (gradient == 300 * 4 * 4).all()


@pytest.mark.parametrize(
    "image, kernel, window",
    [
        ((32, 224, 224, 3), (16, 16, 3, 768), Window(((0, 0), (0, 0)), (16, 16))),
        ((32, 224, 224, 3), (11, 11, 3, 64), Window(((2, 2), (2, 2)), (4, 4))),
        ((32, 56, 56, 96), (7, 7, 1, 96), Window(((3, 3), (3, 3)))),
    ],
    ids=["patch embedding", "large and strided", "depthwise"],
)
def test_gradients_take_memory_in_proportion_to_the_images(image, kernel, window):
    arrays = (jax.ShapeDtypeStruct(shape, "f4") for shape in (image, kernel))
    compiled = (
        jax.jit(partial(gradients, partial(convolve, window=window))).lower(*arrays).compile()
    )
    assert compiled.memory_analysis().temp_size_in_bytes < 15 * 4 * np.prod(image)


def test_depthwise_layers_in_pieces():
    x, kernel = drawn((7, 64, 64, 32), (2, 2, 1, 32))
    assert tuning.cache_piece(7, x[0].size) == 2
    assert_agrees(lambda f, *arrays: (f(*arrays), gradients(f, *arrays)), Window(UNEVEN), x, kernel)


@pytest.mark.parametrize("is_folded", [False, True])
def test_weights_that_cancel_give_the_same_zeros_and_so_the_same_relus(is_folded):
    x, kernel = drawn((4, 8, 8, 16), (3, 3, 16, 4))
    x, kernel = x.round(), np.sign(kernel)
    actual, expected = through_a_relu(x, kernel, is_folded)
    assert 0.1 < (expected[0] == 0).mean() < 0.9
    np.testing.assert_array_equal(actual[0] == 0, expected[0] == 0)
    assert_close(actual, expected, 1e-4)
