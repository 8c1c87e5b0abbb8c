"""How many of LeNet's weights can go? Zero the smallest, and train the rest (Han et al., 2015)."""

from typing import Any

import jax
import numpy as np
import optax

import lenet_jax


def largest(params: Any, share: float) -> Any:
    """True for that share of all kernels' weights which are largest, and for every bias."""
    kernels = [np.abs(leaf).ravel() for leaf in jax.tree.leaves(params) if leaf.ndim > 1]
    threshold = np.quantile(np.concatenate(kernels), 1 - share)
    return jax.tree.map(lambda leaf: (np.abs(leaf) >= threshold) | (leaf.ndim == 1), params)


def masked(tree: Any, mask: Any) -> Any:
    return jax.tree.map(lambda leaf, keep: leaf * keep, tree, mask)


run = lenet_jax.train("quick", verbose=False)
print(f"kept 100.0%: accuracy {run.history[-1]['test_acc']:.2%}")
for share in (0.3, 0.1):
    mask = largest(run.variables["params"], share)
    # The optimiser's last stage drops every update to a pruned weight, so it stays at zero.
    keep_pruned = optax.stateless(lambda updates, _, mask=mask: masked(updates, mask))
    run = lenet_jax.train(
        variables={"params": masked(run.variables["params"], mask)},
        optimizer=optax.chain(optax.adam(1e-3), keep_pruned),
        epochs=2,
        verbose=False,
    )
    kernels = [leaf for leaf in jax.tree.leaves(run.variables["params"]) if leaf.ndim > 1]
    kept = sum(map(np.count_nonzero, kernels)) / sum(kernel.size for kernel in kernels)
    print(f"kept {kept:6.1%}: accuracy {run.history[-1]['test_acc']:.2%}")
