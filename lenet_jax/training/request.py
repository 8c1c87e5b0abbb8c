"""What `train` was asked to do, sorted into settings, data in memory and the user's own code."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import optax

from lenet_jax.configs import configured
from lenet_jax.data.opening import IN_MEMORY, absolute
from lenet_jax.data.splits import Splits
from lenet_jax.errors import InputError, argument
from lenet_jax.modules.users import Model
from lenet_jax.overrides import plain_value
from lenet_jax.recipes import SOURCES, Recipe
from lenet_jax.redesigning import NETWORK_SETTINGS
from lenet_jax.scoring import Loss
from lenet_jax.training import board

_REPLACED_BY = {
    "model": tuple(NETWORK_SETTINGS),
    "optimizer": ("learning_rate", "weight_decay", "momentum", "schedule", "warmup_steps"),
    "loss": ("label_smoothing",),
}
"""The settings that have no effect once the user brings each of these."""


@dataclass(frozen=True)
class Request:
    """`train`'s arguments."""

    recipe: Recipe | None = None
    changes: dict[str, Any] = field(default_factory=dict)
    """The settings that were given."""
    in_memory: dict[str, Any] = field(default_factory=dict)
    splits: Splits | None = None
    """Sets that are ready as they are, whatever their labels."""
    model: Model | None = None
    optimizer: optax.GradientTransformation | None = None
    loss: Loss | None = None
    variables: Mapping[str, Any] | None = None
    name: str = ""
    tensorboard: bool = False


def request_of(
    recipe: Recipe | str | None, config: Any = None, tensorboard: bool = False, **arguments: Any
) -> Request:
    """Sort the arguments, leaving out those that are None, and refuse any without effect."""
    changes = {name: value for name, value in arguments.items() if value is not None}
    own = {
        name: changes.pop(name)
        for name in ("model", "optimizer", "loss", "variables")
        if name in changes and (name == "model" or not isinstance(changes[name], str))
    }
    if "optimizer" in own and not isinstance(own["optimizer"], optax.GradientTransformation):
        raise InputError(f"{argument('optimizer')} must be a name, or such as optax.lion(3e-4)")
    for name, replaced in _REPLACED_BY.items():
        if name in own and (idle := [setting for setting in replaced if setting in changes]):
            raise InputError(f"{argument(idle[0])} has no effect on your own {argument(name)}")
    if not isinstance(recipe, (Recipe, str, type(None))):
        raise InputError(f"the first argument is a recipe; give the examples as {argument('data')}")
    if tensorboard:
        board.check_installed()
    splits = changes.pop("data") if isinstance(changes.get("data"), Splits) else None
    in_memory = {}
    for name in changes.keys() & SOURCES:
        if not isinstance(changes[name], (str, os.PathLike)):
            in_memory[name], changes[name] = changes[name], IN_MEMORY
    changes = {name: plain_value(name, value) for name, value in changes.items()}
    recipe, changes = configured(config, recipe, changes)
    changes |= {name: absolute(changes[name]) for name in changes.keys() & SOURCES}
    label = str(changes.pop("name", ""))
    return Request(recipe, changes, in_memory, splits, **own, name=label, tensorboard=tensorboard)
