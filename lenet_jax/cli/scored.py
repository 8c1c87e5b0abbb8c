"""A run and its results on a test set, which is where several commands start."""

import argparse
from pathlib import Path
from typing import NamedTuple

from lenet_jax import devices
from lenet_jax.data.dataset import Dataset
from lenet_jax.errors import InputError
from lenet_jax.evaluation import Scores, evaluate
from lenet_jax.output import terminal
from lenet_jax.runs.trained import Trained, load_run


class Scored(NamedTuple):
    """A run, some examples, and its results on them."""

    trained: Trained
    dataset: Dataset
    scores: Scores
    part: str
    """What the examples are to the run, such as "test"."""

    def introduce(self) -> None:
        """Say which checkpoint was scored on what."""
        best = ", the best on the validation set" * self.trained.is_best
        terminal.say(f"Checkpoint: {self.trained.path} (epoch {self.trained.epoch}{best})")
        if self.part != "test":
            terminal.say(f"These are {self.part} examples, so this is no test score.")


def score_run(path: Path, args: argparse.Namespace) -> Scored:
    """Load a run, and evaluate it on what `flags.add_data_flags` ask for."""
    devices.start()
    trained = load_run(path, args.model, epoch=args.epoch)
    with terminal.progress_bar() as progress:
        dataset, part, remarks = trained.examples(args.data, args.part, args.label_column, progress)
    for remark in remarks:
        terminal.remark(f"warning: {remark}")
    return Scored(trained, dataset, evaluate(trained, dataset), part)


def check_index(index: int, dataset: Dataset) -> None:
    """Refuse an `--index` that names no image."""
    if not 0 <= index < len(dataset):
        raise InputError(f"--index must be from 0 to {len(dataset) - 1}")


def show_example(trained: Trained, dataset: Dataset, index: int) -> None:
    """Draw one image, with its likeliest classes."""
    source = "" if dataset.paths is None else f" ({dataset.paths[index]})"
    terminal.say(
        f"Image {index}{source}, whose true class is {trained.classes[dataset.labels[index]]}"
    )
    terminal.draw(dataset.images[index])
    chances = zip(trained.classify(dataset.images[index]).tolist(), trained.classes, strict=True)
    rows = [
        (name, "#" * round(30 * p), f"{p:.1%}") for p, name in sorted(chances, reverse=True)[:10]
    ]
    terminal.table(("class", "", "probability"), rows, left=2)
