"""Training the shipped networks on synthetic handwriting, through the ordinary loop."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import joblib
import numpy as np

from lenet_jax.data.dataset import Dataset
from lenet_jax.data.format_1 import split_by_position
from lenet_jax.data.labels import DIGITS
from lenet_jax.data.sources import load_splits
from lenet_jax.data.splits import Splits
from lenet_jax.output.terminal import Progress
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.reading.networks import DIGIT_RECIPE, LINE_RECIPE
from lenet_jax.recipes import Recipe
from lenet_jax.runs.checkpoints import save_checkpoint
from lenet_jax.runs.trained import Trained
from lenet_jax.synthesis.examples import digit_examples, line_examples


class Training(NamedTuple):
    """How one of the shipped networks is trained."""

    recipe: Recipe
    make_examples: Callable[..., tuple[np.ndarray, np.ndarray]]
    classes: tuple[str, ...]
    examples: int


NETWORKS = {
    "digit": Training(DIGIT_RECIPE, digit_examples, (*DIGITS, "none", "several"), 1_000_000),
    "line": Training(LINE_RECIPE, line_examples, (*DIGITS, "none"), 400_000),
}


def synthesize(name: str, share: float, progress: Progress) -> Splits:
    """`share` of a network's examples. They come from MNIST's training set alone, and the writing
    in its test part from a twentieth of that set which the training part never sees."""
    recipe, make, classes, count = NETWORKS[name]
    count = max(int(count * share), 100)
    for_training, for_testing = split_by_position(load_splits(Recipe()).train, 0.05)
    sets = []
    for source, total, first_seed in (
        (for_training, count, 0),
        (for_testing, count // 50, 10**6),
    ):
        by_digit = [source.images[source.labels == digit, ..., 0] for digit in range(10)]
        sizes = np.diff([*range(0, total, 2000), total]).tolist()
        jobs = (joblib.delayed(make)(n, by_digit, first_seed + i) for i, n in enumerate(sizes))
        pieces = []
        for piece in joblib.Parallel(-1, return_as="generator")(jobs):
            pieces.append(piece)
            progress(f"Synthesising {total:,} examples", len(pieces), len(sizes))
        images, labels = map(np.concatenate, zip(*pieces, strict=True))
        sets.append(Dataset(images[..., None], labels, classes))
    return Splits(sets[0], sets[1], preparation=Preparation("digit", recipe.network.size))


def ship(trained: Trained, folder: Path) -> None:
    """Replace `folder` with a checkpoint of the weights alone, at half precision."""
    params = jax.tree.map(lambda leaf: np.asarray(leaf, np.float16), trained.variables["params"])
    arrays = jax.device_get(trained.variables) | {
        "params": params,
        "epoch": np.array(trained.epoch),
    }
    folder.parent.mkdir(parents=True, exist_ok=True)
    save_checkpoint(folder, trained.description, arrays)
