"""Choosing the examples to score a run on, so that a test score is never of what it trained on."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lenet_jax.data import format_1
from lenet_jax.data.dataset import Dataset
from lenet_jax.data.fingerprints import Seen
from lenet_jax.data.opening import is_named, open_source
from lenet_jax.data.parts import Options
from lenet_jax.data.preparing import prepared
from lenet_jax.data.sources import labelled_as, overlap_remark
from lenet_jax.data.splits import Splits, digest, without
from lenet_jax.errors import InputError, argument
from lenet_jax.output.terminal import Progress, no_progress
from lenet_jax.runs.checkpoints import load_checkpoint
from lenet_jax.runs.description import IMPORTED, Description

PARTS = ("test", "validation", "training")


class Selection(NamedTuple):
    """Examples to score, and what they are to the run."""

    dataset: Dataset
    part: str
    """One of `PARTS`, or "unchecked" if the run cannot tell whether it trained on them."""
    remarks: list[str]


def select(
    run: Description, seen: Seen | None, data: Any, part: str, options: Options
) -> Selection:
    """The examples of `data`, or of the run's own data if that is None, that are in `part`."""
    if part not in PARTS:
        raise InputError(f"{argument('part')} must be one of {', '.join(PARTS)}")
    recipe, remarks = run.recipe, []
    own_named_test = data is None and part == "test" and is_named(recipe.test_data or recipe.data)
    splits = None
    if run.begun_in_format == 1 and not (own_named_test and not recipe.test_data):
        splits, is_at_data = _splits_of_format_1(run, data, options.progress)
        seen = seen or (splits and _seen_in_format_1(run, splits))
        splits = splits if data is None or is_at_data else None
    if splits and part in splits.sets:
        dataset, is_whole, is_divided = splits.sets[part], own_named_test, True
    else:
        dataset, is_whole, is_divided = _read(run, data, part, options)
    if seen is not None:
        if data is None and part == "test":  # as in training, which set these apart first
            dataset = dataset if is_whole else without(dataset, seen.unused)[0] or dataset
        chosen = _in_part(dataset, seen, part, is_whole and part == "test", is_divided, remarks)
    elif own_named_test:
        chosen = dataset
    elif part == "test" and not (data is None and run.test_is_held_out):
        chosen, part = dataset, "unchecked"
        lack = "unknown" if IMPORTED in run.supplied else "gone or changed"
        remarks.append(f"This run's training set is {lack}, so some of these may be in it.")
    else:
        raise InputError(
            "the data has changed since this run was trained, and its format does not record "
            f"which examples it trained on: give the original, or new ones, with {argument('data')}"
        )
    if data is None and run.digests and part in ("test", "unchecked"):
        now = format_1.digest(dataset) if run.begun_in_format == 1 else digest(chosen)
        if now != run.digests.get("test"):
            remarks.append("The test set has changed since this run was trained.")
    return Selection(chosen, part, remarks)


def recalled(run: Description, seen: Seen | None, progress: Progress = no_progress) -> Seen | None:
    """What a run has seen. One in format 1 can tell only while its data is unchanged."""
    if (
        seen is None
        and run.begun_in_format == 1
        and (splits := _splits_of_format_1(run, None, progress)[0])
    ):
        return _seen_in_format_1(run, splits)
    return seen


def _read(run: Description, data: Any, part: str, options: Options) -> tuple[Dataset, bool, bool]:
    """The examples, whether they are a named dataset's, and whether they are meant as `part`."""
    recipe, is_own = run.recipe, data is None
    if is_own:
        data = getattr(recipe, f"{part}_data", "") or recipe.data
        options = options._replace(label_column=options.label_column or recipe.label_column)
        is_own_undivided = part == "test" and run.test_is_held_out
    else:
        is_own_undivided = False
    source = open_source(data, options)
    preferred = {"test": ("test", "validation")}.get(part, (part,))
    if (
        is_own
        and part == "validation"
        and not (recipe.validation_data or recipe.test_data or "test" in source.parts)
    ):
        preferred = ()  # a validation part served as the test set, so this one was held out
    examples = source.part_for(*preferred if not is_own_undivided else ()).read()
    dataset = labelled_as(prepared(examples, run.preparation, options.progress), run.classes)
    return dataset, source.is_named and len(source.parts) > 1, not is_own_undivided


def _in_part(
    dataset: Dataset, seen: Seen, part: str, is_whole: bool, is_divided: bool, remarks: list[str]
) -> Dataset:
    if part != "test":
        is_in_part = np.isin(dataset.fingerprints, getattr(seen, part))
        if not is_in_part.any():
            raise InputError(f"none of these examples is in the run's {part} set")
        return dataset.take(is_in_part)
    rest, trained_on = without(dataset, seen.training)
    if trained_on and is_divided and (rest or is_whole):
        remarks.append(overlap_remark("test", trained_on, len(dataset), is_whole))
    if is_whole:
        return dataset
    if rest is None:
        raise InputError(
            f"the run trained on all {len(dataset):,} of these examples, so they give no test "
            f"score; {argument('part', 'training')} scores them as the training set"
        )
    rest, validated_on = without(rest, seen.validation)
    if rest is None:
        raise InputError(
            "what the run did not train on of these examples is its validation set; "
            f"{argument('part', 'validation')} scores that"
        )
    if validated_on and is_divided:
        remarks.append(f"{validated_on:,} examples are in the validation set, and are not scored.")
    return rest


def _splits_of_format_1(
    run: Description, data: Any, progress: Progress
) -> tuple[Splits | None, bool]:
    """The run's sets, from where it recorded them or else from `data`; and whether from `data`."""
    recipe = run.recipe
    places = [recipe.data]
    if isinstance(data, (str, Path)):
        places.insert(0, str(data))
    for place in places:
        is_data = place is not recipe.data
        with contextlib.suppress(InputError):
            splits = format_1.load_splits(replace(recipe, data=place), run.preparation, progress)
            if format_1.digest(splits.train) == run.digests["train"]:
                return splits, is_data and not recipe.test_data
    return None, False


def _seen_in_format_1(run: Description, splits: Splits) -> Seen | None:
    if not run.init_from:
        return splits.seen
    with contextlib.suppress(InputError):
        parent, arrays = load_checkpoint(Path(run.init_from))
        if parent.created < run.created and (before := recalled(parent, seen_in(arrays))):
            return replace(splits, inherited=before.training).seen
    return splits.seen


def seen_in(arrays: dict[str, Any]) -> Seen | None:
    """The examples that a checkpoint lists, if it does."""
    return Seen(**arrays["seen"]) if "seen" in arrays else None
