"""Any Flax module, ours or a user's, behind the one way of calling it that the package uses."""

import functools
import inspect
from dataclasses import dataclass, fields
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lenet_jax import kernels
from lenet_jax.architecture import Architecture
from lenet_jax.kernels.measuring import cost_of
from lenet_jax.kernels.tuning import Cost
from lenet_jax.model import Net

type Variables = dict[str, Any]
"""A module's collections by name: "params", and perhaps others such as "batch_stats"."""

_MEANS_TRAINING = {
    **dict.fromkeys(("train", "training", "is_training"), True),
    **dict.fromkeys(("deterministic", "use_running_average"), False),
}
"""The usual names of the switch that a module has for training, and the value that turns it on."""


@dataclass(frozen=True, eq=False)
class Network:
    """A module and the shape of one image."""

    module: nn.Module
    input_shape: tuple[int, int, int]
    is_users: bool = False
    """Then it is written with stock layers, for `kernels.accelerate` to replace."""
    is_divisible: bool = True
    """Whether padding a batch and dividing it among devices leaves its results as they are."""

    def init(self, key: Array) -> Variables:
        """Fresh variables."""
        module, switches = self.in_mode(train=False)
        return dict(module.init(key, jnp.zeros((1, *self.input_shape)), **switches))

    def logits(self, variables: Variables, inputs: Array) -> Float[Array, "batch *outputs"]:
        """The outputs as in evaluation: no dropout, and batch norm's running statistics."""
        return self.apply(variables, inputs, train=False)

    def training_logits(
        self, variables: Variables, inputs: Array, key: Array
    ) -> tuple[Float[Array, "batch *outputs"], Variables]:
        """The outputs as in training, and the new state of every collection but the parameters."""
        others = [name for name in variables if name != "params"]
        # Flax draws from the stream "params" for any stream that it was not given.
        rngs = {"dropout": key, "params": jax.random.fold_in(key, 1)}
        logits, changed = self.apply(variables, inputs, train=True, rngs=rngs, mutable=others)
        return logits, dict(changed)

    def apply(self, variables: Variables, inputs: Array, train: bool, **options: Any) -> Any:
        """`module.apply`, with the module's own switch for training set."""
        module, switches = self.in_mode(train)
        apply = kernels.accelerate(module.apply) if self.is_users else module.apply
        return apply(variables, inputs, **switches, **options)

    @functools.cached_property
    def shapes(self) -> Variables:
        """The shape and type of each variable."""
        return jax.eval_shape(self.init, jax.ShapeDtypeStruct((2,), jnp.uint32))

    @functools.cached_property
    def cost(self) -> Cost:
        """What one image costs, which decides how work is cut up."""
        image = jax.ShapeDtypeStruct((1, *self.input_shape), jnp.float32)
        parameters = sum(leaf.size for leaf in jax.tree.leaves(self.shapes.get("params")))
        return cost_of(jax.make_jaxpr(self.logits)(self.shapes, image), parameters)

    def in_mode(self, train: bool) -> tuple[nn.Module, dict[str, Any]]:
        """The module and its keyword arguments: its switch may be an argument or an attribute."""
        switches: dict[str, Any] = {name: on == train for name, on in _MEANS_TRAINING.items()}
        arguments = inspect.signature(self.module.__call__).parameters  # pyright: ignore
        if given := {name: on for name, on in switches.items() if name in arguments}:
            return self.module, given
        attributes = {field.name for field in fields(self.module)} & switches.keys()
        return self.module.clone(**{name: switches[name] for name in attributes}), {}


@functools.cache
def network_of(architecture: Architecture, num_classes: int) -> Network:
    """One of our own networks. The same object comes back each time, so compilations are shared."""
    return Network(Net(architecture, num_classes), architecture.input_shape)
