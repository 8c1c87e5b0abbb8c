"""Running the step over a dataset that stays on the devices, a bounded chunk of steps at a time."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Int

from lenet_jax import devices
from lenet_jax.architecture import Architecture, summarize
from lenet_jax.training.step import State, train_step

PADDING = -1
"""Stands for no example in a batch of indices."""

_CHUNK_PRODUCTS = {True: 1e10, False: 1e12}
"""Forward multiply-adds in one chunk, on CPU and otherwise: about a second's work at most."""
_CHUNK_STEPS = 2048
_GPU_UNROLL = 4
_PIECE = 64


def shuffled_batches(
    seeds: Sequence[int], epoch: int, examples: int, batch_size: int
) -> Int[np.ndarray, "runs steps batch"]:
    """For each seed, every example's index once. The order depends on nothing but the arguments,
    which is what lets a resumed run match an unbroken one."""
    batch_size = min(batch_size, examples)
    orders = {s: np.random.default_rng([s, epoch]).permutation(examples) for s in set(seeds)}
    order = np.array([orders[seed] for seed in seeds], np.int32)
    order = np.pad(order, ((0, 0), (0, -examples % batch_size)), constant_values=PADDING)
    return order.reshape(len(seeds), -1, batch_size)


def stack(states: Sequence[State], mesh: Mesh) -> State:
    """Several runs' states as one on the mesh, with a leading axis over the runs."""
    return devices.place(jax.tree.map(lambda *leaves: np.stack(leaves), *states), mesh)


def unstack(stacked: State) -> list[State]:
    """Each run's state, on the host."""
    host = jax.device_get(stacked)
    return [jax.tree.map(lambda leaf, i=i: leaf[i, ...], host) for i in range(len(host.step))]


def train_epoch(
    stacked: State,
    data: tuple[Array, Array],
    batches: Int[np.ndarray, "runs steps batch"],
    mesh: Mesh,
) -> Iterator[tuple[State, np.ndarray]]:
    """Train on `batches`, yielding after each chunk the state and the (runs, steps) losses."""
    runs, steps, batch_size = batches.shape
    model, on_cpu = stacked.model, devices.is_cpu(mesh)
    products = sum(row.products for row in summarize(model.architecture, model.num_classes))
    longest = min(_CHUNK_PRODUCTS[on_cpu] / (products * batch_size * runs), _CHUNK_STEPS)
    chunks = min(math.ceil(steps / longest), steps)
    unroll = 1 if on_cpu or runs > 1 else _GPU_UNROLL
    # Chunks of one length need one compilation; the few steps of padding change nothing.
    length = math.ceil(steps / chunks / unroll) * unroll
    pieces = _pieces(model.architecture, -(-batch_size // mesh.size)) if on_cpu else 1
    padding = ((0, 0), (0, -steps % length), (0, -batch_size % (mesh.size * pieces)))
    batches = np.pad(batches, padding, constant_values=PADDING)
    run_chunk = compiled_chunk(mesh, unroll, pieces)
    for first in range(0, steps, length):
        chunk = devices.place(batches[:, first : first + length], mesh)
        stacked, losses = run_chunk(stacked, *data, chunk)
        yield stacked, np.asarray(losses)[:, : steps - first]


@functools.cache
def compiled_chunk(mesh: Mesh, unroll: int = 1, pieces: int = 1) -> Any:
    """The jitted function (stacked state, images, labels, batches) -> (stacked state, losses)."""
    axis_name = devices.AXIS if mesh.size > 1 else None

    def train_chunk(stacked: State, images: Array, labels: Array, batches: Array) -> Any:
        def step(state: State, batch: Array) -> tuple[State, Array]:
            own = batch.reshape(mesh.size, -1)[lax.axis_index(axis_name) if axis_name else 0]
            rows = jnp.maximum(own, 0)
            pixels = _take(images.reshape(len(images), -1), rows).reshape(-1, *images.shape[1:])
            batch_labels, mask = _take(labels, rows), own != PADDING
            new, loss = train_step(state, pixels, batch_labels, mask, axis_name, pieces)
            real = batch[0] != PADDING
            keep = jax.tree.map(lambda a, b: a if a is b else jnp.where(real, a, b), new, state)
            return keep, loss

        def scan(state: State, batches: Array) -> tuple[State, Array]:
            return lax.scan(step, state, batches, unroll=unroll)

        if len(batches) > 1:
            return jax.vmap(scan)(stacked, batches)
        alone = jax.tree.map(lambda leaf: leaf[0], (stacked, batches))
        return jax.tree.map(lambda leaf: leaf[None], scan(*alone))

    return devices.compile_over(mesh, train_chunk, PartitionSpec(), PartitionSpec())


def _pieces(network: Architecture, examples: int) -> int:
    """Into how many pieces to cut a core's share of a batch, so that its windows fit the cache."""
    coupled = any(c.batch_norm for c in network.convs) or any(d.dropout for d in network.hidden)
    return 1 if coupled or not network.convs or examples <= 4 * _PIECE else examples // _PIECE


def _take(array: Array, rows: Array) -> Array:
    return array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
