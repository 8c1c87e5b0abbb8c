"""A run's training, validation and test sets, and keeping them apart."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from lenet_jax.data.dataset import Dataset
from lenet_jax.data.fingerprints import NONE, Fingerprints, Seen
from lenet_jax.errors import InputError, argument
from lenet_jax.pictures.prepare import Preparation

TEST_SHARE = 0.1


@dataclass(frozen=True)
class Splits:
    """A run's data. All its sets have the same classes and the network's shape."""

    train: Dataset
    test: Dataset | None
    """None if every example that could have been in it is trained on."""
    validation: Dataset | None = None
    preparation: Preparation = field(default_factory=Preparation)
    test_is_held_out: bool = False
    label_type: str = "str"
    inherited: Fingerprints = field(default_factory=lambda: NONE)
    """What the run that this one starts from trained on."""
    unused: Fingerprints = field(default_factory=lambda: NONE)
    keeps_order: bool = True
    """Otherwise examples are shuffled from an order that their pixels alone decide."""
    origins: dict[str, str] = field(default_factory=dict)
    """Which folder, arrays or rows became which set."""
    remarks: list[str] = field(default_factory=list)
    fresh: Callable[[int], Dataset] | None = None
    """Makes the training set of each epoch after the first, as large as `train`. For a run to
    resume exactly, it must depend on the epoch alone."""

    @property
    def sets(self) -> dict[str, Dataset]:
        """Those that there are, by name."""
        sets = {"training": self.train, "test": self.test, "validation": self.validation}
        return {name: dataset for name, dataset in sets.items() if dataset}

    @functools.cached_property
    def order(self) -> np.ndarray:
        """The training examples' indices, as they are before each epoch's shuffle."""
        return np.arange(len(self.train)) if self.keeps_order else by_content(self.train)

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        """For each set, a digest that changes when any pixel, label or class name does."""
        others = {name: digest(data) for name, data in self.sets.items() if name != "training"}
        return {"train": digest(self.train, self.order), **others}

    @functools.cached_property
    def seen(self) -> Seen:
        """What a run on these sets must remember."""
        validation = np.unique(self.validation.fingerprints) if self.validation else NONE
        training = np.union1d(self.train.fingerprints, self.inherited)
        return Seen(training, validation, self.inherited, self.unused)

    def with_fewer(self, count: int, seed: int) -> "Splits":
        """With `count` training examples (0 is all), of each class its share. For one seed, a
        smaller set lies within a larger."""
        train = self.train
        if not count:
            return self
        if not len(train.classes) <= count <= len(train) or not train.has_class_labels:
            raise InputError(
                f"{argument('train_examples')} must be from {len(train.classes)}, one of each "
                f"class, to the {len(train):,} that there are"
            )
        order = np.random.default_rng(seed).permutation(by_content(train))
        order = order[np.argsort(train.labels[order], kind="stable")]
        ranks = np.concatenate([np.arange(own) for own in train.counts])
        turns = np.where(ranks, (ranks + 0.5) / train.counts[train.labels[order]], 0)
        chosen = np.sort(order[np.argsort(turns, kind="stable")[:count]])
        origin = f"{count:,} of the {len(train):,} of {self.origins.get('training', 'the data')}"
        unused = np.setdiff1d(train.fingerprints, train.fingerprints[chosen])
        origins = self.origins | {"training": origin}
        return replace(self, train=train.take(chosen), unused=unused, origins=origins)


def by_content(dataset: Dataset) -> np.ndarray:
    """An order that does not depend on how the examples were named or stored."""
    first_labels = dataset.labels.reshape(len(dataset), -1)[:, 0]
    return np.lexsort((first_labels, dataset.fingerprints))


def digest(dataset: Dataset, order: np.ndarray | None = None) -> str:
    """A SHA-256 of the examples in a given `order`, or else regardless of theirs."""
    order = by_content(dataset) if order is None else order
    result = hashlib.sha256("\0".join(dataset.classes).encode(errors="surrogateescape"))
    result.update(dataset.fingerprints[order].astype("<u8").tobytes())
    result.update(dataset.labels[order].astype("<f8").tobytes())
    return result.hexdigest()


def hold_out(dataset: Dataset, share: float, unfit: Fingerprints) -> tuple[Dataset, Dataset | None]:
    """The rest, and `share` of every class, chosen by content from examples that are not `unfit`.

    Copies stay together, and every class keeps something to train on.
    """
    fingerprints = dataset.fingerprints
    is_unfit, order = np.isin(fingerprints, unfit), np.argsort(dataset.labels, kind="stable")
    chosen = []
    for members in np.split(order, np.cumsum(dataset.counts)[:-1]):
        distinct = len(np.unique(fingerprints[members]))
        candidates = np.unique(fingerprints[members[~is_unfit[members]]])
        chosen.append(candidates[: min(max(round(share * distinct), 1), distinct - 1)])
    held = np.isin(fingerprints, np.concatenate(chosen))
    if held.all() or not held.any():
        return dataset, None
    return dataset.take(~held), dataset.take(held)


def without(dataset: Dataset, fingerprints: Fingerprints) -> tuple[Dataset | None, int]:
    """What is left once those examples are taken out, and how many were."""
    found = np.isin(dataset.fingerprints, fingerprints)
    rest = None if found.all() else dataset.take(~found) if found.any() else dataset
    return rest, int(found.sum())
