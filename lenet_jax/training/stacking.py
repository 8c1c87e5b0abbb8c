"""Several runs that differ only in seed, rate and decay, trained at once under `jax.vmap`."""

from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jaxtyping import Array, Int

from lenet_jax import devices
from lenet_jax.output.terminal import no_progress
from lenet_jax.training.epoch import Data, shuffled_batches, step_on_batch, train_epoch
from lenet_jax.training.job import DivergedError, Job
from lenet_jax.training.loop import record
from lenet_jax.training.report import Report
from lenet_jax.training.signals import Stop, StoppedError
from lenet_jax.training.state import State


def stack(states: Sequence[State]) -> State:
    """Several runs' states as one, with a leading axis over the runs."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *states)


def unstack(stacked: State) -> list[State]:
    """Each run's state, on the host."""
    host = jax.device_get(stacked)
    return [jax.tree.map(lambda leaf, i=i: leaf[i, ...], host) for i in range(len(host.step))]


def stacked_step(
    stacked: State, data: Data, batches: Int[Array, "runs batch"], on_cpu: bool
) -> tuple[State, Array]:
    """A step of each run on a batch of its own."""

    def step(state: State, batch: Array) -> tuple[State, Array]:
        return step_on_batch(state, data, batch, on_cpu)

    if len(batches) > 1:
        return jax.vmap(step)(stacked, batches)
    # One run goes without `vmap`, so that it comes out bit for bit as it would alone.
    alone = jax.tree.map(lambda leaf: leaf[0], (stacked, batches))
    return jax.tree.map(lambda leaf: leaf[None], step(*alone))


def run_together(jobs: Sequence[Job], stop: Stop) -> Iterator[float]:
    """`loop.run_epochs` for all the jobs, yielding the share done. One that diverges, or runs out
    of patience, drops out."""
    recipe, splits, mesh = jobs[0].recipe, jobs[0].splits, devices.mesh()
    stacked = devices.place(stack([job.state for job in jobs]), mesh)
    data = devices.place((splits.train.images, splits.train.labels), mesh)
    alive, silent = dict(enumerate(jobs)), Report(False, no_progress)
    for job in jobs:
        job.blocks = jobs[0].blocks
    try:
        for job in jobs:
            record(job, silent, stop)
        for epoch in range(jobs[0].epoch + 1, recipe.epochs + 1):
            if not (alive := {i: job for i, job in alive.items() if not job.is_finished()}):
                return
            seeds = [job.recipe.seed for job in jobs]
            orders = {
                s: shuffled_batches(s, epoch, splits.order, recipe.batch_size) for s in set(seeds)
            }
            batches, losses = np.stack([orders[seed] for seed in seeds], 1), []
            for chunk in train_epoch(stacked, data, batches, mesh, stacked_step):
                stacked, chunk_losses = chunk
                losses.extend(chunk_losses)
                yield (epoch - 1 + len(losses) / len(batches)) / recipe.epochs
                stop.check_together()
            states, losses = unstack(stacked), np.array(losses)
            for i, job in list(alive.items()):
                try:
                    job.finish_epoch(states[i], losses[:, i])
                    record(job, silent, stop)
                except DivergedError:
                    del alive[i]
    except StoppedError:
        for job in alive.values():
            job.save()
        raise
