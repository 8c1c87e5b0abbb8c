"""The settings that change a recipe's network, and reading them off a network again."""

from dataclasses import replace
from typing import Any

from lenet_jax.architecture import ACTIVATIONS, POOLINGS, Architecture, Conv, Dense
from lenet_jax.errors import InputError, argument

NETWORK_SETTINGS = {
    "channels": "of each convolution, and so how many there are",
    "features": "of each hidden dense layer, and so how many there are",
    "kernel": "the side of every convolution's kernel",
    "padding": "around each convolution: same, valid or a number of pixels",
    "dropout": "the share dropped after each hidden dense layer",
    "activation": "any elementwise function of jax.nn",
    "pooling": "max or avg",
    "batch_norm": "after each convolution",
}
"""In the order in which they are applied."""
LAYER_SETTINGS = ("convs", "hidden", "kernel_init", "bias_init")
"""These set a field of the `Architecture` outright. A configuration file gives them."""

_OF_LAYERS = {"channels": "convs", "features": "hidden", "dropout": "hidden"}
_MOST_LAYERS = 64


def redesigned(network: Architecture, changes: dict[str, Any]) -> Architecture:
    """`network` with those of the `changes` that are about it."""
    network = replace(network, **{n: changes[n] for n in LAYER_SETTINGS if n in changes})
    for name in filter(changes.__contains__, NETWORK_SETTINGS):
        check_value(name, changes[name], argument(name))
        network = _changed(network, name, changes[name])
    return network


def check_value(name: str, value: Any, called: str) -> None:
    """Refuse what one of `NETWORK_SETTINGS` cannot be."""

    def is_whole(number: Any, least: int, most: int) -> bool:
        return type(number) is int and least <= number <= most

    if name in ("channels", "features"):
        is_list = isinstance(value, tuple) and len(value) <= _MOST_LAYERS
        is_sound = is_list and all(is_whole(each, 1, 65_536) for each in value)
        wanted = f"up to {_MOST_LAYERS} whole numbers from 1 to 65,536"
    elif name == "kernel":
        is_sound, wanted = is_whole(value, 1, 64), "a whole number from 1 to 64"
    elif name == "padding":
        is_sound = value in ("same", "valid") or is_whole(value, 0, 64)
        wanted = "same, valid or a number of pixels up to 64"
    elif name == "dropout":
        is_sound, wanted = type(value) in (int, float) and 0 <= value < 1, "at least 0 and below 1"
    else:
        choices = {"activation": (*ACTIVATIONS,), "pooling": POOLINGS}.get(name, (True, False))
        is_sound, wanted = value in choices, f"one of {', '.join(map(str, choices))}"
    if not is_sound:
        raise InputError(f"{called} must be {wanted}, not {value!r}")


def settings_of(network: Architecture) -> dict[str, Any]:
    """Each of `NETWORK_SETTINGS`: one value where the layers agree, and else one for each."""
    settings = {}
    for name in NETWORK_SETTINGS:
        field = "pad" if name == "padding" else name
        layers = (*network.convs, *network.hidden)
        values = tuple(getattr(layer, field) for layer in layers if hasattr(layer, field))
        is_one = len({*values}) == 1 and name not in ("channels", "features")
        settings[name] = values[0] if is_one else values
    return settings


def _changed(network: Architecture, name: str, value: Any) -> Architecture:
    if name == "activation":
        return replace(
            network, **{part: _each(network, part, name, value) for part in ("convs", "hidden")}
        )
    part = _OF_LAYERS.get(name, "convs")
    if name in ("channels", "features"):
        # A further layer is like the last one that there is.
        like = getattr(network, part) or (Conv(1, 5) if part == "convs" else Dense(1),)
        layers = (replace(like[min(i, len(like) - 1)], **{name: n}) for i, n in enumerate(value))
        return replace(network, **{part: tuple(layers)})
    if not getattr(network, part):
        lacking = "convolutions" if part == "convs" else "hidden layers"
        raise InputError(f"{argument(name)} has no effect on a network without {lacking}")
    return replace(network, **{part: _each(network, part, name, value)})


def _each(network: Architecture, part: str, name: str, value: Any) -> tuple[Any, ...]:
    def changed(layer: Any) -> Any:
        if name == "padding":
            if value == "same" and layer.kernel % 2 == 0:
                raise InputError(f"{argument(name, 'same')} needs a kernel of an odd size")
            return replace(layer, pad={"same": layer.kernel // 2, "valid": 0}.get(value, value))
        if name == "kernel" and layer.pad and layer.pad == layer.kernel // 2:
            layer = replace(layer, pad=value // 2)  # it kept the image's size, and still does
        # A layer that has no activation, or no pool, stays without one.
        return layer if getattr(layer, name) is None else replace(layer, **{name: value})

    return tuple(map(changed, getattr(network, part)))
