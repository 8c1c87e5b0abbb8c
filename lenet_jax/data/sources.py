"""From what `--data` names to training, validation and test sets."""

import functools
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lenet_jax.data.dataset import DIGITS, Dataset, Parts, Progress, no_progress
from lenet_jax.data.files import Chooser, folder_parts
from lenet_jax.data.idx import idx_parts
from lenet_jax.data.npz import npz_parts
from lenet_jax.data.tables import read_table
from lenet_jax.data.tfds import CLASSES, tfds_parts
from lenet_jax.errors import InputError
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.recipes import Recipe

TEST_SHARE = 0.1
_BUNDLED = Path(__file__).parent / "mnist"


@dataclass(frozen=True)
class Splits:
    """A run's data. All its sets have the same classes and the network's size."""

    train: Dataset
    test: Dataset
    validation: Dataset | None = None
    preparation: Preparation = field(default_factory=Preparation)
    test_is_held_out: bool = False

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        """A fingerprint of each set."""
        return {"train": self.train.digest(), "test": self.test.digest()}


def absolute(source: str) -> str:
    """`source` in a form that means the same from any working directory."""
    if not source or _is_named(source):
        return source
    path = Path(os.path.expanduser(source))
    return str(path.resolve()) if path.exists() else source


def open_source(source: str, choose: Chooser, progress: Progress = no_progress) -> Parts:
    """The parts of a named dataset, a folder, a CSV or an .npz file."""
    if source == "mnist":
        return idx_parts(_BUNDLED)
    if _is_named(source):
        return tfds_parts(source.removeprefix("tfds:"), choose, progress)
    path = Path(os.path.expanduser(source))
    if not source or not path.exists():
        raise InputError(
            f"{source!r} is no file, folder or dataset ({', '.join(CLASSES)}); "
            "if a run's data has moved, give its new place with --data"
        )
    if path.is_dir():
        return idx_parts(path) or folder_parts(path, choose, progress)
    if path.suffix.lower() == ".npz":
        return npz_parts(path)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return {"train": lambda: read_table(path, choose, progress)}
    raise InputError(f"{path} is neither a folder nor a .csv, .tsv, .txt or .npz file")


def load_splits(
    recipe: Recipe, progress: Progress = no_progress, inherited: Preparation | None = None
) -> Splits:
    """The data that a recipe names. Digits keep the `inherited` preparation of a tuned run."""
    plain = Preparation("plain", recipe.network.size)

    def choose(classes: tuple[str, ...]) -> Preparation:
        return inherited if inherited and set(classes) <= set(DIGITS) else plain

    parts = open_source(recipe.data, choose, progress)
    train = parts.pop("train" if "train" in parts else "test")()
    if len(train.classes) < 2:
        raise InputError(f"{recipe.data} has only one class: {''.join(train.classes)}")
    preparation = train.preparation or plain
    if train.paths is None and _is_framed_like_mnist(train):
        preparation = Preparation("digit", plain.size)
    held_out = not (recipe.test_data or parts)
    if held_out:
        train, test = train.split(TEST_SHARE)
    else:
        test = load_test(recipe.test_data or recipe.data, preparation, train.classes, progress)
    train, validation = train.resized(plain.size), None
    if recipe.validation:
        train, validation = train.split(recipe.validation)
    return Splits(train, test.resized(plain.size), validation, preparation, held_out)


def load_test(
    source: str,
    preparation: Preparation,
    classes: tuple[str, ...],
    progress: Progress = no_progress,
    held_out: bool = False,
) -> Dataset:
    """A source's test part, or else all of it (or the tenth `held_out`), labelled by `classes`."""
    parts = open_source(source, lambda _: preparation, progress)
    dataset = parts["test" if "test" in parts else "train"]()
    numbers = tuple(map(str, range(len(classes))))
    published = classes in CLASSES.values() and not set(classes) & set(numbers)
    if published and not _is_named(source) and set(dataset.classes) <= set(numbers):
        # A copy of Fashion-MNIST or the like as IDX or CSV numbers the classes in the same order.
        first = int(classes == CLASSES["emnist/letters"])
        dataset = dataset.with_classes([str(first + i) for i in range(len(classes))])
        dataset = replace(dataset, classes=classes)
    if held_out:
        dataset = dataset.split(TEST_SHARE)[1]
    return dataset.with_classes(classes).resized(preparation.size)


def _is_named(source: str) -> bool:
    if source == "mnist" or source.startswith("tfds:"):
        return True
    return (source in CLASSES or source.partition("/")[0] == "emnist") and not Path(source).exists()


def _is_framed_like_mnist(dataset: Dataset) -> bool:
    """Whether these are digits with a dark margin and their mass in the middle."""
    images = dataset.images[:500, ..., 0].astype(np.float32)
    if not set(dataset.classes) <= set(DIGITS) or images.shape[1:] != (28, 28):
        return False
    mass = images.sum((1, 2)) + 1e-6
    centres = np.stack([images.sum(axis) @ np.arange(28) / mass for axis in (1, 2)])
    spans = np.maximum(*(images.any(axis).sum(1) for axis in (1, 2)))
    return bool(np.mean((np.abs(centres - 14) < 0.75).all(0) & (spans <= 20)) > 0.9)
