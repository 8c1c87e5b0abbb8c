"""A run and its results on a test set, which is where several commands start."""

from pathlib import Path

from lenet_jax import devices
from lenet_jax.cli import terminal
from lenet_jax.data.dataset import Dataset
from lenet_jax.errors import InputError
from lenet_jax.evaluation import Scores, evaluate, load_test_set
from lenet_jax.runs.trained import Trained, load_run


def score_run(path: Path, data: str) -> tuple[Trained, Dataset, Scores]:
    """Load a run and evaluate it on `data`, or on its own test set."""
    devices.start()
    trained = load_run(path)
    with terminal.progress_bar() as progress:
        dataset = load_test_set(trained, data, progress)
    if not data and dataset.digest() != trained.description.digests.get("test"):
        terminal.remark("warning: the test set has changed since this run was trained")
    return trained, dataset, evaluate(trained, dataset)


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
    chances = zip(
        trained.probabilities(dataset.images[index]).tolist(), trained.classes, strict=True
    )
    rows = [
        (name, "#" * round(30 * p), f"{p:.1%}") for p, name in sorted(chances, reverse=True)[:10]
    ]
    terminal.table(("class", "", "probability"), rows, left=2)
