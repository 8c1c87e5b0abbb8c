"""Assertions and look-ups that several test modules need."""

from pathlib import Path

import jax
import numpy as np
from PIL import Image

from lenet_jax.runs.checkpoints import load_checkpoint
from lenet_jax.runs.folder import find_checkpoint

ROOT = Path(__file__).parent.parent


def assert_close(actual, expected, tolerance=1e-5):
    """Trees in which each leaf is right to within `tolerance` of its own largest value."""

    def check(path, a, b):
        limit = tolerance * float(np.abs(b).max(initial=0))
        np.testing.assert_allclose(a, b, atol=limit, err_msg=jax.tree_util.keystr(path))

    jax.tree.map_with_path(check, actual, expected)


def random_images(count, shape=(28, 28), seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), np.uint8)


def write_pictures(root, classes, each=4, shape=None):
    """A folder for each class, of pictures that all differ. Their shade tells the class."""
    for number, name in enumerate(classes):
        (root / name).mkdir(parents=True)
        rng = np.random.default_rng(list(f"{root.name}/{name}".encode()))
        for i in range(each):
            pixels = 40 * number + rng.integers(0, 9, shape or (50, 30 + i % 7))
            Image.fromarray(pixels.astype(np.uint8)).save(root / name / f"{i}.PNG")


def write_labelled(root, images, labels):
    for i, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / str(label) / f"{i}.png")
    return root


def saved_arrays(path):
    return load_checkpoint(find_checkpoint(Path(path)))[1]


def assert_same_run(one, other):
    jax.tree.map(np.testing.assert_array_equal, saved_arrays(one), saved_arrays(other))
