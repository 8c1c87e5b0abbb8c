"""From a recipe's data settings to training, validation and test sets."""

import collections
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lenet_jax.data.dataset import Dataset
from lenet_jax.data.fingerprints import NONE, Fingerprints
from lenet_jax.data.labels import DIGITS
from lenet_jax.data.opening import open_source
from lenet_jax.data.parts import Examples, Options, Part
from lenet_jax.data.preparing import learn_preparation, prepared, with_own_levels
from lenet_jax.data.splits import TEST_SHARE, Splits, hold_out, without
from lenet_jax.data.tfds import CLASSES, first_label
from lenet_jax.errors import InputError, argument
from lenet_jax.output.terminal import Progress, no_progress
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.recipes import Recipe


class Inheritance(NamedTuple):
    """What a run's data must respect of the run that it starts from."""

    preparation: Preparation
    trained_on: Fingerprints = NONE


def load_splits(
    recipe: Recipe,
    progress: Progress = no_progress,
    parent: Inheritance | None = None,
    in_memory: Mapping[str, Any] | None = None,
) -> Splits:
    """The data that a recipe names, or that `in_memory` holds under the same settings' names."""
    options = Options(progress, recipe.label_column)
    parts, whole, remarks = _find_parts(recipe, in_memory or {}, options)
    origins = {name: part.origin for name, part in parts.items()}
    examples = parts.pop("training").read()
    assert examples.labels
    if len(classes := examples.labels.classes) < 2:
        raise InputError(f"{origins['training']} has only one class: {''.join(classes)}")
    remarks += _look_alikes(classes)
    train, preparation = _training_set(examples, recipe, parent, progress)
    sets: dict[str, Dataset | None] = {
        name: labelled_as(prepared(part.read(), preparation, progress), classes)
        for name, part in parts.items()
    }
    inherited = parent.trained_on if parent else NONE
    if "validation" in parts and recipe.validation:
        remarks.append("The data has a validation set, so none is held out.")
    for name, share in {"test": TEST_SHARE, "validation": recipe.validation}.items():
        if share and name not in parts:
            train, sets[name] = hold_out(train, share, inherited)
            amount = "a tenth" if share == TEST_SHARE else f"{share:.1%}"
            origins[name] = f"{amount} of each class, held out"
            if not sets[name]:
                remarks.append(f"No unseen example can be spared, so there is no {name} score.")
    met = np.concatenate([train.fingerprints, inherited])
    for name in ("test", "validation"):
        if given := sets.get(name):
            rest, overlap = without(given, met)
            if overlap:
                remarks.append(overlap_remark(name, overlap, len(given), name in whole))
            sets[name] = given if name in whole else rest
            met = np.concatenate([met, given.fingerprints])
    return Splits(
        train,
        sets.get("test"),
        sets.get("validation"),
        preparation,
        test_is_held_out="test" not in parts,
        label_type=examples.labels.type,
        inherited=inherited,
        keeps_order="training" in whole,
        origins=origins,
        remarks=remarks,
    ).with_fewer(recipe.train_examples, recipe.seed)


def overlap_remark(part: str, overlap: int, total: int, is_scored_whole: bool) -> str:
    """Says that some of a test or validation set has been trained on, and what comes of that."""
    where = "the training set" + " or the test set" * (part == "validation")
    found = f"{overlap:,} of the {total:,} {part} examples are also in {where}"
    if is_scored_whole:
        return f"{found}. A named dataset is scored whole, as in papers."
    outcome = f"there is no {part} score" if overlap == total else "only the others are scored"
    return f"{found}, so {outcome}."


def labelled_as(dataset: Dataset, classes: tuple[str, ...]) -> Dataset:
    """`dataset.with_classes(classes)`. A copy of a named dataset may also just number them."""
    for name, published in CLASSES.items():
        numbers = [str(first_label(name) + i) for i in range(len(published))]
        are_apart = not set(classes) & set(numbers)
        if classes == published and are_apart and set(dataset.classes) <= set(numbers):
            return replace(dataset.with_classes(numbers), classes=classes)
    return dataset.with_classes(classes)


def _look_alikes(classes: tuple[str, ...]) -> list[str]:
    """Single letters may well differ only in case, but words that do are probably typing errors."""
    spellings = collections.defaultdict(list)
    for name in classes:
        spellings[unicodedata.normalize("NFKC", name).casefold().rstrip(".")].append(name)
    alike = [names for plain, names in spellings.items() if plain[1:] and names[1:]]
    return [f"{' and '.join(map(repr, names))} are separate classes." for names in alike[:5]]


def _find_parts(
    recipe: Recipe, in_memory: Mapping[str, Any], options: Options
) -> tuple[dict[str, Part], set[str], list[str]]:
    """Each set's part, which of them are a named dataset's, and what was left out."""
    source = open_source(in_memory.get("data", recipe.data), options)
    parts, remarks = dict(source.parts), list(source.remarks)
    if "training" not in parts:
        raise InputError(
            f"{recipe.data} has no training part, only {source.part_for().origin}; "
            f"that can be the {argument('test_data')}"
        )
    if "test" not in parts and "validation" in parts and not recipe.test_data:
        parts["test"] = parts.pop("validation")
    whole = set(parts) if source.is_named else set()
    for name, preferred in {"test": ("test", "validation"), "validation": ("validation",)}.items():
        setting = f"{name}_data"
        if place := getattr(recipe, setting):
            other = open_source(in_memory.get(setting, place), options, setting)
            parts[name] = other.part_for(*preferred)
            whole = whole | {name} if other.is_named else whole - {name}
            remarks += other.remarks
    return parts, whole, list(dict.fromkeys(remarks))


def _training_set(
    examples: Examples, recipe: Recipe, parent: Inheritance | None, progress: Progress
) -> tuple[Dataset, Preparation]:
    if parent is None:
        return learn_preparation(examples, recipe, progress)
    assert examples.labels
    preparation = parent.preparation
    if not set(examples.labels.classes) <= set(DIGITS):  # only digits can be framed as digits
        preparation = replace(preparation, kind="plain")
    try:
        return prepared(examples, preparation, progress), preparation
    except InputError:
        # Under a second range, the parent's own examples would no longer be recognised.
        if preparation.levels or (own := with_own_levels(preparation, examples)) == preparation:
            raise
    return prepared(examples, own, progress), own  # floats, after a parent that had none
