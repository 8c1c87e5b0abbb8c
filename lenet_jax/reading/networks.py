"""The two networks that ship with the package, and how they are trained."""

import functools
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np

from lenet_jax.architecture import Architecture, Conv, Dense
from lenet_jax.pictures.framing import WINDOW
from lenet_jax.recipes import Recipe
from lenet_jax.runs.trained import Trained, load_run

WEIGHTS = Path(__file__).parent / "weights"


_COMMON = Recipe(
    data="synthetic", learning_rate=3e-3, weight_decay=0.05, schedule="cosine", warmup_steps=300
)

DIGIT_RECIPE = replace(
    _COMMON,
    name="digit",
    network=Architecture(
        (
            Conv(32, 5, pad=2, batch_norm=True),
            Conv(48, 3, pad=1, batch_norm=True, pooling=None),
            Conv(64, 3, pad=1, batch_norm=True),
            Conv(128, 3, pad=1, batch_norm=True),
        ),
        (Dense(160, dropout=0.2),),
    ),
    epochs=6,
    batch_size=256,
    label_smoothing=0.02,
    distortions="handwriting",
)
LINE_RECIPE = replace(
    _COMMON,
    name="line",
    network=Architecture(
        (
            Conv(24, 5, pad=2, batch_norm=True),
            Conv(48, 3, pad=1, batch_norm=True),
            Conv(48, 3, pad=1, batch_norm=True, pooling=None),
        ),
        (Dense(176, span=5, dropout=0.1), Dense(128, span=5)),
        WINDOW,
    ),
    epochs=8,
    batch_size=128,
)

_loading = threading.Lock()


def shipped(name: str) -> Trained:
    """The "digit" or the "line" network, loaded once however many threads ask."""
    with _loading:
        return _load(name)


def classify(run: Trained, crop: np.ndarray) -> np.ndarray:
    """Probabilities for one framed digit."""
    return run.classify(run.description.preparation.fitted(crop))


def warm_up() -> None:
    """Load and compile the digit network before it is needed."""
    classify(shipped("digit"), np.zeros(DIGIT_RECIPE.network.size, np.uint8))


@functools.cache
def _load(name: str) -> Trained:
    return load_run(WEIGHTS / name)
