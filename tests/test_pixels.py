"""Colour, size, the range of values, and uneven classes."""

import json
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest
from PIL import Image

import lenet_jax
from lenet_jax import reading
from lenet_jax.architecture import summarize
from lenet_jax.data.sources import load_splits
from lenet_jax.errors import InputError
from lenet_jax.exchange.onnx import to_onnx
from lenet_jax.overrides import override
from lenet_jax.recipes import RECIPES
from tests.checks import assert_close, random_images, write_labelled, write_pictures

pytestmark = pytest.mark.usefixtures("here")


def discs(count, size=(32, 40)):
    """Red, green and blue discs whose greys are the same."""
    rng, labels = np.random.default_rng(0), np.arange(count) % 3
    colours = np.array([(97, 0, 0), (0, 49, 0), (0, 0, 255)], np.uint8)
    rows, cols = np.indices(size)
    masks = [
        np.hypot(rows - y, cols - x) < r
        for y, x, r in rng.uniform((10, 10, 5), (22, 30, 9), (count, 3))
    ]
    return np.array(masks)[..., None] * colours[labels, None, None], np.array(["r", "g", "b"])[
        labels
    ]


def test_colour_goes_through_training_figures_predict_and_onnx(cli):
    images, labels = discs(150)
    write_labelled(Path("discs"), images, labels)
    common = (
        "train",
        "--data",
        "discs",
        "--epochs",
        6,
        "--batch-size",
        16,
        "--distortions",
        "objects",
    )
    assert "32x40x1, grey" in cli(*common, "--grey").out
    assert lenet_jax.load_run().history[-1]["acc"] < 0.8
    assert "32x40x3, colour" in cli(*common).out
    run = lenet_jax.load_run()
    assert run.history[-1]["test_acc"] == 1
    answers = map(
        json.loads, cli("predict", "discs/g", "--ckpt", "ckpt", "--json").out.splitlines()
    )
    assert {answer["label"] for answer in answers} == {"g"}
    assert cli("plot").out.count("Wrote") == 10 and "Image" in cli("inspect").out
    cli("predict", "discs/g/1.png", "--ckpt", "ckpt", "--explain", "why.png")
    session = onnxruntime.InferenceSession(to_onnx(run).SerializeToString())
    assert_close(session.run(None, {"images": images / np.float32(255)})[0], run(images), 1e-4)
    write_pictures(Path("greys"), ["r", "g"])
    assert (
        "32x40x3, colour"
        in cli("train", "--init-from", "ckpt", "--data", "greys", "--epochs", 1).out
    )
    for change in (["--grey"], ["--size", 28, 28]):
        assert "keeps its run's size" in cli("train", "--init-from", "ckpt", *change, status=1).err


@pytest.mark.parametrize(
    "shapes, settings, expected",
    [
        ([(64, 28)], {}, (64, 28, 1)),
        ([(48, 48, 3)], {}, (48, 48, 3)),
        ([(65, 48)], {}, (28, 28, 1)),
        ([(16, 16, 3)], {}, (28, 28, 3)),
        ([(48, 48), (32, 32, 3)], {}, (28, 28, 3)),
        ([(48, 48)], {"size": (20, 36)}, (20, 36, 1)),
        ([(48, 48, 3)], {"size": (28, 28), "grey": True}, (28, 28, 1)),
        ([(48, 48)], {"network": RECIPES["lenet32"].network}, (32, 32, 1)),
    ],
)
def test_the_size_and_channels_that_pictures_get(shapes, settings, expected):
    images = [random_images(1, shapes[i // 3 % len(shapes)], i)[0] for i in range(6)]
    write_labelled(Path("data"), images, "ababab")
    splits = load_splits(override(RECIPES["lenet"], data="data", **settings))
    assert splits.preparation.shape == expected
    for part in (splits.train, splits.test):
        for path, image in zip(part.paths, part.images, strict=True):
            picture = Image.open(path).convert("RGB" if expected[2] == 3 else "L")
            # Across and then down: which of the two Pillow does first depends on its version.
            resized = picture.resize((expected[1], picture.height), Image.Resampling.BILINEAR)
            resized = resized.resize(expected[1::-1], Image.Resampling.BILINEAR)
            np.testing.assert_array_equal(image, np.atleast_3d(resized))
            np.testing.assert_array_equal(image, splits.preparation(path))


def test_the_cifar_recipe_is_the_tutorials():
    recipe = RECIPES["cifar"]
    assert sum(row.parameters for row in summarize(recipe.network, 10)) == 62_006


@pytest.mark.parametrize(
    "scale",
    [
        lambda x: np.round(x / 16.0),
        lambda x: (x / 255 - 0.13) / 0.31,
        lambda x: x * 1.0,
        lambda x: x / 127.5 - 1,
    ],
    ids=["0..16", "standardised", "0..255", "-1..1"],
)
def test_floats_of_any_range_mean_the_same_everywhere(cli, mnist, scale):
    x, tx = (scale(part.images[:600]).astype(np.float32) for part in (mnist.train, mnist.test))
    y, ty = mnist.train.labels[:600], mnist.test.labels[:600]
    lenet_jax.train(data=(x, y), test_data=(tx, ty), epochs=10, verbose=False)
    run = lenet_jax.load_run()
    accuracy = run.history[-1]["test_acc"]
    assert accuracy > 0.7 and run.description.preparation.levels == (x.min(), x.max())
    assert run.evaluate(tx, ty).accuracy == np.mean(run.predict(tx) == ty) == accuracy
    np.savez("test.npz", x=tx, y=ty)
    assert json.loads(cli("evaluate", "--data", "test.npz", "--json").out)["accuracy"] == accuracy
    session = onnxruntime.InferenceSession(to_onnx(run).SerializeToString())
    for logits in (run(tx), jax.jit(run.__call__)(tx), session.run(None, {"images": tx})[0]):
        assert_close(logits, run(mnist.test.images[:600]), 0.03)
    assert reading.predict(tx[0], run).label == str(run.predict(tx[0]))
    for wrong in (tx * 3, tx - 2 * np.ptp(tx)):
        for use in (run, run.predict, lambda images: run.evaluate(images, ty)):
            with pytest.raises(InputError, match="as in training"):
                use(wrong)
    in_unit = mnist.test.images[:600] / 255
    if x.max() == 255:
        np.testing.assert_array_equal(run.predict(in_unit), run.predict(tx))
    else:
        with pytest.raises(InputError, match="as in training"):
            run.predict(in_unit)


def test_a_run_on_bytes_takes_floats_about_0_to_1_and_refuses_others(quick, mnist):
    images, labels = mnist.test.images[:500], mnist.test.labels[:500]
    overshooting = images / 255 * 1.2 - 0.07
    assert quick.evaluate(overshooting, labels).accuracy > 0.97
    assert np.mean(quick(overshooting).argmax(1) == labels) > 0.97
    assert_close(quick(images.astype(int)), quick(images * 1.0))
    for wrong in (images / 16, (images / 255 - 0.13) / 0.31, images.astype(int) * 4):
        for use in (quick, quick.predict):
            with pytest.raises(InputError, match="must lie in"):
                use(wrong)


def test_calling_a_run_has_the_networks_own_gradient(quick, mnist):
    image = mnist.test.images[:1] / np.float32(255) * 0.5
    image += np.random.default_rng(0).random(image.shape, np.float32) / 4 * (image == 0)
    image[0, 14, 14] = 0
    expected = jax.grad(lambda x: quick.model.apply(quick.variables, x)[0, 7])(image)
    assert_close(jax.grad(lambda x: quick(x)[0, 7])(image), expected, 1e-4)


def test_uneven_classes_show_balanced_accuracy_and_can_be_balanced(cli, mnist):
    def uneven(data, many):
        chosen = [
            np.flatnonzero(data.labels == digit)[:n] for digit, n in ((4, many), (9, many // 50))
        ]
        return data.take(np.concatenate(chosen))

    train, test = uneven(mnist.train, 2000), uneven(mnist.test, 950)
    np.savez(
        "a.npz", x_train=train.images, y_train=train.labels, x_test=test.images, y_test=test.labels
    )
    assert (
        "test_acc 98.04%  test_balanced_acc 50.00%"
        in cli("train", "--data", "a.npz", "--epochs", 1).out
    )
    assert "balanced accuracy 50.00%" in cli("evaluate").out
    cli("train", "--data", "a.npz", "--epochs", 3, "--balance")
    report = json.loads(cli("evaluate", "--json").out)
    (right_4, as_9), (as_4, right_9) = report["confusion"]
    assert report["balanced_accuracy"] == pytest.approx((right_4 / 950 + right_9 / 19) / 2)
    assert report["balanced_accuracy"] > 0.75
    assert report["classes"]["9"]["f1"] == pytest.approx(2 * right_9 / (2 * right_9 + as_9 + as_4))


@pytest.mark.parametrize("low, high", [(-0.2, 0.2), (-60, 190)])
def test_centred_floats_are_not_clipped(low, high):
    x = low + (high - low) * np.linspace(0, 1, 20 * 784).reshape(20, 28, 28)
    splits = load_splits(RECIPES["lenet"], in_memory={"data": (x, np.arange(20) % 2)})
    assert splits.preparation.levels == pytest.approx((low, high))
