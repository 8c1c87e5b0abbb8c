"""Applying a function of a batch to any number of examples, a block of one shape at a time."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from lenet_jax import devices, kernels
from lenet_jax.kernels import tuning


class Block(NamedTuple):
    """Rows of some arrays, shared among this host's devices."""

    arrays: list[Any]
    real: int
    """How many of the rows are real; zeros fill up the last block."""
    piece: int
    """How many rows a device takes at a time."""


def blocks_of(arrays: Sequence[np.ndarray], cost: tuning.Cost) -> Iterator[Block]:
    """Images, and any arrays that go with them, in blocks that share one compilation."""
    examples, height, width, _ = arrays[0].shape
    mesh = devices.mesh(local=True)
    each, piece = tuning.evaluation_block(cost, examples, height * width, devices.is_cpu(mesh))
    if examples <= 2 * piece:  # not worth waking a second device
        mesh = devices.mesh(single=True)
    size = mesh.size * each
    for first in range(0, examples, size):
        block, count = (
            [array[first : first + size] for array in arrays],
            min(size, examples - first),
        )
        if count < size:
            block = [np.pad(a, [(0, size - count)] + [(0, 0)] * (a.ndim - 1)) for a in block]
        yield Block(devices.place(block, mesh, PartitionSpec(devices.AXIS)), count, piece)


def map_blocks(function: Callable[..., Any], constants: Any, blocks: Iterable[Block]) -> Any:
    """`function(constants, *arrays)` for every real row of `blocks`, as NumPy arrays."""
    constants = jax.tree.map(np.asarray, constants)  # quicker to hand over than to place first
    results, examples = [], 0
    for arrays, count, piece in blocks:
        results.append(_compiled(function, arrays[0].sharding.mesh, piece)(constants, arrays))
        examples += count
        jax.block_until_ready(results[-3:-2])  # bounds both memory and the wait after Ctrl-C
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:examples], *results)


@functools.cache
def _compiled(function: Callable[..., Any], mesh: Mesh, piece: int) -> Any:
    def of_block(constants: Any, arrays: list[Any]) -> Any:
        pieces = kernels.in_pieces(lambda rows: function(constants, *rows), arrays, piece)
        return jax.tree.map(lambda result: result.reshape(-1, *result.shape[2:]), pieces)

    shared = PartitionSpec(devices.AXIS)
    return devices.compile_over(mesh, of_block, (PartitionSpec(), shared), shared)
