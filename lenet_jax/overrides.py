"""Changing a recipe's settings, with the defaults and refusals that follow from each change."""

from dataclasses import replace
from typing import Any

from lenet_jax.architecture import Architecture
from lenet_jax.errors import InputError
from lenet_jax.recipes import OPTIMIZERS, Recipe, flag

NETWORK_SETTINGS: dict[str, tuple[Any, ...]] = {
    "activation": ("relu", "tanh", "sigmoid"),
    "pooling": ("max", "avg"),
    "batch_norm": (True, False),
}


def override(recipe: Recipe, **changes: Any) -> Recipe:
    """`recipe` with any of its settings or of `NETWORK_SETTINGS` changed.

    A new optimiser brings its own rate, decay and momentum unless those are given too. A change
    that would have no effect is refused.
    """
    network = recipe.network
    for name in NETWORK_SETTINGS:
        if name in changes:
            network = _change_network(network, name, changes.pop(name))
    optimizer = changes.get("optimizer", recipe.optimizer)
    if "momentum" in changes and optimizer != "sgd":
        raise InputError(f"--momentum has no effect on {optimizer}, only on --optimizer sgd")
    if optimizer != recipe.optimizer:
        changes = OPTIMIZERS.get(optimizer, {}) | changes
    if changes.get("data", recipe.data) != recipe.data:
        changes = {"test_data": ""} | changes
    return replace(recipe, network=network, **changes)


def _change_network(network: Architecture, name: str, value: Any) -> Architecture:
    if value not in NETWORK_SETTINGS[name]:
        choices = ", ".join(map(str, NETWORK_SETTINGS[name]))
        raise InputError(f"{flag(name)} must be one of {choices}")
    if name != "activation" and not network.convs:
        raise InputError(f"{flag(name)} has no effect on a network without convolutions")

    def change(layer: Any) -> Any:
        # A layer that has no activation, or no pool, stays without one.
        return layer if getattr(layer, name, None) is None else replace(layer, **{name: value})

    return replace(
        network, convs=tuple(map(change, network.convs)), hidden=tuple(map(change, network.hidden))
    )
