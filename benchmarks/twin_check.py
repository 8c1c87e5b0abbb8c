"""Whether the PyTorch twin computes our function, without which a race would mean nothing."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import optax
import torch
from torch import nn

from benchmarks.twin import Twin
from lenet_jax.architecture import summarize
from lenet_jax.recipes import Recipe
from lenet_jax.training.step import init_state, train_step


def difference_from_twin(recipe: Recipe) -> float:
    """The largest relative difference in a batch's loss, or in the gradient of any kernel.

    Dropout and distortions are left out, since the two draw different random numbers.
    """
    hidden = tuple(replace(layer, dropout=0.0) for layer in recipe.network.hidden)
    network = replace(recipe.network, hidden=hidden)
    recipe = replace(recipe, network=network, distortions="none", batch_size=8)
    rng = np.random.default_rng(0)
    images, labels = rng.integers(256, size=(8, *network.input_shape), dtype=np.uint8), np.arange(8)
    # An optimiser whose state is the last gradient.
    keep = optax.GradientTransformation(lambda params: params, lambda grads, *_: (grads, grads))
    state = init_state(recipe, 10, 100, optimizer=keep)
    with jax.default_matmul_precision("highest"):
        after, loss = jax.jit(train_step)(state, images, labels)

    twin = Twin(recipe, images, labels, compiled=False)
    layers = [module for module in twin.model if isinstance(module, (nn.Conv2d, nn.Linear))]
    rows = summarize(network, 10)
    pairs = list(zip(layers, rows[1:], rows, strict=False))
    for layer, row, before in pairs:
        params = state.params[row.name]
        layer.weight.data.copy_(_as_torch(params["kernel"], before.shape))
        layer.bias.data.copy_(torch.tensor(np.array(params["bias"])))
    twin.optimizer.zero_grad()
    theirs = twin.loss(twin.batch)
    theirs.backward()
    differences = [abs(theirs.item() / float(loss) - 1)]
    for layer, row, before in pairs:
        ours = _as_torch(after.opt_state[row.name]["kernel"], before.shape)
        differences.append(((layer.weight.grad.cpu() - ours).norm() / ours.norm()).item())
    return max(differences)


def _as_torch(kernel: Any, input_shape: tuple[int, ...]) -> torch.Tensor:
    """PyTorch puts the outputs first, and flattens an image channel by channel."""
    kernel = np.array(kernel)
    if kernel.ndim == 4:
        return torch.tensor(kernel.transpose(3, 2, 0, 1))
    unflattened = np.moveaxis(kernel.reshape(*input_shape, -1), -2, 0)
    return torch.tensor(unflattened.reshape(len(kernel), -1).T)
