"""From a request to a job: start the devices, find or make the run's folder, and lock it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import jax

from lenet_jax import devices
from lenet_jax.errors import InputError, argument
from lenet_jax.runs.folder import dated
from lenet_jax.runs.trained import load_run
from lenet_jax.training.job import Job
from lenet_jax.training.report import Report
from lenet_jax.training.request import Request
from lenet_jax.training.resuming import find_resumption, resumed_job, run_to_resume
from lenet_jax.training.starting import new_job, new_recipe, new_splits

type Place = str | os.PathLike[str]


@contextlib.contextmanager
def launched(
    request: Request,
    ckpt_dir: Path,
    init_from: Place | None,
    resume: Place | bool,
    report: Report,
) -> Iterator[Job]:
    """A job whose folder no other process can train meanwhile."""
    if resume and init_from:
        raise InputError(f"give {argument('resume')} or {argument('init_from')}, not both")
    if resume:
        run = run_to_resume(resume, ckpt_dir)
        is_cluster = jax.distributed.is_initialized()
        with contextlib.nullcontext() if is_cluster and jax.process_index() else run.locked():
            resumption = find_resumption(run, request)
            description = resumption.description
            for damage in resumption.damage:
                report.warn(f"{damage}; falling back to epoch {resumption.epoch}")
            # The order of a sum, and so its last bits, depend on the number of devices.
            is_same_kind = description.platform == "cpu" and not is_cluster
            _start(description.devices if is_same_kind else None, report)
            if (description.platform, description.devices) != (
                jax.default_backend(),
                jax.device_count(),
            ):
                report.warn(
                    "the run began on other devices, so its sums will now round differently"
                )
            job = resumed_job(run, resumption, request, report.progress)
            with job.charted(request.tensorboard):
                yield job
        return
    _start(None, report)
    parent = load_run(init_from, request.model) if init_from else None
    recipe = new_recipe(request, parent)
    splits = new_splits(recipe, request, parent, report.progress)
    job = new_job(recipe, splits, request, ckpt_dir / dated(request.name or recipe.name), parent)
    with job.locked(), job.charted(request.tensorboard):
        yield job


def _start(cpu_devices: int | None, report: Report) -> None:
    devices.start(cpu_devices)
    if devices.started_too_late():
        report.warn(
            "JAX had already started, so training runs on one CPU device and not on one for each "
            "core, which on two cores takes about 1.4 times as long. To avoid that, call "
            "lenet_jax.devices.start() before anything uses JAX"
        )
