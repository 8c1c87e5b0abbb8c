"""A user's own module: finding it, and checking it before any time is spent on training."""

import contextlib
import dataclasses
import functools
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from lenet_jax.errors import InputError, argument
from lenet_jax.layers.sharing import Share, sharing
from lenet_jax.modules.network import Network, Variables

type Model = nn.Module | type[nn.Module] | Callable[[], nn.Module] | str | Network
"""A module, its class, a function that makes one, or "file.py:Name" for any of those. Our
readers come as a `Network`, and need no checking."""


def users_network(model: Model, input_shape: tuple[int, int, int], num_classes: int) -> Network:
    """The module as a `Network`, once it is known to take such images.

    A class that has a field `num_classes` is given the number.
    """
    if isinstance(model, Network):
        return model
    found = _imported(model) if isinstance(model, str) else model
    with blamed_on("the model"):
        if isinstance(found, type) and "num_classes" in getattr(found, "__dataclass_fields__", ()):
            found = found(num_classes=num_classes)  # pyright: ignore[reportCallIssue]
        elif callable(found) and not isinstance(found, nn.Module):
            found = found()
    if not isinstance(found, nn.Module):
        raise InputError(f"{argument('model')} must be a Flax Linen module, not {type(found)}")
    network = Network(found, input_shape, is_users=True)
    shape = "x".join(map(str, input_shape))
    with blamed_on(f"{name_of(network)}, given a batch of {shape} images,"):
        images = jax.ShapeDtypeStruct((3, *input_shape), jnp.float32)
        logits = jax.eval_shape(network.logits, network.shapes, images)
    if "params" not in network.shapes:
        raise InputError(f"{name_of(network)} has no parameters to train")
    if getattr(logits, "shape", (0,))[0] != 3 or logits.shape[-1:] != (num_classes,):
        raise InputError(
            f"{name_of(network)} must give logits of shape (batch, {num_classes}), one for each "
            f"class, but for 3 images it gives {jax.tree.map(jnp.shape, logits)}"
        )
    return network


def name_of(network: Network) -> str:
    """The module's class."""
    return type(network.module).__name__


def with_divisibility(network: Network) -> Network:
    """`network`, knowing whether padding its batch and dividing it among devices changes anything.

    Stock batch norm and dropout are taken care of, but a module can mix its examples in ways of its
    own. So try it: three images as one batch, and amid padding on four simulated devices.
    """
    rng = np.random.default_rng(0)
    images = rng.random((8, *network.input_shape), np.float32)
    images[3:] *= -3

    def apply(variables: Variables, images: Any, share: Share) -> Any:
        with sharing(share):
            return network.training_logits(variables, images, jax.random.key(0))

    def both_ways(variables: Variables) -> Any:
        whole = apply(variables, images[:3], Share.whole(3))
        places = jnp.arange(8).reshape(4, 2)
        shares = Share(places < 3, places, "devices")
        on_each = jax.vmap(functools.partial(apply, variables), axis_name="devices")
        logits, collections = on_each(images.reshape(4, 2, *network.input_shape), shares)
        last_devices = jax.tree.map(lambda leaf: leaf[-1], collections)
        return whole, (jnp.concatenate(logits)[:3], last_devices)

    def draw(leaf: Any) -> np.ndarray:
        # Not `init`'s values: a layer that starts at zero would hide whatever comes before it.
        values = rng.normal(0, np.prod(leaf.shape[:-1]) ** -0.5, leaf.shape)
        return (values if leaf.ndim > 1 else 0.5 + np.abs(values) / 4).astype(leaf.dtype)

    with blamed_on(f"{name_of(network)}, in training,"):
        whole, divided = jax.device_get(jax.jit(both_ways)(jax.tree.map(draw, network.shapes)))
    others = {name: tree for name, tree in network.shapes.items() if name != "params"}
    if jax.tree.map(np.shape, whole[1]) != jax.tree.map(np.shape, others):
        raise InputError(f"the variables of {name_of(network)} must keep their shapes in training")
    same = all(jax.tree.leaves(jax.tree.map(_are_close, whole, divided)))
    return dataclasses.replace(network, is_divisible=same)


@contextlib.contextmanager
def blamed_on(culprit: str) -> Iterator[None]:
    """Turn an exception in a user's code into a message that says where it arose."""
    try:
        yield
    except Exception as error:
        ours = (os.path.dirname(os.path.dirname(__file__)), sys.prefix, sys.base_prefix, "<")
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not frame.filename.startswith(ours)]
        place = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{culprit} fails with {type(error).__name__}: {reason}{place}") from error


def _are_close(one: np.ndarray, other: np.ndarray) -> bool:
    one, other = one.astype(float), other.astype(float)
    # Accelerators round products more coarsely, and differently for each shape.
    tolerance = 1e-4 if jax.default_backend() == "cpu" else 1e-2
    return bool(np.abs(one - other).max(initial=0) <= tolerance * np.abs(one).max(initial=0))


def _imported(spec: str) -> Any:
    file, _, name = spec.rpartition(":")
    path = Path(file).expanduser()
    if not (file and name.isidentifier()):
        raise InputError(f"{argument('model')} must be FILE.py:NAME, not {spec!r}")
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    sys.path.insert(0, folder := str(path.resolve().parent))  # so that it can import its neighbours
    try:
        with blamed_on(str(path)):
            defined = runpy.run_path(str(path), run_name=f"_model_{path.stem}")
    finally:
        sys.path.remove(folder)
    if name not in defined:
        raise InputError(f"{path} defines no {name}")
    return defined[name]
