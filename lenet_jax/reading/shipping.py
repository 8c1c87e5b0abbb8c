"""Training the shipped networks on synthetic handwriting, through the ordinary loop."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from lenet_jax.data.dataset import Dataset
from lenet_jax.data.format_1 import split_by_position
from lenet_jax.data.labels import DIGITS
from lenet_jax.data.sources import load_splits
from lenet_jax.data.splits import Splits
from lenet_jax.errors import InputError
from lenet_jax.output.terminal import Progress, no_progress
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.reading.networks import NETWORKS, RECIPES
from lenet_jax.reading.objectives import line_loss, muon, page_loss
from lenet_jax.recipes import Recipe
from lenet_jax.synthesis.alphabet import ALPHABET
from lenet_jax.synthesis.digits.examples import digit_examples
from lenet_jax.synthesis.hands import gather_hands
from lenet_jax.synthesis.lines import line_examples
from lenet_jax.synthesis.pages import MAPS, page_examples

type Maker = Callable[[int, Any], tuple[np.ndarray, np.ndarray]]
"""From a count and a seed, images and their labels."""

_EXAMPLES = {"digit": 1_000_000, "line": 19_200, "page": 8_000}
"""In each epoch. The line and page networks get fresh ones every time."""
_PIECE = 2000


def training_arguments(name: str, share: float, sources: Path | None, progress: Progress) -> Any:
    """What `train` needs for one of the networks, with `share` of its usual examples."""
    recipe = RECIPES[name]
    count = max(int(_EXAMPLES[name] * share), recipe.batch_size)
    mnist = load_splits(Recipe()).train
    if name == "digit":
        return {"recipe": recipe, "data": _digit_splits(mnist, count, progress)}
    if sources and not any(sources.glob("*/*")):
        raise InputError(f"{sources} holds none of the sources that docs/reading.md lists")
    progress("Tracing glyphs", 0, 1)
    used = mnist.take(slice(max(int(share * len(mnist)), 200)))
    hands = gather_hands([dict(zip(DIGITS, _by_digit(used), strict=True))], sources)
    examples, classes = (
        (line_examples, tuple(ALPHABET)) if name == "line" else (page_examples, MAPS)
    )

    def of_epoch(epoch: int, count: int = count) -> Dataset:
        return _made(functools.partial(examples, hands), count, epoch, classes)

    return {
        "recipe": recipe,
        "data": Splits(of_epoch(1), of_epoch(0, min(count, 512)), fresh=of_epoch),
        "model": NETWORKS[name],
        "optimizer": muon(recipe, recipe.total_steps(count)),
        "loss": line_loss if name == "line" else page_loss,
    }


def _digit_splits(mnist: Dataset, count: int, progress: Progress) -> Splits:
    """The test part is written with a twentieth of MNIST that the training part never sees."""
    classes = (*DIGITS, "none", "several")
    train, test = (
        _made(functools.partial(digit_examples, _by_digit(part)), total, seed, classes, progress)
        for seed, (part, total) in enumerate(
            zip(split_by_position(mnist, 0.05), (count, count // 50), strict=True)
        )
    )
    return Splits(train, test, preparation=Preparation("digit"))


def _by_digit(mnist: Dataset) -> list[np.ndarray]:
    return [mnist.images[mnist.labels == digit, ..., 0] for digit in range(10)]


def _made(
    make: Maker, count: int, seed: int, classes: tuple[str, ...], progress: Progress = no_progress
) -> Dataset:
    """`count` examples, made on all cores. They do not depend on how many cores there are."""
    sizes = np.diff([*range(0, count, _PIECE), count]).tolist()
    jobs = (joblib.delayed(make)(size, (seed, number)) for number, size in enumerate(sizes))
    pieces = []
    for piece in joblib.Parallel(-1 if sizes[1:] else 1, return_as="generator")(jobs):
        pieces.append(piece)
        progress(f"Synthesising {count:,} examples", len(pieces), len(sizes))
    images, labels = map(np.concatenate, zip(*pieces, strict=True))
    return Dataset(images, labels, classes)
