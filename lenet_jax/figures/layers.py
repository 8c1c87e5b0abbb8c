"""A network's layers in a row, with each map before and after its pool."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from lenet_jax.architecture import Architecture, LayerSummary, summarize
from lenet_jax.figures.canvas import new_figure, shape_in_words


def diagram(architecture: Architecture, num_classes: int = 10) -> Figure:
    """The layers from left to right, with their shapes and parameters."""
    layers = summarize(architecture, num_classes)
    stages, total = [*_stages(layers)], sum(layer.parameters for layer in layers)
    figure = new_figure(1.5 * len(stages), 3.3, f"{total:,} parameters")
    axes = figure.subplots()
    tallest = max(stage.shape[0] for stage in stages if len(stage.shape) == 3)
    for x, stage in enumerate(stages):
        _draw_values(axes, x, stage.shape, tallest)
        if x:
            axes.annotate("", (x - 0.38, 0), (x - 0.62, 0), arrowprops={"arrowstyle": "->"})
        axes.text(x, 0.6, f"{stage.name}\n{shape_in_words(stage.shape)}", ha="center", size=10)
        count = [f"{stage.parameters:,} parameters"] * bool(stage.parameters)
        axes.text(
            x,
            -0.56,
            "\n".join(stage.description.split(", ") + count),
            ha="center",
            va="top",
            size=8,
        )
    axes.set(xlim=(-0.5, len(stages) - 0.5), ylim=(-1.1, 0.85), aspect="equal")
    axes.set_axis_off()
    return figure


def _stages(layers: list[LayerSummary]) -> Iterator[LayerSummary]:
    for layer in layers:
        if not layer.unpooled:
            yield layer
            continue
        convolution, _, pool = layer.description.rpartition(", ")
        yield layer._replace(description=convolution, shape=layer.unpooled)
        yield layer._replace(
            name=layer.name.replace("conv", "pool"), description=f"2x2 {pool}", parameters=0
        )


def _draw_values(axes: Axes, x: int, shape: tuple[int, ...], tallest: int) -> None:
    if len(shape) == 1:
        tall = 0.1 * math.log2(shape[0] + 1)
        axes.add_patch(Rectangle((x - 0.05, -tall / 2), 0.1, tall, fc="#fce5cd", ec="#b45f06"))
        return
    side, sheets = 0.06 + 0.48 * shape[0] / tallest, min(shape[2], 8)
    for shift in (np.arange(sheets)[::-1] - (sheets - 1) / 2) * 0.03:
        corner = (x - side / 2 + shift, shift - side / 2)
        axes.add_patch(Rectangle(corner, side, side, fc="#cfe2f3", ec="#1f4e79"))
