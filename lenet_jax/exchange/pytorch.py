"""A recipe's network as PyTorch's `state_dict`, and back.

PyTorch keeps a kernel as (outputs, inputs, rows, columns) and a dense layer as (outputs, inputs).
It also flattens images channel by channel where Flax goes pixel by pixel, which reorders the
inputs of the first dense layer.
"""

import collections
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from lenet_jax.architecture import Architecture, Conv, summarize
from lenet_jax.errors import InputError
from lenet_jax.modules.network import Variables

type Tensors = dict[str, np.ndarray]
_NORM = {"weight": "scale", "bias": "bias"}
_STATISTICS = {"running_mean": "mean", "running_var": "var"}


def to_state_dict(network: Architecture, variables: Variables) -> Tensors:
    """The tensors of a module whose layers are `conv1`, `bn1`, ... and `fc1`, `fc2`, ..."""
    tensors = {}
    for name, params in variables["params"].items():
        theirs, kernel = name.replace("dense", "fc"), np.asarray(params["kernel"])
        if name == "dense1":
            kernel = kernel.reshape(*_flattened(network), -1).transpose(2, 0, 1, 3)
            kernel = kernel.reshape(-1, kernel.shape[-1])
        weight = kernel.transpose(3, 2, 0, 1) if kernel.ndim == 4 else kernel.T
        tensors |= {f"{theirs}.weight": weight, f"{theirs}.bias": params["bias"]}
        if "norm" in params:
            norm, stats = name.replace("conv", "bn"), variables["batch_stats"][name]["norm"]
            tensors |= {f"{norm}.{key}": params["norm"][ours] for key, ours in _NORM.items()}
            tensors |= {f"{norm}.{key}": stats[ours] for key, ours in _STATISTICS.items()}
            tensors[f"{norm}.num_batches_tracked"] = np.zeros((), np.int64)
    return {name: np.array(tensor, order="C") for name, tensor in tensors.items()}


def from_state_dict(network: Architecture, tensors: Tensors) -> tuple[Variables, dict[str, str]]:
    """The variables, and for each of our layers the one of theirs that it was taken from."""
    layers: dict[str, Tensors] = collections.defaultdict(dict)
    for key, tensor in tensors.items():
        name, _, part = key.rpartition(".")
        if part not in (*_NORM, *_STATISTICS, "num_batches_tracked"):
            raise InputError(f"{key} is no weight of a convolution, a dense layer or batch norm")
        if not np.isfinite(tensor := np.asarray(tensor, np.float32)).all():
            raise InputError(f"{key} holds values that are not finite")
        layers[name][part] = tensor
    shapes = {name: np.shape(parts.get("weight", 0)) for name, parts in layers.items()}
    mapping = _matched(_wanted(network, _outputs(network, shapes)), shapes)
    variables: Variables = {"params": {}, "batch_stats": {}}
    for ours, theirs in mapping.items():
        (name, _, is_norm), parts = ours.partition("."), layers[theirs]
        weight = parts["weight"]
        parts.setdefault("bias", np.zeros(len(weight), np.float32))
        for key in ("bias", *_STATISTICS) if is_norm else ("bias",):
            if np.shape(parts.get(key, 0)) != weight.shape[:1]:
                raise InputError(f"{theirs}.{key} is missing, or does not fit {theirs}.weight")
        if is_norm:
            variables["params"][name]["norm"] = {own: parts[key] for key, own in _NORM.items()}
            variables["batch_stats"][name] = {"norm": {v: parts[k] for k, v in _STATISTICS.items()}}
            continue
        if name == "dense1":
            rows, cols, channels = _flattened(network)
            weight = weight.reshape(-1, channels, rows, cols).transpose(0, 2, 3, 1)
            weight = weight.reshape(len(weight), -1)
        kernel = weight.transpose(2, 3, 1, 0) if weight.ndim == 4 else weight.T
        variables["params"][name] = {"kernel": np.ascontiguousarray(kernel), "bias": parts["bias"]}
    return {name: tree for name, tree in variables.items() if tree}, mapping


def _flattened(network: Architecture) -> tuple[int, ...]:
    return summarize(network, 1)[len(network.convs)].shape


def _wanted(network: Architecture, classes: int) -> dict[str, tuple[int, ...]]:
    """The shape of each layer's weight, as PyTorch has it."""
    wanted, rows = {}, summarize(network, classes)
    for (name, layer), before in zip(network.layers(classes).items(), rows, strict=False):
        if isinstance(layer, Conv):
            wanted[name] = (layer.channels, before.shape[-1], layer.kernel, layer.kernel)
            wanted |= {f"{name}.norm": (layer.channels,)} if layer.batch_norm else {}
        else:
            wanted[name] = (layer.features, int(np.prod(before.shape)))
    return wanted


def _outputs(network: Architecture, shapes: Mapping[str, tuple[int, ...]]) -> int:
    """The number of classes: that of the dense layer which no other layer of ours accounts for."""
    *others, (_, inputs) = _wanted(network, 1).values()
    spare = collections.Counter(shapes.values()) - collections.Counter(others)
    return next((shape[0] for shape in spare if shape[1:] == (inputs,)), 10)


def _matched(wanted: Mapping[str, Any], shapes: Mapping[str, Any]) -> dict[str, str]:
    """By shape; and among those of one shape by the numbers in their names, if no more differs."""
    mapping = {}
    for shape in dict.fromkeys(wanted.values()):
        ours, theirs = ([n for n, own in each.items() if own == shape] for each in (wanted, shapes))
        if len(ours) != len(theirs):
            found = ", ".join(f"{name} {own}" for name, own in sorted(shapes.items())[:12])
            raise InputError(
                f"{' and '.join(ours)} must have weights of shape {shape}, but {len(theirs)} of "
                f"the file's layers have ({found}): give the recipe or the flags of that network"
            )
        if len({re.sub(r"\d+", "0", name) for name in theirs}) > 1:
            raise InputError(
                f"{' and '.join(sorted(theirs))} have the same shape, and their names do not say "
                "which comes first: number them, as in fc1 and fc2"
            )
        theirs.sort(key=lambda name: [*map(int, re.findall(r"\d+", name))])
        mapping |= dict(zip(ours, theirs, strict=True))
    if spare := sorted(shapes.keys() - mapping.values()):
        raise InputError(f"the network has no place for {spare[0]}, of shape {shapes[spare[0]]}")
    return {name: mapping[name] for name in wanted}
