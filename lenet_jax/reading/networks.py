"""The three networks that ship with the package, and how they are trained."""

import functools
import os
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from lenet_jax.architecture import Architecture, Conv, Dense
from lenet_jax.errors import InputError, argument
from lenet_jax.evaluation import Classifier
from lenet_jax.modules.network import Network, Variables, network_of
from lenet_jax.output.files import write_atomically
from lenet_jax.pictures.contrast import NEUTRAL, SPREAD
from lenet_jax.pictures.strips import STRIP_HEIGHT
from lenet_jax.reading.models import LineNet, PageNet
from lenet_jax.recipes import Recipe
from lenet_jax.runs.description import read_description
from lenet_jax.runs.folder import find_checkpoint
from lenet_jax.runs.trained import load_run
from lenet_jax.synthesis.lines import WINDOW
from lenet_jax.synthesis.pages import TILE

WEIGHTS = Path(__file__).parent / "weights"

_COMMON = Recipe(
    data="synthetic", learning_rate=3e-3, weight_decay=0.05, schedule="cosine", warmup_steps=300
)
_FRESH = replace(_COMMON, learning_rate=4e-3, log_every=4, save_every=2)
_DIGIT_NET = Architecture(
    (
        Conv(32, 5, pad=2, batch_norm=True),
        Conv(48, 3, pad=1, batch_norm=True, pooling=None),
        Conv(64, 3, pad=1, batch_norm=True),
        Conv(128, 3, pad=1, batch_norm=True),
    ),
    (Dense(160, dropout=0.2),),
)

RECIPES = {
    "digit": replace(
        _COMMON,
        name="digit",
        network=_DIGIT_NET,
        epochs=6,
        batch_size=256,
        label_smoothing=0.02,
        distortions="handwriting",
    ),
    "line": replace(_FRESH, name="line", epochs=60, batch_size=64, learning_rate=3e-3),
    "page": replace(
        _FRESH, name="page", epochs=24, batch_size=16, mean=NEUTRAL / 255, std=SPREAD / 255
    ),
}
NETWORKS = {
    "digit": network_of(_DIGIT_NET, 12),
    "line": Network(LineNet(), (STRIP_HEIGHT, WINDOW, 1)),
    "page": Network(PageNet(), (TILE, TILE, 1)),
}

type Reader = Classifier | str | os.PathLike[str] | None
"""A line network, or the folder of one that `teach` made, or None for the shipped one."""

_loading = threading.Lock()


def shipped(name: str) -> Classifier:
    """The "digit", "line" or "page" network, loaded once however many threads ask."""
    with _loading:
        return _shipped(name)


def load_reader(reader: Reader = None) -> Classifier:
    """The line network that `reader` stands for."""
    if reader is None or isinstance(reader, Classifier):
        return reader or shipped("line")
    folder = find_checkpoint(Path(reader))
    if read_description(folder).supplied.get("model") != LineNet.__name__:
        raise InputError(f"{argument('reader')} takes what `teach` made, which {folder} is not")
    return _classifier("line", load_run(folder, NETWORKS["line"]).variables)


def save_weights(variables: Variables, path: Path) -> None:
    """Write a network's weights as the package ships them, with its kernels at half precision."""
    leaves: Any = flatten_dict(jax.device_get(variables), sep=".")
    halved = {name: x.astype(np.float16) if x.ndim > 1 else x for name, x in leaves.items()}
    write_atomically(path, safetensors.numpy.save(halved))


def shipped_weights(name: str) -> Variables:
    """What `save_weights` wrote, as NumPy arrays."""
    stored = safetensors.numpy.load_file(WEIGHTS / f"{name}.safetensors")
    leaves = {path: leaf.astype(np.float32) for path, leaf in stored.items()}
    return unflatten_dict(leaves, sep=".")


@functools.cache
def _shipped(name: str) -> Classifier:
    return _classifier(name, jax.device_put(shipped_weights(name)))


def _classifier(name: str, variables: Variables) -> Classifier:
    return Classifier(variables, NETWORKS[name], RECIPES[name])
