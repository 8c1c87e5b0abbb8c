"""Writing a run's weights to a file, and making a run from one. Neither format can hold code."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from lenet_jax.architecture import Architecture
from lenet_jax.data.labels import type_of_names
from lenet_jax.data.opening import absolute, is_named
from lenet_jax.data.sources import load_splits
from lenet_jax.data.tfds import CLASSES, COLOUR_SIZES
from lenet_jax.errors import InputError, argument
from lenet_jax.exchange.pytorch import from_state_dict, to_state_dict
from lenet_jax.overrides import override
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.recipes import Recipe
from lenet_jax.runs.checkpoints import save_checkpoint
from lenet_jax.runs.description import IMPORTED, Description, structured
from lenet_jax.runs.folder import Run, dated, new_folder
from lenet_jax.runs.trained import Trained


def exported(trained: Trained, suffix: str) -> bytes:
    """The contents of a file that ends in ".onnx" or in ".safetensors"."""
    if trained.network.is_users:
        raise InputError("only the recipes' networks can be exported, not your own module")
    if any(layer.span for layer in trained.recipe.network.hidden):
        raise InputError("a network whose dense layers are swept cannot be exported")
    if suffix == ".onnx":
        from lenet_jax.exchange.onnx import to_onnx

        return to_onnx(trained).SerializeToString()
    recipe, preparation = trained.recipe, dataclasses.asdict(trained.description.preparation)
    about = {"classes": trained.classes, "preparation": preparation}
    about |= {"mean": recipe.mean, "std": recipe.std, "network": dataclasses.asdict(recipe.network)}
    about["data"] = recipe.data if recipe.data in CLASSES else "(unknown)"  # no path of the user's
    tensors = to_state_dict(recipe.network, jax.device_get(trained.variables))
    return safetensors.numpy.save(tensors, {"format": "pt", "lenet-jax": json.dumps(about)})


def imported(
    path: Path, base: Recipe, changes: dict[str, Any], ckpt_dir: Path, name: str = ""
) -> tuple[Run, Description, dict[str, str]]:
    """A new run with the file's weights as its epoch 0, and which layer became which."""
    try:
        with safetensors.safe_open(path, "flax") as file:  # which, unlike NumPy, has bfloat16
            tensors = {key: np.asarray(file.get_tensor(key)) for key in file.keys()}  # noqa: SIM118
            about = json.loads((file.metadata() or {}).get("lenet-jax", "{}"))
        stored = {key: float(about[key]) for key in ("mean", "std") if key in about}
        own = about and (
            tuple(map(str, about["classes"])),
            structured(about["preparation"], Preparation),
        )
        if about:  # a file of ours knows its activations, its pools and its data
            network = structured(about["network"], Architecture)
            data = str(about["data"])
            base = dataclasses.replace(
                base, network=network, data=data if data in CLASSES else "(unknown)"
            )
    except Exception as error:  # the library's own, and whatever odd metadata leads to
        raise InputError(f"cannot read {path} as a safetensors file: {error}") from None
    recipe = override(base, **stored | changes)
    classes, preparation = own if own and "data" not in changes else _of_data(recipe)
    shape = {"size": preparation.size, "input_channels": preparation.channels}
    recipe = dataclasses.replace(
        recipe, network=dataclasses.replace(recipe.network, **shape), data=absolute(recipe.data)
    )
    try:
        variables, mapping = from_state_dict(recipe.network, tensors)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if (outputs := len([*variables["params"].values()][-1]["bias"])) != len(classes):
        raise InputError(
            f"{path} has {outputs} outputs, but {recipe.data} has {len(classes)} classes: "
            f"give the data that it was trained on with {argument('data')}"
        )
    description = Description(
        *(recipe, classes, preparation, 0, {}, False, "cpu", 1),
        label_type=type_of_names(classes),
        supplied={IMPORTED: path.name},
        name=name,
    )
    run = Run(new_folder(ckpt_dir, dated(name or path.stem)))
    run.describe(description)
    save_checkpoint(run.checkpoint(0), description, variables | {"epoch": np.array(0)})
    return run, description, mapping


def _of_data(recipe: Recipe) -> tuple[tuple[str, ...], Preparation]:
    """The classes and the preparation that a run on the recipe's data would have."""
    if is_named(recipe.data) and recipe.data in CLASSES.keys() - {"mnist"}:  # spare the download
        channels = 3 if recipe.data in COLOUR_SIZES and not recipe.grey else 1
        size = (not recipe.size and COLOUR_SIZES.get(recipe.data)) or recipe.network.size
        return CLASSES[recipe.data], Preparation("plain", size, channels)
    splits = load_splits(recipe)
    return splits.train.classes, splits.preparation
