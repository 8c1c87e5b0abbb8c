"""Training state to and from a checkpoint's arrays."""

from typing import Any

import numpy as np

from lenet_jax.data.fingerprints import Seen
from lenet_jax.runs.leaves import from_named_leaves, named_leaves
from lenet_jax.runs.weights import weights_from_arrays, weights_to_arrays
from lenet_jax.training.state import State


def to_arrays(state: State, epoch: int, seen: Seen) -> dict[str, Any]:
    """What a checkpoint holds."""
    return {
        **weights_to_arrays(state.network, state.variables),
        "optimizer": named_leaves(state.opt_state),
        "seen": {name: listed for name, listed in seen._asdict().items() if len(listed)},
        **{"step": state.step, "key": state.key, "epoch": np.array(epoch)},
    }


def from_arrays(fresh: State, arrays: dict[str, Any], origin: object) -> State:
    """`fresh` carried forward to a checkpoint."""
    collections = dict(weights_from_arrays(fresh.network, arrays, origin))
    mismatch = f"this is not the optimiser that {origin} was trained with"
    return fresh.replace(
        params=collections.pop("params"),
        collections=collections,
        opt_state=from_named_leaves(fresh.opt_state, arrays["optimizer"], mismatch),
        step=arrays["step"],
        key=arrays["key"],
    )
