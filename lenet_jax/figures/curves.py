"""How loss and accuracy moved during one run or several."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lenet_jax.errors import InputError
from lenet_jax.figures.canvas import literal, new_figure
from lenet_jax.runs.folder import Run, runs_meant_by

Runs = str | os.PathLike[str] | Sequence[Run | str | os.PathLike[str]]
"""A run, a sweep or a folder of runs (its newest), or a list of those."""

_SETS: dict[str, tuple[str, Any]] = {
    "": ("training", ":"),
    "test_": ("test", "-"),
    "val_": ("validation", "--"),
}
_MOST_POINTS = 100_000


def curves(runs: Runs) -> Figure:
    """Loss and accuracy by epoch."""
    coloured, legend = _coloured(runs)
    figure = new_figure(10, 4 + 0.08 * len(legend))
    loss_axes, accuracy_axes = figure.subplots(1, 2)
    styles = {}
    for run, colour in coloured:
        rows = run.metrics()
        for prefix, (name, dashes) in _SETS.items():
            if rows and all(f"{prefix}acc" in row for row in rows):
                styles[name] = Line2D([], [], color="black", linestyle=dashes, label=name)
                for axes, key in ((loss_axes, "loss"), (accuracy_axes, "acc")):
                    epochs, values = [r["epoch"] for r in rows], [r[prefix + key] for r in rows]
                    axes.plot(epochs, values, dashes, color=colour, marker=".", linewidth=1.2)
    if not styles:
        raise InputError("no epoch has been logged yet")
    loss_axes.set(ylabel="loss", yscale="log")
    accuracy_axes.set(ylabel="accuracy")
    accuracy_axes.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in figure.axes:
        axes.set(xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
    _add_legend(figure, [*styles.values(), *legend])
    return figure


def step_loss(runs: Runs) -> Figure:
    """The training loss at every step, under its running mean."""
    coloured, legend = _coloured(runs)
    figure = new_figure(10, 4 + 0.08 * len(legend))
    axes = figure.subplots()
    for run, colour in coloured:
        losses = run.step_losses().astype(float)
        steps, window = np.arange(1, len(losses) + 1), 1 + len(losses) // 200
        if len(coloured) <= 4:
            shown = slice(None, None, 1 + len(losses) // _MOST_POINTS)
            axes.plot(steps[shown], losses[shown], color=colour, alpha=0.25, linewidth=0.4)
        means = (
            a[: len(a) // window * window].reshape(-1, window).mean(1) for a in (steps, losses)
        )
        axes.plot(*means, color=colour, linewidth=1.3)
    axes.set(xlabel="step", ylabel="training loss", yscale="log")
    axes.grid(alpha=0.3)
    _add_legend(figure, legend)
    return figure


def _coloured(runs: Runs) -> tuple[list[tuple[Run, object]], list[Line2D]]:
    """Each run with its colour, and the key to those. A sweep's seeds share a colour."""
    items = [runs] if isinstance(runs, str | os.PathLike) else runs
    found = [
        r
        for item in items
        for r in ([item] if isinstance(item, Run) else runs_meant_by(Path(item)))
    ]
    names = [
        ", ".join(
            part for part in run.path.resolve().name.split(",") if not part.startswith("seed=")
        )
        for run in found
    ]
    distinct = list(dict.fromkeys(names))
    palette = colormaps["tab10" if len(distinct) <= 10 else "tab20"]
    colours = {name: palette(i % palette.N) for i, name in enumerate(distinct)}
    legend = [
        Line2D([], [], color=colours[n], label=literal(n or "seeds", 48)) for n in distinct[:20]
    ]
    return [(run, colours[name]) for run, name in zip(found, names, strict=True)], legend


def _add_legend(figure: Figure, handles: list[Line2D]) -> None:
    labels = [f" {handle.get_label()}" for handle in handles]  # a leading "_" would hide one
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False, fontsize=8)
