"""Training the shipped networks on synthetic handwriting, through the ordinary loop."""

import shutil
from pathlib import Path

import jax
import joblib
import numpy as np

from lenet_jax.cores import usable_cores
from lenet_jax.data.dataset import DIGITS, Dataset, Progress
from lenet_jax.data.sources import Splits, load_splits
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.reading.networks import DIGIT_RECIPE, LINE_RECIPE
from lenet_jax.recipes import Recipe
from lenet_jax.runs.checkpoints import save_checkpoint
from lenet_jax.runs.trained import Trained
from lenet_jax.synthesis.examples import digit_examples, line_examples

LESSONS = {
    "digit": (DIGIT_RECIPE, digit_examples, (*DIGITS, "none", "several"), 1_000_000),
    "line": (LINE_RECIPE, line_examples, (*DIGITS, "none"), 400_000),
}
"""For each network: its recipe, what makes its examples, its classes and how many examples."""


def synthesize(name: str, share: float, progress: Progress) -> Splits:
    """`share` of a network's examples. They come from MNIST's training set alone, and the writing
    in its test part from a twentieth of that set which the training part never sees."""
    recipe, make, classes, count = LESSONS[name]
    count = max(int(count * share), 100)
    mnist = load_splits(Recipe(validation=0.05))
    assert mnist.validation
    sets = []
    for source, total, first_seed in (
        (mnist.train, count, 0),
        (mnist.validation, count // 50, 10**6),
    ):
        by_digit = [source.images[source.labels == digit, ..., 0] for digit in range(10)]
        sizes = np.diff([*range(0, total, 2000), total]).tolist()
        jobs = (joblib.delayed(make)(n, by_digit, first_seed + i) for i, n in enumerate(sizes))
        pieces = []
        for piece in joblib.Parallel(usable_cores(), return_as="generator")(jobs):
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
    fresh = folder.with_name(f".{folder.name}")
    shutil.rmtree(fresh, ignore_errors=True)
    save_checkpoint(fresh, trained.description, arrays)
    shutil.rmtree(folder, ignore_errors=True)
    fresh.rename(folder)
