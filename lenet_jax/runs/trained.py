"""A run's weights as something to apply."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from lenet_jax.data.dataset import Dataset
from lenet_jax.data.fingerprints import Seen
from lenet_jax.data.labels import as_given
from lenet_jax.data.opening import open_source
from lenet_jax.data.parts import Options
from lenet_jax.data.preparing import prepared
from lenet_jax.devices.blocks import blocks_of, map_blocks
from lenet_jax.errors import InputError, argument
from lenet_jax.evaluation import Classifier, Scores, evaluate
from lenet_jax.modules.network import Network, Variables, network_of
from lenet_jax.modules.users import Model, users_network
from lenet_jax.output import terminal
from lenet_jax.output.terminal import Progress, no_progress
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.recipes import Recipe
from lenet_jax.runs.checkpoints import load_checkpoint
from lenet_jax.runs.description import Description, latest_description, with_places_of
from lenet_jax.runs.examples import Selection, seen_in, select
from lenet_jax.runs.folder import Metrics, Run, find_checkpoint
from lenet_jax.runs.inputs import as_batch_of_images, as_unit_floats
from lenet_jax.runs.weights import weights_from_arrays
from lenet_jax.scoring import Loss, probabilities


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    """A trained network, as `train` and `load_run` give it."""

    description: Description
    variables: Variables
    epoch: int
    path: Path
    """Its checkpoint's folder."""
    network: Network
    seen: Seen | None = None
    own_loss: Loss | None = None

    @property
    def recipe(self) -> Recipe:
        """The settings that it was trained with."""
        return self.description.recipe

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each output."""
        return self.description.classes

    @property
    def model(self) -> nn.Module:
        """The Flax module that `variables` belong to. It expects scaled input."""
        return self.network.module

    @property
    def classifier(self) -> Classifier:
        """The network as a pure function of images that are already prepared."""
        return Classifier(self.variables, self.network, self.recipe, self.own_loss)

    @property
    def history(self) -> list[Metrics]:
        """The rows of `metrics.jsonl` up to this epoch, or all of them if it is the best."""
        rows = Run(self.path.resolve().parent).metrics()
        return [row for row in rows if row["epoch"] <= self.epoch or self.is_best]

    @property
    def is_best(self) -> bool:
        """Whether this is the run's best epoch on its validation set."""
        return Run(self.path.resolve().parent).best_epoch() == self.epoch

    def __call__(self, images: ArrayLike) -> Float[Array, "*batch classes"]:
        """The logits for an array of one image or of many. JAX can trace and differentiate this."""
        return _logits(self.classifier, as_unit_floats(images, self.description.preparation))

    def probabilities(self, images: ArrayLike) -> Float[Array, "*batch classes"]:
        """How likely each class is."""
        return _probabilities(self.recipe, self(images))

    def predict(self, images: Any) -> Any:
        """The likeliest label for each image, of the kind that `train` was given.

        `images` is anything that `train` takes as data, with or without labels, or one image.
        """
        batch, is_one = as_batch_of_images(images, self.description.preparation)
        best = self.classify_all(self.unlabelled(batch)).argmax(-1)
        labels = as_given(self.classes, self.description.label_type)[best]
        return labels[0] if is_one else labels

    def evaluate(self, data: Any = None, labels: Any = None, part: str = "test") -> Scores:
        """Results on the run's test set, on other `data`, or on images and their `labels`.

        Examples that the run trained on are left out, with a warning, unless `part` is "training".
        """
        selection = self.examples(data if labels is None else (data, labels), part)
        for remark in selection.remarks:
            warnings.warn(remark, stacklevel=2)
        return evaluate(self, selection.dataset)

    def examples(
        self, data: Any, part: str, label_column: str = "", progress: Progress = no_progress
    ) -> Selection:
        """What `evaluate` scores."""
        latest = latest_description(self.path.resolve().parent, self.description)
        run = with_places_of(self.description, latest)
        return select(run, self.seen, data, part, Options(progress, label_column))

    def unlabelled(self, data: Any, progress: Progress = no_progress) -> Dataset:
        """The images of `data`, or of its test part, prepared as the run prescribes."""
        return unlabelled(data, self.description.preparation, progress)

    def classify(self, image: np.ndarray) -> np.ndarray:
        """For one prepared image, how likely each class is."""
        return self.classifier.classify(image)

    def classify_all(self, dataset: Dataset) -> np.ndarray:
        """For any number of prepared images, how likely each class is."""
        blocks = blocks_of([dataset.images], self.network.cost)
        return map_blocks(Classifier.probabilities, self.classifier, blocks)

    def __repr__(self) -> str:
        name = self.description.name or self.description.supplied.get("model", self.recipe.name)
        shape = "x".join(map(str, self.network.input_shape))
        parameters = sum(leaf.size for leaf in jax.tree.leaves(self.variables["params"]))
        last = [row for row in self.history if row["epoch"] == self.epoch]
        accuracies = [f", {k} {v:.2%}" for row in last for k, v in row.items() if "_acc" in k]
        return (
            f"<Run of {name}: {parameters:,} parameters, {shape} images, "
            f"{len(self.classes)} classes\n"
            f" epoch {self.epoch} of {self.recipe.epochs}{' (the best)' * self.is_best}"
            f"{''.join(accuracies)}\n"
            f" in {self.path}>"
        )


def load_run(
    path: str | os.PathLike[str] = "ckpt",
    model: Model | None = None,
    loss: Loss | None = None,
    epoch: int | str | None = None,
) -> Trained:
    """Load an epoch's folder, a run, or the newest run in a folder of runs.

    Of a run with a validation set that is its best epoch, unless `epoch` is "last" or a number.

    No code is loaded from a run, so a user's `model` must be given again. So must a `loss` that
    `evaluate` is to report in place of the recipe's.
    """
    folder = find_checkpoint(Path(path), epoch)
    if epoch is None and folder != Path(path):
        say_if_not_last(folder)
    description, arrays = load_checkpoint(folder)
    network = network_for(description, model, folder)
    variables = jax.device_put(weights_from_arrays(network, arrays, folder))
    parts = int(arrays["epoch"]), folder, network, seen_in(arrays), loss
    return Trained(description, variables, *parts)


def say_if_not_last(checkpoint: Path) -> None:
    """Nobody should take a run's best epoch for its last."""
    run = Run(checkpoint.parent)
    if checkpoint != run.checkpoint(last := run.saved_epochs()[-1]):
        terminal.remark(
            f"Using epoch {run.best_epoch()} of {run.path}, the best on the validation set; "
            f"{run.checkpoint(last).name} is the last."
        )


def unlabelled(
    data: Any, preparation: Preparation, progress: Progress = no_progress, label_column: str = ""
) -> Dataset:
    """The prepared images of `data`, or of its test part."""
    source = open_source(data, Options(progress, label_column, labelled=False))
    return prepared(source.part_for("test", "validation").read(), preparation, progress)


def network_for(description: Description, model: Model | None, origin: object) -> Network:
    """The network that a run describes, or the user's `model` if it was trained with one."""
    name, classes = description.supplied.get("model"), len(description.classes)
    if name and model is None:
        raise InputError(
            f"{origin} was trained with your module {name}, and a run holds no code: "
            f"name the module again with {argument('model')}"
        )
    if model is None:
        return network_of(description.recipe.network, classes)
    if not name:
        raise InputError(f"{origin} has its recipe's network, so it takes no {argument('model')}")
    return users_network(model, description.preparation.shape, classes)


@jax.jit
def _logits(classifier: Classifier, images: Array) -> Array:
    height, width, channels = classifier.network.input_shape
    x = images.reshape(-1, *images.shape[-3:])
    if x.shape[3] > channels:
        x = x @ jnp.array([[0.299], [0.587], [0.114]])  # as Pillow makes greys
    if x.shape[1:] != (height, width, channels):
        x = jax.image.resize(x, (len(x), height, width, channels), "bilinear")
    logits = classifier.logits(x)
    return logits.reshape(*images.shape[:-3], *logits.shape[1:])


_probabilities = jax.jit(probabilities, static_argnums=0)
