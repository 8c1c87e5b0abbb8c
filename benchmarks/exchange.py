"""Weights to PyTorch and back: the largest difference in the logits, each way."""

import tempfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

from benchmarks import twin
from lenet_jax import load_run
from lenet_jax.exchange.files import exported, imported
from lenet_jax.recipes import RECIPES, Recipe

_NAMES = {nn.Conv2d: "conv", nn.BatchNorm2d: "bn", nn.Linear: "fc"}


def differences(recipe: Recipe) -> tuple[float, float]:
    """After importing an `nn.Sequential`'s weights, and after exporting them to named layers."""
    torch.manual_seed(0)
    theirs = twin.network(recipe.network).cpu().to(memory_format=torch.contiguous_format)
    images = np.random.default_rng(0).random((16, *recipe.network.input_shape), np.float32)
    inputs = (torch.tensor(images).permute(0, 3, 1, 2) - recipe.mean) / recipe.std
    theirs(inputs)  # so that batch norm's statistics move
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "weights.safetensors")
        safetensors.torch.save_file(theirs.state_dict(), file)
        size = {"size": recipe.network.size}
        run = load_run(imported(file, recipe, size, Path(scratch))[0].path)
    ours, layers, counts = np.asarray(run(images)), OrderedDict(), dict.fromkeys(_NAMES, 0)
    for number, layer in enumerate(twin.network(recipe.network).cpu()):
        if (kind := type(layer)) in _NAMES:
            counts[kind] = counts[nn.Conv2d] if kind is nn.BatchNorm2d else counts[kind] + 1
        layers[f"{_NAMES[kind]}{counts[kind]}" if kind in _NAMES else str(number)] = layer
    named = nn.Sequential(layers)
    named.load_state_dict(safetensors.torch.load(exported(run, ".safetensors")))
    with torch.no_grad():
        there, back = (np.abs(m.eval()(inputs).numpy() - ours).max() for m in (theirs, named))
    return float(there), float(back)


def main() -> None:
    for name, recipe in RECIPES.items():
        print("{:<16}import {:.1e}  export {:.1e}".format(name, *differences(recipe)))


if __name__ == "__main__":
    main()
