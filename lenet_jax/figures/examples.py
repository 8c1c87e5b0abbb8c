"""A dataset's images, and what a network made of them."""

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from lenet_jax.data.dataset import Dataset
from lenet_jax.evaluation import Scores
from lenet_jax.figures.canvas import RIGHT, WRONG, image_grid, literal, new_figure

_MOST_TICKS, _MOST_COUNTS = 70, 20


def samples(dataset: Dataset, count: int = 32) -> Figure:
    """Images with their labels."""
    chosen = _spread(dataset, count)
    captions = [literal(dataset.classes[label], 18) for label in dataset.labels[chosen]]
    return image_grid("Examples", list(dataset.images[chosen]), captions, ["black"] * len(chosen))


def predictions(dataset: Dataset, scores: Scores, count: int = 32) -> Figure:
    """Images with the prediction and the truth. `scores` must be of this dataset."""
    return _judged("Predictions", dataset, scores, _spread(dataset, count))


def least_certain(dataset: Dataset, scores: Scores, count: int = 24) -> Figure:
    """The images whose likeliest class was least likely."""
    return _judged("The least certain", dataset, scores, np.argsort(scores.confidence)[:count])


def confidently_wrong(dataset: Dataset, scores: Scores, count: int = 24) -> Figure:
    """The mistakes made with most confidence."""
    order = np.argsort(-scores.confidence)
    wrong = order[(scores.predicted != scores.label)[order]]
    return _judged("The most confident mistakes", dataset, scores, wrong[:count])


def confusion(dataset: Dataset, scores: Scores) -> Figure:
    """How often each class was taken for each other."""
    size = len(dataset.classes)
    counts, side = scores.confusion(size), min(5.5 + size / 8, 13)
    figure = new_figure(side + 1, side, f"Confusion matrix (accuracy {scores.accuracy:.2%})")
    axes = figure.subplots()
    shades = axes.imshow(counts, cmap="Blues", norm=PowerNorm(0.4), interpolation="nearest")
    figure.colorbar(shades, shrink=0.8, label="images")
    axes.set(xlabel="predicted", ylabel="true")
    if size <= _MOST_TICKS:
        names = [literal(name) for name in dataset.classes]
        upright = 90 * (max(map(len, names)) > 2)
        axes.set_xticks(range(size), names, rotation=upright, fontsize=8)
        axes.set_yticks(range(size), names, fontsize=8)
    if size <= _MOST_COUNTS:
        for row, column in np.argwhere(counts).tolist():
            colour = "white" if counts[row, column] > 0.3 * counts.max() else "black"
            text = str(counts[row, column])
            axes.text(column, row, text, color=colour, size=8, ha="center", va="center")
    return figure


def _spread(dataset: Dataset, count: int) -> np.ndarray:
    """Evenly spaced, because folders are sorted by class."""
    return np.linspace(0, len(dataset) - 1, min(count, len(dataset))).astype(int)


def _judged(title: str, dataset: Dataset, scores: Scores, chosen: np.ndarray) -> Figure:
    captions, colours = [], []
    for i in chosen:
        guess, truth = (
            literal(dataset.classes[c[i]], 13) for c in (scores.predicted, scores.label)
        )
        right = scores.predicted[i] == scores.label[i]
        captions.append(
            f"{'' if right else '✗ '}{guess} ({scores.confidence[i]:.0%})\ntrue: {truth}"
        )
        colours.append(RIGHT if right else WRONG)
    return image_grid(title, list(dataset.images[chosen]), captions, colours)
