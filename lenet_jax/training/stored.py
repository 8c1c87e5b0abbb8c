"""Training state to and from a checkpoint's arrays."""

from typing import Any

import jax
import numpy as np

from lenet_jax.runs.trained import Trained
from lenet_jax.training.step import State


def to_arrays(state: State, epoch: int) -> dict[str, Any]:
    """What a checkpoint holds. Optimiser arrays go by their own names, such as `mu` and `nu`, so
    that a change in how Optax nests them does not strand a run."""
    named = {path[-1].name: leaf for path, leaf in jax.tree.leaves_with_path(state.opt_state)}
    counters = {"step": state.step, "key": state.key, "epoch": np.array(epoch)}
    return {**state.variables, "optimizer": named, **counters}


def from_arrays(fresh: State, arrays: dict[str, Any]) -> State:
    """`fresh` carried forward to a checkpoint."""
    stored = arrays["optimizer"]
    opt_state = jax.tree.map_with_path(lambda path, _: stored[path[-1].name], fresh.opt_state)
    state = _with_variables(fresh, arrays["params"], arrays["batch_stats"])
    return state.replace(opt_state=opt_state, step=arrays["step"], key=arrays["key"])


def warm_started(fresh: State, classes: tuple[str, ...], parent: Trained) -> State:
    """`fresh` with the parent's weights, but its own last layer if the classes differ."""
    variables = jax.device_get(parent.variables)
    params, last = dict(variables["params"]), list(fresh.model.architecture.layers(1))[-1]
    if set(classes) == set(parent.classes):
        order = [parent.classes.index(name) for name in classes]
        params[last] = jax.tree.map(lambda leaf: leaf[..., order], params[last])
    else:
        params[last] = fresh.variables["params"][last]
    return _with_variables(fresh, params, variables.get("batch_stats", {}))


def _with_variables(state: State, params: Any, batch_stats: Any) -> State:
    weights = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(params)])
    return state.replace(weights=weights, batch_stats=batch_stats)
