"""A network's variables to and from a checkpoint's arrays."""

import functools
from typing import Any

import jax
import numpy as np

from lenet_jax.errors import InputError
from lenet_jax.modules.network import Network, Variables
from lenet_jax.modules.users import name_of
from lenet_jax.runs.leaves import from_named_leaves, named_leaves


def weights_to_arrays(network: Network, variables: Variables) -> dict[str, Any]:
    """Our own networks' variables as they are. A user's may be any tree, so they go by name, with
    the module's answer to a fixed question, by which to know it again."""
    if not network.is_users:
        return {"batch_stats": {}, **variables}
    return {"variables": named_leaves(variables), "signature": _signature(network, variables)}


def weights_from_arrays(network: Network, arrays: dict[str, Any], origin: object) -> Variables:
    """The stored variables, once they are known to belong to `network`."""
    if not network.is_users:
        variables = {name: arrays[name] for name in ("params", "batch_stats") if arrays.get(name)}
        return jax.tree.map(lambda leaf: leaf.astype(np.float32), variables)
    mismatch = f"{name_of(network)} is not the module that {origin} was trained with"
    variables = from_named_leaves(network.shapes, arrays["variables"], mismatch)
    then, now = arrays["signature"], _signature(network, variables)
    # Loose enough for another kind of device; another activation or stride changes far more.
    if then.shape != now.shape or np.abs(now - then).max() > 0.02 * np.abs(then).max():
        raise InputError(
            f"{mismatch}: the weights fit it, but it computes something else with them"
        )
    return variables


def _signature(network: Network, variables: Variables) -> np.ndarray:
    return np.asarray(_answer(network, variables), np.float32)


@functools.partial(jax.jit, static_argnums=0)
def _answer(network: Network, variables: Variables) -> jax.Array:
    values = np.arange(2 * np.prod(network.input_shape)) ** 2 % 251 / np.float32(250)
    return network.logits(variables, jax.numpy.asarray(values).reshape(2, *network.input_shape))
