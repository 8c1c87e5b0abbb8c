"""Whether the PyTorch twin computes our function, without which a race would mean nothing."""

from dataclasses import replace

import jax
import numpy as np
import optax
import torch
from torch import nn

from benchmarks.twin import Twin
from lenet_jax.architecture import summarize
from lenet_jax.exchange.pytorch import to_state_dict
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
    rows = summarize(network, 10)[1:]
    names = [row.name.replace("dense", "fc") for row in rows]
    weights = to_state_dict(network, state.variables)
    gradients = to_state_dict(network, state.variables | {"params": after.opt_state})
    for layer, name in zip(layers, names, strict=True):
        layer.load_state_dict(
            {key: torch.tensor(weights[f"{name}.{key}"]) for key in ("weight", "bias")}
        )
    twin.optimizer.zero_grad()
    theirs = twin.loss(twin.batch)
    theirs.backward()
    differences = [abs(theirs.item() / float(loss) - 1)]
    for layer, name in zip(layers, names, strict=True):
        ours = torch.tensor(gradients[f"{name}.weight"])
        differences.append(((layer.weight.grad.cpu() - ours).norm() / ours.norm()).item())
    return max(differences)
