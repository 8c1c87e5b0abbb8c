"""Any tree of arrays as a flat dictionary that Orbax can store, and back."""

import collections
import re
from typing import Any

import jax
import numpy as np

from lenet_jax.errors import InputError


def named_leaves(tree: Any) -> dict[str, np.ndarray]:
    """Each array under the names on its path, such as `mu-conv1-kernel`.

    Places in tuples are left out, so that a change in how Optax nests its states strands no run.
    Where that leaves two arrays with one name, as `count` often does, the second is `count-2`.
    """
    leaves = zip(_names(tree), jax.tree.leaves(tree), strict=True)
    stored = {name: np.asarray(_without_key_type(leaf)) for name, leaf in leaves}
    return {name: array for name, array in stored.items() if array.size}  # Orbax refuses the rest


def from_named_leaves(like: Any, stored: dict[str, Any], what: str) -> Any:
    """The stored values in the structure of `like`, whose leaves may be mere shapes."""
    leaves, structure = jax.tree.flatten(like)
    names = _names(like)
    shapes = jax.eval_shape(lambda: [_without_key_type(_blank(leaf)) for leaf in leaves])
    wanted = {name: shape.shape for name, shape in zip(names, shapes, strict=True) if shape.size}
    check_shapes(wanted, {name: array.shape for name, array in stored.items()}, what)

    def restored(name: str, leaf: Any) -> Any:
        if _is_key(leaf):
            return jax.random.wrap_key_data(stored[name], impl=jax.random.key_impl(_blank(leaf)))
        return stored[name] if name in stored else np.zeros(leaf.shape, leaf.dtype)

    return structure.unflatten(restored(*pair) for pair in zip(names, leaves, strict=True))


def check_shapes(wanted: dict[str, Any], given: dict[str, Any], what: str) -> None:
    """Refuse arrays that are not the ones wanted, naming the first difference."""
    for name in {**wanted, **given}:
        if wanted.get(name) != given.get(name):
            found, needed = (shapes.get(name, "nothing") for shapes in (given, wanted))
            raise InputError(f"{what}: for {name} there is {found}, where {needed} is needed")


def _names(tree: Any) -> list[str]:
    names, uses = [], collections.Counter()
    for path, _ in jax.tree.leaves_with_path(tree):
        named = tuple(key for key in path if not isinstance(key, jax.tree_util.SequenceKey))
        name = re.sub(
            r"[^A-Za-z0-9_-]", "_", jax.tree_util.keystr(named, simple=True, separator="-")
        )
        name = name[-100:] or "array"  # each becomes a folder's name
        while name.lower() in uses:  # and some file systems ignore case
            uses[name.lower()] += 1
            name = f"{name}-{uses[name.lower()]}"
        uses[name.lower()] = 1
        names.append(name)
    return names


def _is_key(leaf: Any) -> bool:
    return jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _blank(leaf: Any) -> jax.Array:
    return jax.numpy.zeros(leaf.shape, leaf.dtype)


def _without_key_type(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf
