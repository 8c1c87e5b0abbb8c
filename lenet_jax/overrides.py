"""Changing a recipe's settings, with the defaults and refusals that follow from each change."""

import os
from dataclasses import replace
from typing import Any

from lenet_jax.errors import InputError, argument, suggestion
from lenet_jax.recipes import OPTIMIZERS, RECIPES, SETTINGS, Recipe
from lenet_jax.redesigning import LAYER_SETTINGS, NETWORK_SETTINGS, redesigned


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
    network = redesigned(changes.pop("network", recipe.network), changes)
    changes = {n: v for n, v in changes.items() if n not in (*NETWORK_SETTINGS, *LAYER_SETTINGS)}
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
    known = [*SETTINGS, *NETWORK_SETTINGS, *LAYER_SETTINGS, "name", "network"]
    if name not in known:
        raise InputError(f"there is no setting {argument(name)}{suggestion(name, known)}")
    value = value.tolist() if hasattr(value, "tolist") else value
    if name in ("channels", "features") and type(value) is int:
        return (value,)
    if name == "padding" and isinstance(value, (bool, str)):
        return {True: "same", False: "valid"}.get(value) or str(value).lower()  # pyright: ignore
    if isinstance(value, (list, tuple)):
        return tuple(each.tolist() if hasattr(each, "tolist") else each for each in value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
