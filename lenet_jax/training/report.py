"""What a run prints as it goes."""

import contextlib
import time
import warnings
from collections.abc import Iterator

import jax

from lenet_jax import devices
from lenet_jax.data.splits import Splits
from lenet_jax.output import terminal
from lenet_jax.output.layers import show_layers
from lenet_jax.output.text import shortened
from lenet_jax.runs.folder import Metrics
from lenet_jax.training.job import Job

_MOST_CLASSES_LISTED = 62


class Report:
    """Prints unless it is not `verbose`. Even then, what could mislead is given as a warning."""

    def __init__(self, verbose: bool, progress: terminal.Progress) -> None:
        self.verbose, self.progress = verbose, progress
        self._started = time.monotonic()

    def warn(self, text: str) -> None:
        """Something that the user did not ask for, and should know."""
        terminal.remark(f"warning: {text}") if self.verbose else warnings.warn(text, stacklevel=2)

    def introduce(self, job: Job) -> None:
        """The devices, the data and the network, before any training."""
        if not job.state.network.is_divisible and jax.device_count() > 1:
            self.warn(
                f"{job.description.supplied['model']} mixes the examples of a batch, or draws "
                "random numbers, other than by nn.BatchNorm and nn.Dropout, so it trains on one "
                "device"
            )
        if not self.verbose:
            for remark in job.splits.remarks if job.run else ():
                self.warn(remark)
            return
        assert job.run
        if job.epoch == job.recipe.epochs or job.is_out_of_patience():
            terminal.say(f"{job.run.path} has finished its {job.epoch} epochs")
        elif job.epoch:
            terminal.say(f"Resuming {job.run.path} after epoch {job.epoch}")
        elif job.description.init_from:
            terminal.say(f"Starting from {job.description.init_from}")
        terminal.say(f"Device: {devices.describe()}")
        show_data(job.splits)
        if not job.epoch:
            terminal.say(f"Run: {job.run.path}")
            self._show_network(job)
            is_fresh = not (job.description.init_from or "variables" in job.description.supplied)
            if before := job.measure(["test"], lambda: None):
                terminal.say(f"{'untrained' if is_fresh else 'inherited'}  {_cells(before)}")
        self._started = time.monotonic()

    def stepped(self, step: int, total: int) -> None:
        """Move the bar. A log has the epochs' rows instead."""
        if terminal.is_watched():
            self.progress("Training", step, total)

    def logged(self, row: Metrics) -> None:
        """An epoch's row."""
        if self.verbose:
            terminal.say(_cells(row))

    def stopped(self, job: Job) -> None:
        """What an interruption has left."""
        if self.verbose:
            terminal.say(
                f"Stopped; epoch {job.epoch} is saved." if job.epoch else "Stopped in epoch 1."
            )

    def finished(self, job: Job) -> None:
        """The time taken, and where the run is."""
        if self.verbose and job.run:
            seconds = time.monotonic() - self._started
            if job.epoch < job.recipe.epochs:
                terminal.say(f"Stopped early: {job.epoch - (job.best or 0)} epochs were no better.")
            for row in (row for row in job.rows if row["epoch"] == job.best):
                terminal.say(f"The best on the validation set, which is used: {_cells(row)}")
            terminal.say(f"Finished in {seconds:.1f} s. Saved in {job.run.path}")

    def _show_network(self, job: Job) -> None:
        if "model" not in job.description.supplied:
            return show_layers(job.recipe.network, len(job.description.classes))
        sizes = {n: sum(x.size for x in jax.tree.leaves(p)) for n, p in job.state.params.items()}
        rows = [
            (name, f"{size:,}") for name, size in (*sizes.items(), ("total", sum(sizes.values())))
        ]
        terminal.table((job.description.supplied["model"], "parameters"), rows)


@contextlib.contextmanager
def reporting(verbose: bool) -> Iterator[Report]:
    """A report, with a progress bar if it is `verbose`."""
    with terminal.progress_bar(verbose) as bar:
        yield Report(verbose, bar)


def show_data(splits: Splits) -> None:
    """Which folder, arrays or rows became which set, and what the training set holds."""
    for name, dataset in splits.sets.items():
        origin = f" ({splits.origins[name]})" if name in splits.origins else ""
        terminal.say(f"Data: {len(dataset):,} {name}{origin}")
    for remark in splits.remarks:
        terminal.say(remark)
    train, preparation = splits.train, splits.preparation
    height, width, channels = train.images.shape[1:]
    about = [f"{height}x{width}x{channels}", "colour" if channels == 3 else "grey"]
    if preparation.levels:
        about.append("floats from {:.4g} for black to {:.4g} for white".format(*preparation.levels))
    if preparation.kind == "digit":
        about.append("digits framed as MNIST's are")
    terminal.say(f"Images: {', '.join(about)}")
    if train.has_class_labels:
        counted = [
            f"{shortened(n, 40)} ({c:,})" for n, c in zip(train.classes, train.counts, strict=True)
        ]
        more = len(counted) - _MOST_CLASSES_LISTED
        listed = ", ".join(counted[:_MOST_CLASSES_LISTED]) + f" and {more:,} more" * (more > 0)
        terminal.say(f"{len(counted):,} classes: {listed}")


def _cells(row: Metrics) -> str:
    styles = {name: "3d" if name == "epoch" else ".2%" if "acc" in name else ".4f" for name in row}
    return "  ".join(f"{name} {value:{styles[name]}}" for name, value in row.items())
