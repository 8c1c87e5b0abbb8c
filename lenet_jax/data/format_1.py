"""Finding again the examples of a run in format 1, which stored no list of them.

Such a run read everything in grey, and held examples out by their position.
"""

import hashlib
from dataclasses import replace

import numpy as np

from lenet_jax.data.dataset import Dataset
from lenet_jax.data.decoding import decode_all
from lenet_jax.data.labels import of_names, whole_number
from lenet_jax.data.opening import open_source
from lenet_jax.data.parts import Options, Part, Pictures
from lenet_jax.data.preparing import prepared
from lenet_jax.data.sources import labelled_as
from lenet_jax.data.splits import TEST_SHARE, Splits
from lenet_jax.output.terminal import Progress
from lenet_jax.pictures.levels import nearest_levels, to_uint8
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.recipes import Recipe


def load_splits(recipe: Recipe, preparation: Preparation, progress: Progress) -> Splits:
    """The sets exactly as the run had them, if its data has not changed."""
    options = Options(progress, format_1=True)
    source = open_source(recipe.data, options)
    part = source.part_for()
    train, origins = _read(part, preparation, progress), {"training": part.origin}
    is_held_out = not recipe.test_data and len(source.parts) == 1
    if is_held_out:
        train, test = split_by_position(train, TEST_SHARE)
        origins["test"] = "a tenth of each class, held out"
    else:
        other = open_source(recipe.test_data, options, "test_data") if recipe.test_data else source
        part = other.part_for("test", "validation")
        test = labelled_as(_read(part, preparation, progress), train.classes)
        origins["test"] = part.origin
    validation = None
    if recipe.validation:
        train, validation = split_by_position(train, recipe.validation)
    return Splits(train, test, validation, preparation, is_held_out, origins=origins)


def split_by_position(dataset: Dataset, share: float) -> tuple[Dataset, Dataset]:
    """The rest, and `share` of every class."""
    shuffled = np.random.default_rng(0).permutation(len(dataset))
    order = shuffled[np.argsort(dataset.labels[shuffled], kind="stable")]
    held = np.zeros(len(dataset), bool)
    for members in np.split(order, np.cumsum(dataset.counts)[:-1]):
        held[members[: min(max(round(share * len(members)), 1), len(members) - 1)]] = True
    return dataset.take(~held), dataset.take(held)


def digest(dataset: Dataset) -> str:
    """What such a run recorded of a set."""
    result = hashlib.sha256("\0".join(dataset.classes).encode(errors="surrogateescape"))
    result.update(np.ascontiguousarray(dataset.images).data)
    result.update(dataset.labels.astype("<i4").data)
    return result.hexdigest()


def _read(part: Part, preparation: Preparation, progress: Progress) -> Dataset:
    examples = part.read()
    images, labels, where = examples
    assert labels
    if (names := tuple(map(whole_number, labels.classes))) != labels.classes:
        merged = of_names(names, part.origin)
        labels = merged._replace(numbers=merged.numbers[labels.numbers])
    if not isinstance(images, Pictures):
        images = to_uint8(images, nearest_levels(images, overshoot=0.001))
    plain = replace(preparation, kind="plain")
    dataset = prepared(examples._replace(images=images, labels=labels), plain, progress)
    if isinstance(images, Pictures) and preparation.kind == "digit":
        framed = decode_all(images, preparation, preparation.size, where, progress)
        return replace(dataset, images=framed)
    return dataset
