"""Running the step over a dataset that stays on the devices, a bounded chunk of steps at a time."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Int

from lenet_jax import devices, kernels
from lenet_jax.kernels import tuning
from lenet_jax.layers.sharing import Share
from lenet_jax.training.state import State
from lenet_jax.training.step import train_step

PADDING = -1
"""Stands for no example in a batch of indices."""

type Data = tuple[Array, Array]
"""All the training images and their labels, on every device."""
type Step = Callable[[State, Data, Array, bool], tuple[State, Array]]


def shuffled_batches(
    seed: int, epoch: int, examples: Int[np.ndarray, " count"], batch_size: int
) -> Int[np.ndarray, "steps batch"]:
    """Each of the indices in `examples` once. The order depends on nothing but the arguments,
    which is what lets a resumed run match an unbroken one."""
    batch_size = min(batch_size, len(examples))
    order = np.random.default_rng([seed, epoch]).permutation(examples).astype(np.int32)
    order = np.pad(order, (0, -len(order) % batch_size), constant_values=PADDING)
    return order.reshape(-1, batch_size)


def step_on_batch(
    state: State, data: Data, batch: Int[Array, " batch"], on_cpu: bool
) -> tuple[State, Array]:
    """One device's part in a step on the examples that `batch` lists."""
    device_count = lax.axis_size(devices.AXIS)
    axis_name = devices.AXIS if device_count > 1 else None
    device, size = lax.axis_index(axis_name) if axis_name else 0, len(batch) // device_count
    rows = batch.reshape(device_count, size)[device]
    images, labels = (kernels.take_rows(array, jnp.maximum(rows, 0)) for array in data)
    can_be_cut = on_cpu and state.network.is_divisible and not state.collections
    piece = tuning.gradient_piece(state.network.cost, size) if can_be_cut else None
    share = Share(rows != PADDING, device * size + jnp.arange(size), axis_name, piece)
    return train_step(state, images, labels, share)


def train_epoch(
    state: State,
    data: Data,
    batches: Int[np.ndarray, "steps ... batch"],
    mesh: Mesh,
    step: Step = step_on_batch,
) -> Iterator[tuple[State, np.ndarray]]:
    """Train on `batches`, yielding after each chunk of them the state and its steps' losses."""
    run_chunk = compiled_chunk(mesh, step)
    for chunk, real_steps in _chunks(state, batches, mesh):
        state, losses = run_chunk(state, data, *devices.place((chunk, np.int32(real_steps)), mesh))
        yield state, np.asarray(losses)[:real_steps]


@functools.cache
def compiled_chunk(mesh: Mesh, step: Step = step_on_batch) -> Any:
    """The jitted function (state, data, batches, how many of them are real) -> (state, losses)."""
    on_cpu = devices.is_cpu(mesh)

    def train_chunk(state: State, data: Data, batches: Array, count: Array) -> tuple[State, Array]:
        def take_step(state: State, batch: Array) -> tuple[State, Array]:
            return step(state, data, batch, on_cpu)

        return kernels.scan_first(take_step, state, batches, count, on_cpu)

    return devices.compile_over(mesh, train_chunk, PartitionSpec(), PartitionSpec())


def _chunks(state: State, batches: np.ndarray, mesh: Mesh) -> Iterator[tuple[np.ndarray, int]]:
    """Chunks of one shape, padded as need be, and how many of each one's steps are real."""
    if not state.network.is_divisible and PADDING in batches[-1]:
        # This network would see the padding, so the short batch gets a compilation of its own.
        yield from _chunks(state, batches[:-1], mesh)
        yield batches[-1:, batches[-1] != PADDING], 1
        return
    steps, examples = len(batches), math.prod(batches.shape[1:])
    length = tuning.steps_per_call(state.network.cost, steps, examples, devices.is_cpu(mesh))
    filling = np.zeros((batches.ndim, 2), int)
    filling[0, 1], filling[-1, 1] = -steps % length, -batches.shape[-1] % mesh.size
    batches = np.pad(batches, filling, constant_values=PADDING)
    for first in range(0, steps, length):
        yield batches[first : first + length], min(steps - first, length)
