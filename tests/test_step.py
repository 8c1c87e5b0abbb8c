from dataclasses import replace
from functools import partial

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh

from lenet_jax import devices, kernels
from lenet_jax.data.sources import load_splits
from lenet_jax.evaluation import evaluate, score_example
from lenet_jax.kernels import tuning
from lenet_jax.layers.sharing import Share
from lenet_jax.output.terminal import no_progress
from lenet_jax.overrides import override
from lenet_jax.recipes import DISTORTIONS, OPTIMIZERS, RECIPES, Distortion, Recipe
from lenet_jax.training import stacking
from lenet_jax.training.distort import distort
from lenet_jax.training.epoch import compiled_chunk, shuffled_batches, train_epoch
from lenet_jax.training.signals import Stop
from lenet_jax.training.stacking import stack
from lenet_jax.training.step import init_state, train_step
from lenet_jax.training.sweep import grid_of, sweep, write_plan
from tests.checks import assert_close, random_images, saved_arrays
from tests.stock import Stock


def one_epoch(recipe, data, device_count=1):
    mesh = Mesh(np.array(jax.devices()[:device_count]), (devices.AXIS,))
    batches = shuffled_batches(recipe.seed, 1, np.arange(len(data)), recipe.batch_size)
    state, placed = devices.place((init_state(recipe, 10, 40), (data.images, data.labels)), mesh)
    *_, (state, _) = train_epoch(state, placed, batches, mesh)
    return jax.device_get(state)


def test_the_first_state_is_the_same_however_it_is_made():
    recipe = Recipe(seed=3)
    traced, soon = jax.jit(lambda: init_state(recipe))(), init_state(recipe, is_traced=False)
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-7), traced, soon)


REFERENCES = {
    "lenet": optax.adamw(1e-3, weight_decay=1e-2),
    "lenet-l2": optax.chain(optax.add_decayed_weights(1e-2), optax.adam(1e-3)),
    "quick": optax.adamw(optax.warmup_cosine_decay_schedule(0, 1e-2, 10, 40), weight_decay=0.05),
    "mlp": optax.sgd(0.01, momentum=0.9),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_an_epoch_with_a_short_last_batch_equals_the_textbook_loop(mnist, name):
    recipe, data = replace(RECIPES[name], batch_size=16), mnist.train.take(slice(53))
    model, optimizer = Stock(recipe.network), REFERENCES[name]

    @jax.jit
    def step(params, opt_state, images, labels):
        def loss(params):
            logits = model.apply({"params": params}, (images / 255 - recipe.mean) / recipe.std)
            targets = jax.nn.one_hot(labels, 10)
            if name == "mlp":
                return ((logits - targets) ** 2).mean()
            targets = 0.9 * targets + 0.01 if name == "quick" else targets
            return -(targets * jax.nn.log_softmax(logits)).sum(1).mean()

        updates, opt_state = optimizer.update(jax.grad(loss)(params), opt_state, params)
        return optax.apply_updates(params, updates), opt_state

    params = jax.device_get(init_state(recipe, 10, 40)).variables["params"]
    opt_state = optimizer.init(params)
    for batch in shuffled_batches(0, 1, np.arange(53), 16):
        batch = batch[batch >= 0]
        params, opt_state = step(params, opt_state, data.images[batch], data.labels[batch])
    ours = one_epoch(recipe, data, 2).params
    np.testing.assert_allclose(ravel_pytree(ours)[0], ravel_pytree(params)[0], atol=5e-5)


def test_lion_moves_no_weight_whose_gradient_is_zero(mnist):
    data, state = (
        mnist.train.take(slice(8)),
        init_state(Recipe(), optimizer=optax.lion(1, weight_decay=0)),
    )
    # Large negative biases leave each map of the first layer alive in only a few places.
    state.params["conv1"]["bias"] = np.full(6, -0.4, np.float32)

    def loss(params):
        logits = Stock().apply({"params": params}, data.images / 255)
        return optax.softmax_cross_entropy_with_integer_labels(logits, data.labels).mean()

    is_dead = jax.grad(loss)(state.params)["conv2"]["kernel"] == 0
    after, _ = jax.jit(train_step)(state, data.images, data.labels)
    moved = after.params["conv2"]["kernel"] != state.params["conv2"]["kernel"]
    assert (is_dead & ~is_dead.all((0, 1), keepdims=True)).sum() > 50
    assert moved.any() and not moved[is_dead].any()


@pytest.mark.parametrize("label", [-1, 10])
@pytest.mark.parametrize("loss", ["cross-entropy", "mse"])
def test_a_label_that_names_no_class_gives_nan(mnist, label, loss):
    state, images = init_state(Recipe(loss=loss)), mnist.train.images[:2]
    assert np.isnan(jax.jit(train_step)(state, images, np.array([3, label]))[1])
    assert np.isnan(
        score_example(state.model, state.recipe, state.variables, images[0], label).loss
    )


@pytest.mark.parametrize("examples, size", [(53, 16), (48, 16), (5, 128)])
def test_every_example_comes_once_in_a_fresh_order(examples, size):
    first, second = (
        shuffled_batches(0, epoch, np.arange(examples), size).ravel() for epoch in (1, 2)
    )
    assert sorted(first[:examples]) == list(range(examples))
    assert (first[examples:] == -1).all()
    assert first.tolist() != second.tolist()


@pytest.mark.parametrize("name", ["lenet32-bn", "best"])
def test_ten_steps_are_the_same_on_any_number_of_devices(mnist, name):
    # The batch does not divide by three, and its last holds too few examples to reach each device.
    recipe = override(RECIPES[name], batch_size=25, optimizer="sgd", learning_rate=1e-3)
    data = mnist.train.take(slice(9 * 25 + 4)).fitted(recipe.network.input_shape)
    one, three = (one_epoch(recipe, data, count) for count in (1, 3))
    assert one.step == 10
    assert_close(three.variables, one.variables, 1e-4)


def test_a_large_batch_taken_in_pieces_gives_the_same_step(mnist):
    recipe, data = override(Recipe(), batch_size=301, optimizer="sgd"), mnist.train.take(slice(301))
    whole, _ = jax.jit(train_step)(init_state(recipe), data.images, data.labels)
    assert_close(one_epoch(recipe, data).params, whole.params, 1e-5)


def test_batch_norm_is_never_taken_in_pieces(mnist):
    recipe = override(Recipe(), batch_size=301, optimizer="sgd", batch_norm=True)
    state, data = init_state(recipe), mnist.train.take(slice(301))
    whole, _ = jax.jit(train_step)(state, data.images, data.labels)
    assert_close(one_epoch(recipe, data).collections, whole.collections, 1e-5)
    with pytest.raises(ValueError, match="pieces"):
        jax.jit(train_step)(state, data.images, data.labels, Share.whole(301).replace(piece=100))


def test_a_stack_of_runs_follows_its_single_runs_though_one_diverges(small, tmp_path, monkeypatch):
    base = override(Recipe(), data=small, epochs=2, optimizer="sgd", validation=0.1)
    variants = grid_of(base, {"learning_rate": [1e20, 0.03], "seed": [0, 3]})
    splits, outcomes, stacks = load_splits(base), [], []
    monkeypatch.setattr(
        stacking, "stack", lambda states: stacks.append(len(states)) or stack(states)
    )
    for together in (1, 4):
        monkeypatch.setattr(tuning, "runs_stacked", lambda *_, together=together: together)
        write_plan(tmp_path / str(together), variants, "", False)
        outcomes.append(sweep(tmp_path / str(together), splits, no_progress, Stop()))
    assert stacks == [1, 1, 1, 1, 4]
    (alone, _), (stacked, diverged) = outcomes
    assert [run.saved_epochs() for run in diverged.runs] == [[], []]
    for one, other in zip(alone.runs, stacked.runs, strict=True):
        assert_close(other.step_losses(), one.step_losses(), 1e-4)
        assert_close(*(saved_arrays(run.path)["params"] for run in (other, one)), 1e-3)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_optimiser_learns_at_its_own_rate(mnist, optimizer):
    state, step = init_state(override(Recipe(), optimizer=optimizer)), jax.jit(train_step)
    for first in range(0, 9600, 64):
        batch = mnist.train.take(slice(first, first + 64))
        state, loss = step(state, batch.images, batch.labels)
    assert loss < 0.7


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", ["best", "best-fashion"])
def test_the_step_lowers_for_accelerators(mnist, monkeypatch, platform, name):
    mesh, data = devices.mesh(), mnist.train.take(slice(64))
    monkeypatch.setattr(devices, "is_cpu", lambda _: False)
    arguments = init_state(RECIPES[name], 10, 40), (data.images, data.labels)
    batches = shuffled_batches(0, 1, np.arange(64), 16)
    traced = compiled_chunk.__wrapped__(mesh).trace(*arguments, batches, 3)
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert "all_reduce" in text
    assert ("stablehlo.convolution" in text) == (name == "best-fashion")


def test_the_loop_that_accelerators_run_skips_its_padding_too():
    def step(total, batch):
        return total + batch.sum(), batch.mean()

    for on_cpu in (True, False):
        total, losses = kernels.scan_first(step, 0.0, jnp.arange(12.0).reshape(6, 2), 3, on_cpu)
        assert (total, losses[:3].tolist()) == (15, [0.5, 2.5, 4.5])


def test_an_examples_loss_has_the_stock_networks_gradient(mnist):
    state, data = init_state(Recipe()), mnist.test.take(slice(9))

    def ours(variables):
        score = partial(score_example, state.model, state.recipe, variables)
        return jax.vmap(score)(data.images, data.labels).loss.sum()

    def stock(variables):
        logits = Stock().apply(variables, data.images / 255)
        return optax.softmax_cross_entropy_with_integer_labels(logits, data.labels).sum()

    assert_close(*(jax.jit(jax.grad(loss))(state.variables) for loss in (ours, stock)))


@pytest.mark.parametrize("count", [1, 128, 129, 1025, 5121])
def test_every_example_is_scored_once_and_in_order(mnist, quick, count):
    data = mnist.test.take(slice(count))
    scores, logits = evaluate(quick, data), Stock().apply(quick.variables, data.images / 255)
    assert scores.label.tolist() == data.labels.tolist()
    assert scores.predicted.tolist() == logits.argmax(1).tolist()
    assert_close(
        scores.loss, optax.softmax_cross_entropy_with_integer_labels(logits, data.labels), 1e-4
    )


def distorted(limits, images):
    keys = jax.random.split(jax.random.key(0), len(images))
    return np.asarray(jax.jit(distort, static_argnums=0)(limits, keys, images))


def test_a_shift_is_a_bilinear_translation_within_its_limit(mnist):
    images = mnist.train.images[:16]
    assert_close(distorted(Distortion(), images), images / 255)
    shifts = []
    for before, after in zip(
        images / np.float32(255), distorted(Distortion(shift=1), images), strict=True
    ):
        centres = [
            np.array([m["m10"], m["m01"]]) / m["m00"] for m in map(cv2.moments, (before, after))
        ]
        shifts.append(centres[1] - centres[0])
        expected = cv2.warpAffine(before, np.column_stack([np.eye(2), shifts[-1]]), (28, 28))
        np.testing.assert_allclose(after[2:-2, 2:-2, 0], expected[2:-2, 2:-2], atol=0.08)
    assert 0.7 < np.abs(shifts).max() < 1.05


def test_each_colour_is_distorted_as_a_grey_would_be():
    images, limits = random_images(3, (20, 31, 3)), DISTORTIONS["photos"]
    greys = [distorted(limits, images[..., i : i + 1]) for i in range(3)]
    assert_close(distorted(limits, images), np.concatenate(greys, -1), 1e-4)


@pytest.mark.parametrize("mirror", [True, False])
def test_mirroring_can_be_turned_off(mirror):
    images = np.zeros((40, 32, 32, 1), np.uint8)
    images[:, :, :10] = 255
    changed = distorted(override(RECIPES["best-colour"], mirror=mirror).distortion, images)
    assert (changed[:, :, 16:].sum((1, 2, 3)) > changed[:, :, :16].sum((1, 2, 3))).any() == mirror


def test_distorted_digits_are_changed_but_still_legible(mnist, quick):
    data = mnist.test.take(slice(500))
    images = distorted(DISTORTIONS["handwriting"], data.images)
    assert np.abs(images - data.images / 255).mean() > 0.03
    assert np.mean(quick(images).argmax(1) == data.labels) > 0.96


def test_the_number_of_cpu_devices():
    assert [devices.default_cpu_devices(n) for n in (1, 2, 3, 6, 8, 128)] == [1, 2, 2, 4, 8, 8]
