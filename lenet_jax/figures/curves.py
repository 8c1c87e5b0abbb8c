"""How loss and accuracy moved during one run or several."""

import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from lenet_jax.errors import InputError
from lenet_jax.figures.canvas import literal, new_figure
from lenet_jax.runs.comparing import Compared, compare
from lenet_jax.runs.folder import Run, runs_meant_by

type Runs = str | os.PathLike[str] | Sequence[Run | str | os.PathLike[str]]
"""A run, a sweep or a folder of runs (its newest), or a list of those."""

_SETS = {
    "": ("training", "#0072b2"),
    "val_": ("validation", "#e69f00"),
    "test_": ("test", "#009e73"),
}
_MOST_POINTS = 100_000


def curves(runs: Runs) -> Figure:
    """Loss and accuracy by epoch. One run's sets differ in colour; several runs do, and each set
    then has panels of its own."""
    coloured, legend = _coloured(runs)
    logs = [(run.metrics(), run.best_epoch(), colour) for run, colour in coloured]
    sets = [p for p in _SETS if any(f"{p}loss" in row for rows, _, _ in logs for row in rows)]
    if not sets:
        raise InputError("no epoch has been logged yet")
    is_alone = len(logs) == 1
    figure = new_figure(10, (4 if is_alone else 6) + 0.16 * len(legend))
    if is_alone:
        panels: Any = np.repeat(figure.subplots(1, 2, squeeze=False).T, len(sets), 1)
    else:
        panels = figure.subplots(2, len(sets), sharex=True, sharey="row", squeeze=False)
    for prefix, column in zip(sets, panels.T, strict=True):
        name, own_colour = _SETS[prefix]
        for axes, key in zip(column, (f"{prefix}loss", f"{prefix}acc"), strict=True):
            for rows, best, colour in logs:
                points = {row["epoch"]: row[key] for row in rows if key in row}
                colour = own_colour if is_alone else colour
                axes.plot([*points], [*points.values()], ".-", color=colour, linewidth=1.2)
                if key == "val_acc" and best in points:
                    axes.plot(best, points[best], "o", color=colour, fillstyle="none", markersize=9)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.grid(alpha=0.3)
        column[0].set(title="" if is_alone else name, xlabel="epoch" * is_alone)
        column[1].set(xlabel="epoch")
    _scale_for_losses(panels[0, 0], "loss")
    panels[1, 0].set(ylabel="accuracy")
    panels[1, 0].yaxis.set_major_formatter(PercentFormatter(1))
    if is_alone:
        figure.suptitle(str(legend[0].get_label()).strip(), size=10)
        legend = [Line2D([], [], color=_SETS[p][1], label=_SETS[p][0]) for p in sets]
    if any(best for _, best, _ in logs):
        ring: dict[str, Any] = {"marker": "o", "fillstyle": "none", "linestyle": ""}
        legend.append(Line2D([], [], color="black", label="the best epoch", **ring))
    _add_legend(figure, legend)
    return figure


def step_loss(runs: Runs) -> Figure:
    """The training loss at every step, under its running mean."""
    coloured, legend = _coloured(runs)
    figure = new_figure(10, 4 + 0.16 * len(legend))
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
    axes.set(xlabel="step")
    _scale_for_losses(axes, "training loss")
    axes.grid(alpha=0.3)
    _add_legend(figure, legend)
    return figure


def _scale_for_losses(axes: Axes, label: str) -> None:
    """Logarithmic, but with plain decimals, and enough of them over any range."""
    axes.set(ylabel=label, yscale="log")
    low, high = axes.get_ylim()
    subs = (1, 2, 5) if high < 1000 * low else (1,)
    axes.yaxis.set_major_locator(MaxNLocator(6) if high < 8 * low else LogLocator(subs=subs))
    axes.yaxis.set_major_formatter(
        lambda value, _: np.format_float_positional(value, 6, fractional=False, trim="-")
    )
    axes.yaxis.set_minor_formatter(NullFormatter())


def _coloured(runs: Runs) -> tuple[list[tuple[Run, object]], list[Line2D]]:
    """Each run with its colour, and the key to those. Runs that differ only in seed share one."""
    items = [runs] if isinstance(runs, str | os.PathLike) else runs
    found = [
        run
        for item in items
        for run in ([item] if isinstance(item, Run) else runs_meant_by(Path(item)))
    ]
    groups: dict[str, list[Compared]] = {}
    for each in compare(found):
        settings = (f"{n} {value or '-'}" for n, value in each.differing.items() if n != "seed")
        groups.setdefault(", ".join([each.name, *settings]), []).append(each)
    palette = colormaps["tab10" if len(groups) <= 10 else "tab20"]
    coloured, legend = [], []
    for number, (name, members) in enumerate(groups.items()):
        colour, label = palette(number % palette.N), literal(name, 130)
        label += f" ({len(members)} runs)" * (len(members) > 1)
        if scores := [each.row["val_acc"] for each in members if "val_acc" in each.row]:
            label += f": validation {statistics.fmean(scores):.2%}"
        coloured += [(each.run, colour) for each in members]
        legend.append(Line2D([], [], color=colour, label=f" {label}"))  # "_" would hide it
    return coloured, legend[:20]


def _add_legend(figure: Figure, handles: list[Line2D]) -> None:
    columns = max(min(150 // max(len(str(each.get_label())) + 8 for each in handles), 4), 1)
    figure.legend(
        handles=handles, loc="outside lower center", ncols=columns, frameon=False, fontsize=8
    )
