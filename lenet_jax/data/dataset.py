"""Labelled images in memory, and what can be done with them whatever their source."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lenet_jax.errors import InputError
from lenet_jax.pictures.pixels import resize, to_uint8
from lenet_jax.pictures.prepare import Preparation

MAX_EXAMPLES = 5_000_000
MAX_BYTES = 8 << 30
MAX_CLASSES = 5_000
DIGITS = tuple("0123456789")

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and the total."""


def no_progress(task: str, done: int, total: int) -> None:
    """A `Progress` that shows nothing."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """`uint8` images of shape (count, height, width, 1), and labels that index `classes`."""

    images: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    paths: np.ndarray | None = None
    """Each image's file, if it had one."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """Where each class first appears, for messages."""
    preparation: Preparation | None = None
    """What made the images from pictures. Arrays are taken as they are, and have none."""

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, index: np.ndarray | slice) -> "Dataset":
        """The chosen examples."""
        paths = None if self.paths is None else self.paths[index]
        return replace(self, images=self.images[index], labels=self.labels[index], paths=paths)

    def located(self, where: Callable[[int], str]) -> "Dataset":
        """With `origins` filled in, given where each example came from."""
        numbers, firsts = (part.tolist() for part in np.unique(self.labels, return_index=True))
        origins = {self.classes[n]: where(first) for n, first in zip(numbers, firsts, strict=True)}
        return replace(self, origins=origins)

    def resized(self, size: tuple[int, int]) -> "Dataset":
        """The images at another size."""
        if self.images.shape[1:3] == size:
            return self
        pieces = np.array_split(self.images[..., 0], 1 + len(self) // 1024)
        return replace(self, images=np.concatenate([resize(p, size) for p in pieces])[..., None])

    def with_classes(self, classes: Sequence[str]) -> "Dataset":
        """The labels renumbered to index `classes`, matched by name."""
        numbers = {name: number for number, name in enumerate(classes)}
        table = np.array([numbers.get(name, -1) for name in self.classes], np.int32)
        labels = table[self.labels]
        if labels.min() < 0:
            name = self.classes[self.labels[labels.argmin()]]
            known = ", ".join(classes[:12]) + (", ..." if len(classes) > 12 else "")
            raise InputError(
                f"{self.origins.get(name, 'the data')}: unknown label {name!r}; "
                f"the training classes are {known}"
            )
        return replace(self, labels=labels, classes=tuple(classes))

    def split(self, share: float) -> tuple["Dataset", "Dataset"]:
        """The rest, and `share` of every class. The choice is the same whatever a run's seed."""
        shuffled = np.random.default_rng(0).permutation(len(self))
        order = shuffled[np.argsort(self.labels[shuffled], kind="stable")]
        held = np.zeros(len(self), bool)
        for members in np.split(order, np.cumsum(np.bincount(self.labels))[:-1]):
            held[members[: min(max(round(share * len(members)), 1), len(members) - 1)]] = True
        if not held.any():
            raise InputError("no class has two examples, so none can be held out for testing")
        return self.take(~held), self.take(held)

    def digest(self) -> str:
        """Changes when any pixel, label or class name does."""
        digest = hashlib.sha256("\0".join(self.classes).encode(errors="surrogateescape"))
        digest.update(np.ascontiguousarray(self.images).data)
        digest.update(self.labels.astype("<i4").data)
        return digest.hexdigest()


Parts = dict[str, Callable[[], Dataset]]
"""A source's "train" part, its "test" part or both, each read only when asked for."""


def check_size(examples: int, size: int, origin: object) -> None:
    """Refuse no examples at all, and more of them or of bytes than the limits."""
    if not examples:
        raise InputError(f"{origin} holds no examples")
    if examples > MAX_EXAMPLES or size > MAX_BYTES:
        raise InputError(
            f"{origin} is past the limit of {MAX_EXAMPLES:,} examples and {MAX_BYTES >> 30} GiB"
        )


def number_labels(labels: Iterable[object], origin: object) -> tuple[np.ndarray, tuple[str, ...]]:
    """Labels as numbers, and the class names that they index: by value if all are whole numbers."""
    labels = list(labels)
    names = {label: _class_name(label) for label in set(labels)}
    classes = sorted(set(names.values()))
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{origin} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}")
    if all(re.fullmatch(r"-?\d{1,18}", name) for name in classes):
        classes.sort(key=int)
    numbers = {name: number for number, name in enumerate(classes)}
    return np.array([numbers[names[label]] for label in labels], np.int32), tuple(classes)


def from_arrays(images: np.ndarray, labels: np.ndarray, origin: object) -> Dataset:
    """A dataset from grey, colour or flattened images, and plain or one-hot labels."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind in "biuf" and np.allclose(labels.sum(1), 1):
        labels = labels.argmax(1)
    if images.ndim < 2 or labels.shape != images.shape[:1]:
        raise InputError(f"{origin}: images of shape {images.shape} but labels of {labels.shape}")
    check_size(len(images), images.size, origin)
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise InputError(f"{origin}: a label is not a number")
    try:
        binary = images.dtype == np.uint8 and images.max(initial=0) == 1
        grey = _as_grey(to_uint8(images.view(bool) if binary else images))
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    numbers, classes = number_labels(labels.tolist(), origin)
    return Dataset(grey[..., None], numbers, classes).located(lambda _: str(origin))


def _as_grey(images: np.ndarray) -> np.ndarray:
    if images.ndim == 2 and (side := round(images.shape[1] ** 0.5)) ** 2 == images.shape[1]:
        images = images.reshape(-1, side, side)
    if images.ndim == 4 and images.shape[3] > 4:
        images = np.moveaxis(images, 1, 3)
    if images.ndim == 4 and images.shape[3] == 1:
        images = images[..., 0]
    if images.ndim == 4 and images.shape[3] <= 4:
        from lenet_jax.pictures.decode import decode

        images = np.stack([decode(image).grey for image in images])
    if images.ndim != 3 or min(images.shape[1:]) < 2:
        raise InputError(f"an array of shape {images.shape} is not a list of images")
    return images


def _class_name(label: object) -> str:
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    # macOS stores accents apart from their letters; spreadsheets and NumPy write 7 as 7.0.
    text = unicodedata.normalize("NFC", text.strip())
    if text.isdecimal():  # perhaps full-width digits, from an East Asian keyboard
        text = unicodedata.normalize("NFKC", text)
    if re.fullmatch(r"-?\d+[.,]0+|-?\d([.,]\d+)?[eE]\+0\d", text):
        text = f"{float(text.replace(',', '.')):.15g}"
    return text
