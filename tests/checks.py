"""Assertions and look-ups that several test modules need."""

from pathlib import Path

import jax
import numpy as np

from lenet_jax.runs.checkpoints import load_checkpoint
from lenet_jax.runs.folder import find_checkpoint

ROOT = Path(__file__).parent.parent


def assert_close(actual, expected, tolerance=1e-5):
    """Trees equal to within `tolerance` of their largest value."""
    scale = max(float(np.abs(leaf).max()) for leaf in jax.tree.leaves(expected))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=tolerance * scale), actual, expected
    )


def saved_arrays(path):
    return load_checkpoint(find_checkpoint(Path(path)))[1]


def assert_same_run(one, other):
    jax.tree.map(np.testing.assert_array_equal, saved_arrays(one), saved_arrays(other))
