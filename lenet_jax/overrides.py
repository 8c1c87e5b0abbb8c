"""Changing a recipe's settings, with the defaults and refusals that follow from each change."""

import difflib
import os
from dataclasses import replace
from typing import Any

from lenet_jax.architecture import ACTIVATIONS, POOLINGS, Architecture
from lenet_jax.errors import InputError, argument
from lenet_jax.recipes import OPTIMIZERS, RECIPES, SETTINGS, Recipe

NETWORK_SETTINGS: dict[str, tuple[Any, ...]] = {
    "activation": tuple(ACTIVATIONS),
    "pooling": POOLINGS,
    "batch_norm": (True, False),
}


def recipe_named(name: str) -> Recipe:
    """One of `RECIPES`."""
    if name not in RECIPES:
        raise InputError(f"{argument('recipe')} must be one of {', '.join(RECIPES)}, not {name!r}")
    return RECIPES[name]


def override(recipe: Recipe, **changes: Any) -> Recipe:
    """`recipe` with any of its settings or of `NETWORK_SETTINGS` changed.

    A new optimiser brings its own rate, decay and momentum unless those are given too. A change
    that would have no effect is refused.
    """
    changes = {name: plain_value(name, value) for name, value in changes.items()}
    network = changes.pop("network", recipe.network)
    for name in NETWORK_SETTINGS:
        if name in changes:
            network = _change_network(network, name, changes.pop(name))
    optimizer = changes.get("optimizer", recipe.optimizer)
    if "momentum" in changes and optimizer != "sgd":
        raise InputError(
            f"{argument('momentum')} has no effect on {optimizer}, "
            f"only on {argument('optimizer', 'sgd')}"
        )
    if optimizer != recipe.optimizer:
        changes = OPTIMIZERS.get(optimizer, {}) | changes
    if changes.get("data", recipe.data) != recipe.data:
        changes = {"test_data": "", "validation_data": "", "label_column": ""} | changes
    changed = replace(recipe, network=network, **changes)
    if changes.get("size"):
        changed = replace(changed, network=replace(network, size=changed.size))
    return changed


def plain_value(name: str, value: Any) -> Any:
    """A setting's value in the type that a recipe holds, from a path, a NumPy scalar or a list."""
    known = [*SETTINGS, *NETWORK_SETTINGS, "name", "network"]
    if name not in known:
        hints = [
            f"; did you mean {argument(n)}?" for n in difflib.get_close_matches(name, known, 1)
        ]
        raise InputError(f"there is no setting {argument(name)}{''.join(hints)}")
    value = value.tolist() if hasattr(value, "tolist") else value
    if name == "size" and isinstance(value, (list, tuple)):
        return tuple(plain_value(name, side) for side in value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _change_network(network: Architecture, name: str, value: Any) -> Architecture:
    if value not in NETWORK_SETTINGS[name]:
        choices = ", ".join(map(str, NETWORK_SETTINGS[name]))
        raise InputError(f"{argument(name)} must be one of {choices}")
    if name != "activation" and not network.convs:
        raise InputError(f"{argument(name)} has no effect on a network without convolutions")

    def change(layer: Any) -> Any:
        # A layer that has no activation, or no pool, stays without one.
        return layer if getattr(layer, name, None) is None else replace(layer, **{name: value})

    return replace(
        network, convs=tuple(map(change, network.convs)), hidden=tuple(map(change, network.hidden))
    )
