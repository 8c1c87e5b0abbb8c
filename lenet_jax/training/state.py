"""All that a training step reads or changes."""

import functools
from dataclasses import replace
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Float

from lenet_jax.kernels import tuning
from lenet_jax.modules.network import Network, Variables, network_of
from lenet_jax.recipes import Recipe
from lenet_jax.scoring import Loss
from lenet_jax.training.optimizers import recipe_optimizer, schedule


class State(struct.PyTreeNode):
    """The weights and the optimiser's state, with what says how to train them.

    The seed, rate and decay are arrays, so runs that differ only in those share one compilation.
    """

    params: Any
    collections: Variables
    """The module's other variables, such as batch norm's running statistics."""
    opt_state: Any
    step: Array
    key: Array
    learning_rate: Array
    weight_decay: Array
    network: Network = struct.field(pytree_node=False)
    recipe: Recipe = struct.field(pytree_node=False)
    total_steps: int = struct.field(pytree_node=False)
    own_optimizer: optax.GradientTransformation | None = struct.field(False, default=None)
    own_loss: Loss | None = struct.field(False, default=None)
    class_weights: Float[Array, " classes"] | None = None

    @property
    def model(self) -> nn.Module:
        """The Flax module."""
        return self.network.module

    @property
    def variables(self) -> Variables:
        """Ordinary Flax variables, for `model.apply`."""
        return {"params": self.params, **self.collections}

    @property
    def optimizer(self) -> optax.GradientTransformationExtraArgs:
        """The user's optimiser, or else the recipe's at this step's learning rate."""
        rate = self.learning_rate * schedule(self.recipe, self.total_steps)(self.step)
        chosen = self.own_optimizer or recipe_optimizer(self.recipe, rate, self.weight_decay)
        return optax.with_extra_args_support(chosen)


def init_state(
    recipe: Recipe,
    num_classes: int = 10,
    total_steps: int = 0,
    network: Network | None = None,
    optimizer: optax.GradientTransformation | None = None,
    loss: Loss | None = None,
    variables: Variables | None = None,
    is_traced: bool = True,
) -> State:
    """The state before the first step, from `variables` or from fresh ones.

    A `network`, an `optimizer` and a `loss` replace the recipe's. A cosine schedule needs
    `total_steps`. Where the call is surely not traced by JAX, saying so lets it compile sooner.
    """
    if recipe.schedule != "constant" and total_steps < 1:
        raise ValueError(f"the {recipe.schedule} schedule needs total_steps")
    network, shared = network or network_of(recipe.network, num_classes), compiled_part(recipe)
    initial = _initial if is_traced else _initial_soon
    arrays = initial(network, shared, optimizer, np.uint32(recipe.seed), variables)
    params, collections, opt_state, key = arrays
    step, rate, decay = jax.device_put(
        (np.int32(0), np.float32(recipe.learning_rate), np.float32(recipe.weight_decay))
    )
    how_to_train = network, shared, total_steps, optimizer, loss
    return State(params, collections, opt_state, step, key, rate, decay, *how_to_train)


def compiled_part(recipe: Recipe) -> Recipe:
    """The recipe without the settings that `State` holds as arrays."""
    return replace(recipe, seed=0, learning_rate=1.0, weight_decay=0.0)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _initial(
    network: Network, recipe: Recipe, optimizer: Any, seed: Array, variables: Variables | None
) -> tuple[Any, Variables, Any, Array]:
    init_key, key = jax.random.split(jax.random.PRNGKey(seed))
    collections = dict(variables or network.init(init_key))
    params = collections.pop("params")
    return params, collections, (optimizer or recipe_optimizer(recipe, 1, 0)).init(params), key


_initial_soon = jax.jit(_initial, static_argnums=(0, 1, 2), compiler_options=tuning.ONCE_OPTIONS)
