"""Labelled images in memory, ready for a network, whatever their source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lenet_jax.data.fingerprints import fingerprints_of
from lenet_jax.errors import InputError
from lenet_jax.pictures.pixels import fitted

_UNEVEN = 2
"""Classes are uneven when the largest is more than so many times the smallest."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """`uint8` images of shape (count, height, width, channels), and labels that index `classes`."""

    images: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    paths: np.ndarray | None = None
    """Each image's file, if it had one."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """Where each class first appears, for messages."""
    known_fingerprints: np.ndarray | None = None
    """Those of the pictures that the images were made from."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def fingerprints(self) -> np.ndarray:
        """A number for each example, which its copies share."""
        known = self.known_fingerprints
        return fingerprints_of(self.images) if known is None else known

    @property
    def counts(self) -> np.ndarray:
        """How many examples each class has."""
        return np.bincount(self.labels, minlength=len(self.classes))

    @property
    def has_class_labels(self) -> bool:
        """Whether each label is one class, and not a sequence or a map."""
        return self.labels.ndim == 1 and self.labels.dtype.kind in "iu"

    @property
    def is_uneven(self) -> bool:
        """Whether plain accuracy could hide a class that is never found."""
        if not self.has_class_labels:
            return False
        counts = self.counts
        return bool(counts.max() > _UNEVEN * counts[counts > 0].min())

    def take(self, index: np.ndarray | slice) -> "Dataset":
        """The chosen examples."""
        names = ("images", "labels", "paths", "known_fingerprints")
        arrays = {name: getattr(self, name) for name in names}
        return replace(self, **{name: a[index] for name, a in arrays.items() if a is not None})

    def fitted(self, shape: tuple[int, int, int]) -> "Dataset":
        """The images at another height, width and number of channels."""
        if self.images.shape[1:] == shape:
            return self
        return replace(self, images=fitted(self.images, shape), known_fingerprints=None)

    def with_classes(self, classes: Sequence[str]) -> "Dataset":
        """The labels renumbered to index `classes`, matched by name.

        A name that `classes` lacks may still be the only one with its number, as 7 is for 00007.
        """
        if self.classes == tuple(classes):
            return self
        numbers = {name: number for number, name in enumerate(classes)}
        unpadded = {_unpadded(name): number for name, number in numbers.items()}
        if len(unpadded) == len(numbers):
            numbers = {name: unpadded.get(_unpadded(name), -1) for name in self.classes}
        labels = np.array([numbers.get(name, -1) for name in self.classes], np.int32)[self.labels]
        if labels.min() < 0:
            name = self.classes[self.labels[labels.argmin()]]
            known = ", ".join(classes[:12]) + (", ..." if len(classes) > 12 else "")
            raise InputError(
                f"{self.origins.get(name, 'the data')}: unknown label {name!r}; "
                f"the training classes are {known}"
            )
        return replace(self, labels=labels, classes=tuple(classes))


def _unpadded(name: str) -> str:
    return (name.lstrip("0") or "0") if name.isdecimal() else name
