from dataclasses import replace
from functools import partial

import cv2
import jax
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh

from lenet_jax import devices
from lenet_jax.cores import usable_cores
from lenet_jax.evaluation import evaluate, score_example
from lenet_jax.overrides import override
from lenet_jax.recipes import DISTORTIONS, OPTIMIZERS, RECIPES, Distortion, Recipe
from lenet_jax.training.distort import distort
from lenet_jax.training.epoch import compiled_chunk, shuffled_batches, stack, train_epoch, unstack
from lenet_jax.training.step import init_state, train_step
from tests.checks import assert_close
from tests.stock import Stock


def one_epoch(recipes, data, device_count=1):
    mesh = Mesh(np.array(jax.devices()[:device_count]), (devices.AXIS,))
    batches = shuffled_batches([r.seed for r in recipes], 1, len(data), recipes[0].batch_size)
    stacked = stack([init_state(recipe, 10, 40) for recipe in recipes], mesh)
    placed = devices.place((data.images, data.labels), mesh)
    *_, (stacked, _) = train_epoch(stacked, placed, batches, mesh)
    return unstack(stacked)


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
    for batch in shuffled_batches([0], 1, 53, 16)[0]:
        batch = batch[batch >= 0]
        params, opt_state = step(params, opt_state, data.images[batch], data.labels[batch])
    errors = np.abs(one_epoch([recipe], data, 2)[0].weights - ravel_pytree(params)[0])
    # Where a gradient is exactly zero, Adam makes part of a step out of its rounding error.
    assert np.sum(errors > 5e-5) <= 4 and errors.max() < recipe.learning_rate


@pytest.mark.parametrize("examples, size", [(53, 16), (48, 16), (5, 128)])
def test_every_example_comes_once_in_a_fresh_order(examples, size):
    first, second = (shuffled_batches([0], epoch, examples, size).ravel() for epoch in (1, 2))
    assert sorted(first[:examples]) == list(range(examples))
    assert (first[examples:] == -1).all()
    assert first.tolist() != second.tolist()


@pytest.mark.parametrize("name", ["lenet32-bn", "best"])
def test_ten_steps_are_the_same_on_any_number_of_devices(mnist, name):
    # The batch does not divide by three, and its last holds too few examples to reach each device.
    recipe = override(RECIPES[name], batch_size=25, optimizer="sgd", learning_rate=1e-3)
    data = mnist.train.take(slice(9 * 25 + 4)).resized(recipe.network.size)
    one, three = (one_epoch([recipe], data, count)[0] for count in (1, 3))
    assert one.step == 10
    assert_close(three.variables, one.variables, 2e-5)


def test_a_large_batch_taken_in_pieces_gives_the_same_step(mnist):
    recipe, data = override(Recipe(), batch_size=301, optimizer="sgd"), mnist.train.take(slice(301))
    whole, _ = jax.jit(train_step)(init_state(recipe), data.images, data.labels)
    assert_close(one_epoch([recipe], data)[0].weights, whole.weights, 1e-6)


def test_stacked_runs_follow_their_single_runs_though_one_diverges(mnist):
    base, data = override(Recipe(), batch_size=16, optimizer="sgd"), mnist.train.take(slice(160))
    recipes = [replace(base, learning_rate=1e20), base, replace(base, seed=3, weight_decay=0.1)]
    diverged, *together = one_epoch(recipes, data)
    assert not np.isfinite(diverged.weights).all()
    for recipe, state in zip(recipes[1:], together, strict=True):
        assert_close(state.weights, one_epoch([recipe], data)[0].weights)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_optimiser_learns_at_its_own_rate(mnist, optimizer):
    state, step = init_state(override(Recipe(), optimizer=optimizer)), jax.jit(train_step)
    for first in range(0, 9600, 64):
        batch = mnist.train.take(slice(first, first + 64))
        state, loss = step(state, batch.images, batch.labels)
    assert loss < 0.7


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", ["best", "best-fashion"])
def test_the_step_lowers_for_accelerators(mnist, platform, name):
    mesh, data = devices.mesh(), mnist.train.take(slice(64))
    arguments = stack([init_state(RECIPES[name], 10, 40)], mesh), data.images, data.labels
    traced = compiled_chunk(mesh, 1).trace(*arguments, shuffled_batches([0], 1, 64, 32))
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert "all_reduce" in text
    assert ("stablehlo.convolution" in text) == (name == "best-fashion")


def test_an_examples_loss_has_the_stock_networks_gradient(mnist):
    state, data = init_state(Recipe()), mnist.test.take(slice(9))

    def ours(variables):
        score = partial(score_example, state.model, state.recipe, variables)
        return jax.vmap(score)(data.images, data.labels).loss.sum()

    def stock(variables):
        logits = Stock().apply(variables, data.images / 255)
        return optax.softmax_cross_entropy_with_integer_labels(logits, data.labels).sum()

    assert_close(*(jax.jit(jax.grad(loss))(state.variables) for loss in (ours, stock)))


@pytest.mark.parametrize("count", [1, 128, 129, 5121])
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


def test_distorted_digits_are_changed_but_still_legible(mnist, quick):
    data = mnist.test.take(slice(500))
    images = distorted(DISTORTIONS["handwriting"], data.images)
    assert np.abs(images - data.images / 255).mean() > 0.03
    assert np.mean(quick(images).argmax(1) == data.labels) > 0.96


@pytest.mark.parametrize(
    "groups, files, expected",
    [
        ("0::/a/b", {"a/cpu.max": "350000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        (
            "3:cpu,cpuacct:/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "4", "cpu,cpuacct/cpu.cfs_period_us": "2"},
            2,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 128),
    ],
)
def test_cores_obey_any_enclosing_quota(tmp_path, monkeypatch, groups, files, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(128), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == expected


def test_the_number_of_cpu_devices():
    assert [devices.default_cpu_devices(n) for n in (1, 2, 3, 6, 8, 128)] == [1, 2, 2, 4, 8, 8]
