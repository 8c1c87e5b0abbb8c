import subprocess
import sys
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lenet_jax import architecture, kernels
from lenet_jax.architecture import Architecture, Conv, Dense, summarize
from lenet_jax.errors import InputError
from lenet_jax.kernels import winograd
from lenet_jax.model import LeNet, LeNet32BN, Net
from lenet_jax.recipes import RECIPES
from tests.checks import assert_close
from tests.stock import Stock, as_stock


def random_variables(model, shape, seed=0):
    rng = np.random.default_rng(seed)
    shapes = jax.eval_shape(model.init, jax.random.key(0), jnp.zeros(shape))

    def draw(path, leaf):
        values = rng.normal(0, np.prod(leaf.shape[:-1]) ** -0.5, leaf.shape).astype(np.float32)
        return abs(values) + 0.5 if path[-1].key == "var" else values

    return jax.tree.map_with_path(draw, shapes)


def outputs_and_gradients(model, variables, images, **options):
    def loss(params, images):
        logits, _ = model.apply(variables | {"params": params}, images, mutable=True, **options)
        return jnp.sin(logits).sum(), logits

    (params, inputs), logits = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(
        variables["params"], images
    )
    return logits, {"params": params}, inputs


def assert_matches_stock(model, layout, images, inputs_too=True, **options):
    variables = random_variables(model, images.shape)
    logits, params, inputs = outputs_and_gradients(model, variables, images, **options)
    expected = outputs_and_gradients(Stock(layout), as_stock(variables), images, **options)
    params = as_stock(params)
    for name, layer in layout.layers(10).items():
        if getattr(layer, "batch_norm", False) and options.get("train"):
            # Batch norm cancels this bias, so what stock layers give for it is a rounding error.
            ours, _ = (tree["params"][name].pop("bias") for tree in (params, expected[1]))
            assert not ours.any()
    compared = 3 if inputs_too else 2
    for actual, wanted in zip((logits, params, inputs)[:compared], expected, strict=False):
        assert_close(actual, wanted, 1e-4)


@pytest.fixture
def digits(mnist):
    return mnist.test.images[:9] / np.float32(255)


def test_parameters_are_those_of_the_stock_network(digits):
    ours, stock = (jax.jit(model.init)(jax.random.key(0), digits) for model in (LeNet(), Stock()))
    assert jax.tree.map(np.shape, ours) == jax.tree.map(np.shape, stock)
    sizes = [sum(leaf.size for leaf in layer.values()) for layer in ours["params"].values()]
    assert sizes == [156, 2416, 30840, 10164, 850]
    limit = np.sqrt(6 / (256 + 120))
    assert 0.99 * limit < np.abs(ours["params"]["dense1"]["kernel"]).max() <= limit


@pytest.mark.parametrize("activation", ["relu", nn.gelu, jnp.sin, "tanh"])
@pytest.mark.parametrize("batch", [2, 100])
def test_logits_and_gradients_on_digits_whose_background_and_strokes_tie(mnist, activation, batch):
    layout, digits = architecture.lenet(activation=activation), mnist.test.images[:batch]
    assert_matches_stock(LeNet(activation=activation), layout, digits / np.float32(255), False)


@pytest.mark.parametrize(
    "layout, batch",
    [(architecture.LENET, 100), (architecture.lenet((16, 16)), 11), (architecture.CONVNET, 8)],
)
@pytest.mark.parametrize("paper", [0.0, 0.9])
def test_on_an_even_background_the_weights_have_the_stock_gradient(layout, batch, paper):
    images = np.full((batch, 28, 28, 1), paper, np.float32)
    images[1:4, 3:9, 20:24] = np.random.default_rng(0).random((3, 6, 4, 1))
    assert_matches_stock(Net(layout), layout, images, inputs_too=False)


@pytest.mark.parametrize("inputs, outputs, size", [(1, 6, 5), (3, 6, 5), (6, 16, 5), (16, 32, 3)])
@pytest.mark.parametrize("batch", [1, 9])
def test_where_pooling_ties_the_gradient_goes_whole_to_one_place(inputs, outputs, size, batch):
    """Of one pooling window on even paper, all four places tie."""
    kernel = np.random.default_rng(0).normal(size=(size, size, inputs, outputs)).astype("f4")
    images = np.full((batch, size + 1, size + 1, inputs), 0.9, np.float32)

    def pooled(images):
        bias, padding = jnp.zeros(outputs), ((0, 0), (0, 0))
        return kernels.conv_block(images, kernel, bias, padding, jax.nn.identity, "max")[
            ..., 0
        ].sum()

    places = [
        np.pad(kernel[..., 0], ((i, 1 - i), (j, 1 - j), (0, 0))) for i in (0, 1) for j in (0, 1)
    ]
    for gradient in np.asarray(jax.jit(jax.grad(pooled))(images)):
        assert sum(np.allclose(gradient, place, atol=1e-4) for place in places) == 1


@pytest.mark.parametrize("size, side, batch", [(3, 6, 16), (3, 13, 8), (2, 12, 8)])
def test_winograds_gradients_are_exactly_zero_where_laxs_are(size, side, batch):
    rng = np.random.default_rng(0)

    def sparse(*shape):
        return (rng.normal(size=shape) * (rng.random(shape) < 0.03)).astype("f4")

    x, kernel = sparse(batch, side, side, 32), rng.normal(size=(size, size, 32, 32)).astype("f4")
    cotangent = sparse(batch, side - size + 1, side - size + 1, 32)

    def gradients(convolve):
        return jax.jit(lambda *primals: jax.vjp(convolve, *primals)[1](cotangent))(x, kernel)

    layout = ("NHWC", "HWIO", "NHWC")
    ours = gradients(partial(winograd.convolve, batch_last=False))
    stock = gradients(
        partial(
            jax.lax.conv_general_dilated,
            window_strides=(1, 1),
            padding="VALID",
            dimension_numbers=layout,
        )
    )
    for actual, expected in zip(ours, stock, strict=True):
        assert (expected == 0).sum() > 100 and not actual[expected == 0].any()
        assert_close(actual, expected, 1e-4)


@pytest.mark.parametrize("batch", [31, 32])
def test_wider_layers_are_folded_when_the_batch_fills_the_registers(batch):
    layout = Architecture((Conv(18, 3), Conv(32, 5, pad=1)), ())
    images = np.random.default_rng(0).random((batch, 15, 16, 1), np.float32)
    traced = jax.make_jaxpr(Net(layout).init)(jax.random.key(0), images)
    assert ("convolve_folded" in str(traced)) == (batch == 32)
    assert_matches_stock(Net(layout), layout, images)


@pytest.mark.parametrize("batch", [448, 450])
def test_a_batch_large_enough_to_be_taken_in_pieces(batch):
    layout = Architecture((Conv(3, 3),), ())
    images = np.random.default_rng(0).random((batch, 6, 6, 1), np.float32)
    assert_matches_stock(Net(layout), layout, images)


@settings(max_examples=12)
@given(st.sampled_from([2, 3]), st.integers(3, 17), st.integers(3, 17), st.booleans())
def test_winograds_convolution_equals_laxs(size, height, width, batch_last):
    rng = np.random.default_rng(2)
    x, kernel = rng.normal(size=(2, height, width, 3)), rng.normal(size=(size, size, 3, 4))
    order = (3, 1, 2, 0) if batch_last else (0, 1, 2, 3)
    actual = jax.jit(winograd.convolve, static_argnums=2)(x.transpose(order), kernel, batch_last)
    expected = jax.lax.conv(x.transpose(0, 3, 1, 2), kernel.transpose(3, 2, 0, 1), (1, 1), "VALID")
    assert_close(actual.transpose(order), expected.transpose(0, 2, 3, 1), 2e-5)


def test_what_accelerators_run_equals_the_stock_layers(monkeypatch, digits):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    layout = Architecture((Conv(4, 5, pad=1), Conv(5, 3), Conv(17, 3)), ())
    noise = np.random.default_rng(0).random(digits.shape, np.float32)
    assert_matches_stock(Net(layout), layout, digits + noise)


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipes_network_and_its_table(name):
    layout = RECIPES[name].network
    images = np.random.default_rng(0).random((8, *layout.input_shape), np.float32)
    variables = random_variables(Net(layout), images.shape)
    expected = jax.jit(Stock(layout).apply)(as_stock(variables), images)
    assert_close(jax.jit(Net(layout).apply)(variables, images), expected)
    counted = sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))
    assert sum(row.parameters for row in summarize(layout, 10)) == counted


convs = st.builds(
    Conv,
    channels=st.sampled_from([1, 3, 17]),
    kernel=st.sampled_from([1, 2, 3, 5]),
    pad=st.integers(0, 2),
    activation=st.sampled_from(["relu", "sigmoid", "gelu", None]),
    pooling=st.sampled_from(["max", "max", "avg", None]),
    batch_norm=st.booleans(),
)


@settings(max_examples=25)
@given(
    convs,
    st.integers(3, 10),
    st.integers(3, 10),
    st.sampled_from([2, 4, 11]),
    st.sampled_from([1, 2, 3, 4, 16]),
)
def test_any_convolution_block_equals_the_stock_layers(conv, height, width, batch, channels):
    layout = Architecture((conv,), (Dense(5, "tanh"),))
    assume(not (conv.batch_norm and conv.kernel == channels == 1))  # it cancels a lone weight
    shape = (batch, height + 2 * channels + 1, width + 2 * channels + 1, channels)
    images = np.random.default_rng(1).normal(size=shape).astype("f4")
    assert_matches_stock(Net(layout), layout, images, train=True)


def test_shapes_and_refusals(digits):
    model = LeNet(num_classes=3, channels=(4, 8), features=(20,))
    variables = random_variables(model, digits.shape)
    apply = jax.jit(model.apply)
    assert apply(variables, digits[0]).shape == (3,)
    assert apply(variables, digits[:0]).shape == (0, 3)
    assert_close(apply(variables, digits[0]), apply(variables, digits)[0])
    with pytest.raises(TypeError, match="255"):
        model.apply(variables, digits.astype(np.uint8))
    with pytest.raises(ValueError, match="channels"):
        model.apply(variables, digits[..., 0])
    with pytest.raises(ValueError, match="too small"):
        model.apply(variables, digits[:, :14])
    with pytest.raises(InputError, match="'Max'"):
        LeNet(pooling="Max").init(jax.random.key(0), digits)


def test_transformations_agree_with_the_stock_network(digits):
    digits = digits + np.random.default_rng(0).random(digits.shape, np.float32)  # so nothing ties
    variables = random_variables(LeNet(), digits.shape)

    def transformed(model):
        def of_bias(bias):
            params = variables["params"] | {"conv1": variables["params"]["conv1"] | {"bias": bias}}
            return jax.nn.logsumexp(model.apply({"params": params}, digits))

        def of_one(params, image):
            return model.apply(params, image[None]).sum()

        return (
            jax.hessian(of_bias)(variables["params"]["conv1"]["bias"]),
            jax.jvp(lambda x: model.apply(variables, x), (digits,), (digits**2,))[1],
            jax.vmap(jax.grad(of_one), (None, 0))(variables, digits),
        )

    ours, stock = (jax.jit(transformed, static_argnums=0)(model) for model in (LeNet(), Stock()))
    for actual, expected in zip(ours, stock, strict=True):
        assert_close(actual, expected, 1e-4)


def test_each_blocks_output_can_be_captured(digits):
    variables = random_variables(LeNet(), digits.shape)
    ours, stock = (
        jax.jit(lambda m=m: m.apply(variables, digits, capture_intermediates=True)[1])()[
            "intermediates"
        ]
        for m in (LeNet(), Stock())
    )
    for name in ("conv1", "conv2"):
        expected = nn.max_pool(nn.relu(stock[name]["__call__"][0]), (2, 2), (2, 2))
        assert_close(ours[name]["__call__"][0], expected)


def test_running_statistics_and_dropout_follow_pytorch():
    model, images = LeNet32BN(), np.random.default_rng(0).random((8, 32, 32, 1), np.float32)
    variables = random_variables(model, images.shape)
    options = {
        "rngs": {"dropout": jax.random.key(0)},
        "mutable": True,
        "capture_intermediates": True,
    }
    _, after = jax.jit(lambda: model.apply(variables, images, train=True, **options))()
    first = {name: variables["params"]["conv1"][name] for name in ("kernel", "bias")}
    z = np.reshape(nn.Conv(6, (3, 3)).apply({"params": first}, images), (-1, 6))
    before = variables["batch_stats"]["conv1"]["norm"]
    batch = {"mean": z.mean(0), "var": z.var(0, ddof=1)}
    expected = {name: 0.9 * before[name] + 0.1 * batch[name] for name in batch}
    assert_close(after["batch_stats"]["conv1"]["norm"], expected)
    inputs, kept = (
        np.asarray(after["intermediates"][n]["__call__"][0]) for n in ("conv2", "dense1")
    )
    dense = variables["params"]["dense1"]
    whole = inputs.reshape(8, -1) @ dense["kernel"] + dense["bias"]
    assert np.mean(kept == 0) == pytest.approx(0.2, abs=0.03)
    assert_close(kept, np.where(kept == 0, 0, whole / 0.8))


def test_importing_changes_nothing_and_starts_no_backend():
    script = """
import jax, sys
before = dict(jax.config.values)
import lenet_jax.model
assert before.items() <= jax.config.values.items()
assert not jax._src.xla_bridge.backends_are_initialized()
assert not {"optax", "orbax", "cv2", "tensorflow_datasets"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
