"""Training a run from start to end: `train`, and the loop over epochs inside it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from lenet_jax import devices
from lenet_jax.modules.users import Model
from lenet_jax.recipes import Recipe
from lenet_jax.runs.trained import Trained
from lenet_jax.scoring import Loss
from lenet_jax.training.epoch import shuffled_batches, train_epoch
from lenet_jax.training.job import Job
from lenet_jax.training.launching import Place, launched
from lenet_jax.training.report import Report, reporting
from lenet_jax.training.request import request_of
from lenet_jax.training.signals import Stop, StoppedError, stop_on_signal


class Row(dict[str, float]):
    """A logged epoch's figures, as in `metrics.jsonl`, with the weights that gave them."""

    variables: dict[str, Any]


type Callback = Callable[[Row], object]


def train(
    recipe: Recipe | str | None = None,
    ckpt_dir: Place = "ckpt",
    *,
    model: Model | None = None,
    optimizer: optax.GradientTransformation | str | None = None,
    loss: Loss | str | None = None,
    variables: Mapping[str, Any] | None = None,
    init_from: Place | None = None,
    resume: Place | bool = False,
    config: Place | None = None,
    name: str | None = None,
    tensorboard: bool = False,
    callback: Callback | None = None,
    verbose: bool = True,
    cluster: devices.Cluster | None = None,
    **settings: Any,
) -> Trained:
    """Train a network in a new folder under `ckpt_dir`, and give the result.

    With a validation set, that is the epoch which did best on it.

    Args:
        recipe: A `Recipe` or the name of one; the default is "lenet".
        model: A Flax Linen module to train in place of the recipe's network.
        optimizer: A name such as "sgd", or any Optax optimiser.
        loss: A name, or a function of logits and class numbers that gives a value per example.
        variables: Weights to start from.
        init_from: A run to fine-tune.
        resume: A run to continue, or True for the newest in `ckpt_dir`.
        config: A TOML file of settings, which any others override.
        name: A label for the run.
        tensorboard: Whether to write curves for TensorBoard too.
        callback: Called with each logged epoch's `Row`.
        verbose: Whether to print, and to show progress.
        cluster: This process's place among several hosts.
        settings: Any field of `Recipe`, such as `epochs=5`. `data`, `test_data` and
            `validation_data` may each be a name, a path or a pair of arrays (images, labels).
    """
    own = {"model": model, "optimizer": optimizer, "loss": loss, "variables": variables}
    request = request_of(recipe, config, tensorboard, name=name, **own, **settings)
    if cluster:
        devices.start(cluster=cluster)
    with (
        reporting(verbose and not (cluster and jax.process_index())) as report,  # one host speaks
        launched(request, Path(ckpt_dir), init_from, resume, report) as job,
        stop_on_signal() as stop,
    ):
        try:
            report.introduce(job)
            run_epochs(job, report, stop, callback)
        except StoppedError as stopped:
            job.save()
            report.stopped(job)
            stopped.folder = job.run and job.run.path
            raise
        report.finished(job)
    return job.trained(Path(ckpt_dir))


def run_epochs(job: Job, report: Report, stop: Stop, callback: Callback | None = None) -> None:
    """Train `job` to its last epoch, logging and saving on the way."""
    recipe, examples = job.recipe, job.splits.train
    mesh = devices.mesh(single=not job.state.network.is_divisible)
    state = devices.place(job.state, mesh)
    data = devices.place((examples.images, examples.labels), mesh)
    record(job, report, stop, callback)  # a run that was stopped while it evaluated owes that row
    while not job.is_finished():
        epoch = job.epoch + 1
        if job.splits.fresh and epoch > 1:
            examples = job.splits.fresh(epoch)
            data = devices.place((examples.images, examples.labels), mesh)
        batches = shuffled_batches(recipe.seed, epoch, job.splits.order, recipe.batch_size)
        losses = []
        for chunk in train_epoch(state, data, batches, mesh):
            state, chunk_losses = chunk
            losses.extend(chunk_losses)
            report.stepped((epoch - 1) * len(batches) + len(losses), state.total_steps)
            stop.check_together()
        job.finish_epoch(state, np.array(losses))
        record(job, report, stop, callback)


def record(job: Job, report: Report, stop: Stop, callback: Callback | None = None) -> None:
    """Evaluate and save the job's last finished epoch, if it is due for either."""
    row = None
    if job.is_due_for_logging():
        row = Row(job.log(stop.check))
        row.variables = jax.tree.map(np.array, job.state.variables)
        report.logged(row)
    if job.is_due_for_saving():
        job.save()
    if row and callback:
        callback(row)
