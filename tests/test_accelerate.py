import flax.linen as nn
import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import PartitionSpec

from lenet_jax import accelerate, devices
from lenet_jax.kernels import scan_first
from lenet_jax.kernels.measuring import cost_of
from tests.checks import assert_close
from tests.stock import Stock
from tests.test_model import random_variables

ACTIVATIONS = {
    **{name: getattr(nn, name) for name in ("relu", "tanh", "gelu", "silu", "leaky_relu", "elu")},
    "none": lambda x: x,
    "scaled": lambda x: 1.7 * jnp.tanh(x / 1.5),
    "falling": lambda x: -x,
    "across channels": nn.softmax,
    "across images": lambda x: x - x.mean(0, keepdims=True),
}
POOLS = {
    "none": lambda x: x,
    "max": lambda x: nn.max_pool(x, (2, 2), (2, 2)),
    "avg": lambda x: nn.avg_pool(x, (2, 2), (2, 2)),
    "padded": lambda x: nn.max_pool(x, (2, 2), (2, 2), "SAME"),
    "overlapping": lambda x: nn.max_pool(x, (3, 3), (2, 2)),
}

stages = st.fixed_dictionaries(
    {
        "features": st.sampled_from([2, 6, 16, 18]),
        "kernel_size": st.sampled_from([(1, 1), (2, 2), (3, 3), (3, 3), (5, 5), (3, 2)]),
        "strides": st.sampled_from([1, 1, 1, 1, 2, (1, 2)]),
        "padding": st.sampled_from(["SAME", "VALID", "CIRCULAR", ((2, 0), (0, 1))]),
        "use_bias": st.booleans(),
        "kernel_dilation": st.sampled_from([1, 1, 1, 1, 1, 2]),
        "feature_group_count": st.sampled_from([1, 1, 1, 1, 1, 2]),
        "activation": st.sampled_from([*ACTIVATIONS, "relu", "relu"]),
        "pool": st.sampled_from([*POOLS, "max", "max", "avg"]),
        "reused": st.sampled_from([None, None, None, "convolved", "activated"]),
    }
)


class Random(nn.Module):
    stages: list

    @nn.compact
    def __call__(self, x):
        extra = 0
        for stage in map(dict, self.stages):
            activation, pool, reused = (stage.pop(n) for n in ("activation", "pool", "reused"))
            if min(x.shape[1:3]) < 14:
                stage["padding"], pool = "SAME", pool if min(x.shape[1:3]) > 5 else "none"
            values = {"convolved": nn.Conv(**stage)(x)}
            values["activated"] = ACTIVATIONS[activation](values["convolved"])
            extra += (values[reused] ** 2).mean() if reused else 0
            x = POOLS[pool](values["activated"])
        return nn.Dense(3)(x.reshape(len(x), -1)) + extra


def images_of(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def value_and_gradients(apply, variables, images):
    def loss(variables, images):
        logits = apply(variables, images)
        return jnp.sin(logits).sum(), logits

    gradients, logits = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(variables, images)
    # A bias that a later layer cancels has only a rounding error for its gradient.
    layers = jax.tree.map(
        jax.flatten_util.ravel_pytree, gradients[0], is_leaf=lambda t: "kernel" in t
    )
    return logits, {name: flat for name, (flat, _) in layers["params"].items()}, gradients[1]


def runs_a_stock_convolution(function, *arguments):
    return cost_of(jax.make_jaxpr(function)(*arguments), 0).has_stock_convolution


@settings(max_examples=30)
@given(st.lists(stages, min_size=1, max_size=2), st.sampled_from([2, 5]), st.integers(14, 19))
def test_any_stock_network_gives_the_same_values_and_gradients(stages, batch, side):
    model, images = Random(stages), images_of(batch, side, 16, 2)
    variables = random_variables(model, images.shape)
    expected = value_and_gradients(model.apply, variables, images)
    assert_close(value_and_gradients(accelerate(model.apply), variables, images), expected, 2e-4)
    is_plain = all(s["feature_group_count"] == 1 for s in stages[1:])  # the first is depthwise
    assert not is_plain or not runs_a_stock_convolution(accelerate(model.apply), variables, images)


def test_a_pools_gradient_finds_a_winner_that_is_computed_twice_and_needs_no_jit():
    class Centred(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = POOLS["max"](ACTIVATIONS["across images"](nn.Conv(2, (1, 1), use_bias=False)(x)))
            x = nn.relu(nn.Conv(2, (1, 1), 2, feature_group_count=2, use_bias=False)(x))
            return nn.Dense(3)(x.reshape(len(x), -1))

    model, images = Centred(), images_of(5, 14, 16, 2)
    variables = random_variables(model, images.shape)
    expected = value_and_gradients(model.apply, variables, images)
    assert_close(value_and_gradients(accelerate(model.apply), variables, images), expected, 1e-4)
    with jax.disable_jit():
        assert_close(accelerate(model.apply)(variables, images), expected[0])


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("pool", ["max", "avg"])
def test_a_block_is_folded_exactly_when_its_activation_is_elementwise(activation, pool):
    stage = {"features": 4, "kernel_size": (3, 3), "activation": activation, "pool": pool}
    model, images = Random([stage | {"reused": None}]), images_of(4, 15, 16, 1)
    variables = random_variables(model, images.shape)
    traced = str(jax.make_jaxpr(accelerate(model.apply))(variables, images))
    assert ("convolve_folded" in traced) == ("across" not in activation)
    expected = value_and_gradients(model.apply, variables, images)
    assert_close(value_and_gradients(accelerate(model.apply), variables, images), expected, 1e-4)


def test_a_look_alike_of_relu_keeps_its_own_derivative():
    relu = jax.custom_jvp(lambda x: jnp.maximum(x, 0))
    relu.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))

    def apply(kernel, x):
        y = jax.lax.conv_general_dilated(
            x, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        return nn.avg_pool(relu(y), (2, 2), (2, 2)).sum()

    arguments = images_of(3, 3, 1, 2), images_of(4, 8, 8, 1)
    assert_close(jax.grad(accelerate(apply))(*arguments), jax.grad(apply)(*arguments))


def in_a_scan(apply):
    return lambda v, x: jax.lax.map(lambda batch: apply(v, batch), jnp.stack([x, -x]))


def in_a_branch(apply):
    return lambda v, x: jax.lax.cond(x.sum() > 0, apply, lambda v, x: apply(v, -x), v, x)


def on_each_device(apply):
    shared = PartitionSpec(devices.AXIS)
    return jax.shard_map(
        apply, mesh=devices.mesh(), in_specs=(PartitionSpec(), shared), out_specs=shared
    )


TRANSFORMS = {
    "jit": jax.jit,
    "remat": jax.checkpoint,
    "scan": in_a_scan,
    "cond": in_a_branch,
    "vmap": lambda apply: lambda v, x: jax.vmap(apply, (None, 0))(v, x.reshape(4, 4, 28, 28, 1)),
    "grad": lambda apply: jax.grad(lambda v, x: jnp.sin(apply(v, x)).sum()),
}


@pytest.mark.parametrize("name", [*TRANSFORMS, "shard_map"])
def test_it_composes_in_either_order(name):
    transform, images = TRANSFORMS.get(name, on_each_device), images_of(16, 28, 28, 1)
    variables = random_variables(Stock(), images.shape)
    expected = jax.jit(transform(Stock().apply))(variables, images)
    inside, outside = transform(accelerate(Stock().apply)), accelerate(transform(Stock().apply))
    for function in (inside, outside):
        assert_close(jax.jit(function)(variables, images), expected, 1e-4)
    assert not runs_a_stock_convolution(inside, variables, images)
    assert name in ("grad", "shard_map") or not runs_a_stock_convolution(outside, variables, images)


@pytest.mark.parametrize("batch", ["8", "any_batch"])
def test_it_can_be_exported(batch):
    images, shape = images_of(8, 28, 28, 1), jax.export.symbolic_shape(f"{batch}, 28, 28, 1")
    model = nn.Sequential([nn.Conv(6, (5, 5)), POOLS["max"], nn.Conv(4, (5, 5)), POOLS["max"]])
    variables = random_variables(model, images.shape)
    apply = jax.jit(lambda images: accelerate(model.apply)(variables, images))
    exported = jax.export.export(apply)(jax.ShapeDtypeStruct(shape, "f4"))
    assert_close(exported.call(images), model.apply(variables, images))


def test_a_batch_that_is_sharded_by_type_is_left_to_xla():
    images, model = images_of(8, 9, 9, 3), nn.Conv(4, (3, 3))
    variables = random_variables(model, images.shape)
    expected = model.apply(variables, images)
    with jax.set_mesh(jax.make_mesh((4,), ("batch",), (jax.sharding.AxisType.Explicit,))):
        shared = jax.device_put(images, PartitionSpec("batch"))
        assert_close(jax.jit(accelerate(model.apply))(variables, shared), expected)


def test_channels_first_and_what_is_no_array():
    def function(x, kernel, *, mode, scale):
        y = jax.lax.conv(x, kernel, (2, 1), mode)
        return {"y": y * scale, "mode": mode, "nothing": None}

    arguments = images_of(5, 3, 9, 8), images_of(4, 3, 3, 2)
    ours, stock = (f(*arguments, mode="SAME", scale=2) for f in (accelerate(function), function))
    assert_close(ours.pop("y"), stock.pop("y"))
    assert ours == stock
    assert not runs_a_stock_convolution(
        lambda: accelerate(function)(*arguments, mode="SAME", scale=2)["y"]
    )


def test_a_lone_step_on_a_cpu_is_in_no_loop():
    def chunk(batches):
        return scan_first(lambda state, batch: (state, batch.sum()), 0.0, batches, 1, True)

    programs = (str(jax.make_jaxpr(chunk)(jnp.ones((steps, 4)))) for steps in (1, 2))
    assert ["scan" in program or "while" in program for program in programs] == [False, True]
