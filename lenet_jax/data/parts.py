"""What every reader gives: a source's parts, and their examples as the source holds them."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lenet_jax.data.labels import Labels, of_array
from lenet_jax.errors import InputError
from lenet_jax.output.terminal import Progress, no_progress
from lenet_jax.pictures import decode

MAX_EXAMPLES = 5_000_000
MAX_BYTES = 8 << 30

_PART_NAMES = {
    "training": re.compile(r"train(ing)?(set|data|images?)?"),
    "validation": re.compile(r"(val|valid|validation|dev)(set|data|images?)?"),
    "test": re.compile(r"t10k|test(ing)?(set|data|images?)?"),
}


class Pictures(NamedTuple):
    """Pictures that have yet to be decoded."""

    total: int
    sources: Callable[[], Iterable[decode.Source]]
    paths: Sequence[str] | None = None


class Examples(NamedTuple):
    """Images, as an array of any values or as pictures, and their labels if they have any."""

    images: np.ndarray | Pictures
    labels: Labels | None
    where: Callable[[int], str]
    """Where an example is listed, for messages."""


class Part(NamedTuple):
    """A source's training, validation or test examples, read only when asked for."""

    origin: str
    """Which folder, arrays or rows they are."""
    read: Callable[[], Examples]


@dataclass(frozen=True)
class Source:
    """The parts by name. A source that is not divided has only a "training" part."""

    parts: dict[str, Part]
    remarks: list[str] = field(default_factory=list)
    """What was left out."""
    is_named: bool = False
    """A published dataset keeps its order and is scored whole, so figures compare with papers."""

    def part_for(self, *preferred: str) -> Part:
        """The first of these parts that there is."""
        return next(self.parts[name] for name in (*preferred, *_PART_NAMES) if name in self.parts)


class Options(NamedTuple):
    """How to read a source."""

    progress: Progress = no_progress
    label_column: str = ""
    labelled: bool = True
    """False when only the images are wanted, and there need be no labels."""
    format_1: bool = False
    """Make the guesses that runs of that format made, so as to find their examples again."""


def part_named_by(name: str) -> str | None:
    """The part that a name such as `mnist_train`, `TestSet` or `x_val` speaks of, if just one."""
    words = re.findall(r"t10k|[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    found = [part for part, pattern in _PART_NAMES.items() if any(map(pattern.fullmatch, words))]
    return found[0] if len(found) == 1 else None


def check_size(examples: int, size: int, origin: object) -> None:
    """Refuse no examples at all, and more of them or of bytes than the limits."""
    if not examples:
        raise InputError(f"{origin} holds no examples")
    if examples > MAX_EXAMPLES or size > MAX_BYTES:
        raise InputError(
            f"{origin} is past the limit of {MAX_EXAMPLES:,} examples and {MAX_BYTES >> 30} GiB"
        )


def from_arrays(images: np.ndarray, labels: np.ndarray | None, origin: object) -> Examples:
    """Examples from grey, colour or flattened images, and plain or one-hot labels."""
    if labels is not None and labels.shape[:1] != images.shape[:1]:
        raise InputError(f"{origin}: images of shape {images.shape} but labels of {labels.shape}")
    check_size(len(images) if images.ndim else 0, images.size, origin)
    numbered = None if labels is None else of_array(labels, origin)
    return Examples(as_images(images, origin), numbered, lambda _: str(origin))


def as_images(values: np.ndarray, origin: object) -> np.ndarray:
    """(count, height, width, channels) from that, from channels first, or from rows of squares."""
    images: Any = values
    if images.ndim == 2 and (side := round(images.shape[1] ** 0.5)) ** 2 == images.shape[1]:
        images = images.reshape(-1, side, side)
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim == 4 and images.shape[3] > 4:
        images = np.moveaxis(images, 1, 3)
    if images.ndim != 4 or min(images.shape[1:3]) < 2 or not 1 <= images.shape[3] <= 4:
        raise InputError(
            f"{origin}: an array of shape {values.shape} is not a list of images; "
            "give it the shape (count, height, width) or (count, height, width, channels)"
        )
    return images
