"""A run's weights as something to apply."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from lenet_jax.model import Net
from lenet_jax.recipes import Recipe
from lenet_jax.runs.checkpoints import load_checkpoint
from lenet_jax.runs.description import Description, with_latest_places
from lenet_jax.runs.folder import find_checkpoint
from lenet_jax.scoring import probabilities, scale_input


@dataclass(frozen=True, eq=False)
class Trained:
    """A trained network. Call it on `uint8` images, or floats in [0, 1], to get logits."""

    description: Description
    variables: dict[str, Any]
    epoch: int
    path: Path

    @property
    def recipe(self) -> Recipe:
        """The settings that it was trained with."""
        return self.description.recipe

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each output."""
        return self.description.classes

    @property
    def model(self) -> Net:
        """The Flax module that `variables` belong to. It expects scaled input."""
        return Net(self.recipe.network, len(self.classes))

    def __call__(self, images: ArrayLike) -> Float[Array, "*batch classes"]:
        return _logits(self.model, self.recipe, self.variables, images)

    def probabilities(self, images: ArrayLike) -> Float[Array, "*batch classes"]:
        """How likely each class is."""
        return _probabilities(self.model, self.recipe, self.variables, images)


def load_run(path: str | os.PathLike[str] = "ckpt") -> Trained:
    """Load an epoch's folder, a run's last checkpoint, or the newest run in a folder of runs."""
    folder = find_checkpoint(Path(path))
    description, arrays = load_checkpoint(folder)
    description = with_latest_places(description, folder.resolve().parent)
    variables = {name: arrays[name] for name in ("params", "batch_stats") if arrays.get(name)}
    variables = jax.device_put(jax.tree.map(lambda leaf: leaf.astype(np.float32), variables))
    return Trained(description, variables, int(arrays["epoch"]), folder)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _logits(model: Net, recipe: Recipe, variables: Any, images: ArrayLike) -> Any:
    x, size = scale_input(recipe, images), recipe.network.size
    if x.ndim > 2 and x.shape[-1] == 1 and x.shape[-3:-1] != size:
        x = jax.image.resize(x, (*x.shape[:-3], *size, 1), "bilinear")
    return model.apply(variables, x)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _probabilities(model: Net, recipe: Recipe, variables: Any, images: ArrayLike) -> Array:
    return probabilities(recipe, _logits(model, recipe, variables, images))
