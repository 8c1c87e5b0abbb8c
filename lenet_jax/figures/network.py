"""The network itself: its shape, its first filters, and what each layer makes of an image."""

import math
from typing import Any

import jax
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from lenet_jax.architecture import Architecture, summarize
from lenet_jax.figures.canvas import literal, new_figure, show_image
from lenet_jax.runs.trained import Trained
from lenet_jax.scoring import scale_input


def filters(trained: Trained, most: int = 64) -> Figure:
    """The first layer's weights as pictures: its kernels, or a dense layer's first units."""
    network = trained.recipe.network
    name = next(iter(network.layers(1)))
    kernel = np.asarray(trained.variables["params"][name]["kernel"])
    maps = kernel[:, :, 0] if network.convs else kernel.reshape(*network.size, -1)
    mosaic, limit = _mosaic(maps[..., :most], 8), np.abs(maps[..., :most]).max()
    figure = new_figure(9, 1.2 + 7 * len(mosaic) / mosaic.shape[1], f"The weights of {name}")
    axes = figure.subplots()
    show_image(axes, mosaic, cmap="RdBu_r", vmin=-limit, vmax=limit)
    figure.colorbar(axes.images[0], shrink=0.8)
    return figure


def activations(trained: Trained, image: np.ndarray) -> Figure:
    """Each layer's output for one (height, width, 1) image."""

    def capture(variables: Any, image: Any) -> Any:
        inputs = scale_input(trained.recipe, image)
        return trained.model.apply(variables, inputs, capture_intermediates=True)[1]

    captured = jax.device_get(jax.jit(capture)(trained.variables, image))["intermediates"]
    *layers, _ = summarize(trained.recipe.network, len(trained.classes))
    panels = [image[..., 0]]
    for layer in layers[1:]:
        output = captured[layer.name]["__call__"][0][0]
        panels.append(
            _mosaic(output, 16) if output.ndim == 3 else _mosaic(output[None, None], 64, 0)
        )
    heights = [min(max(9 * len(panel) / panel.shape[1], 0.3), 2.2) for panel in panels]
    heights = [1.1, *heights[1:], 1.3]
    figure = new_figure(9, sum(heights) + 0.45 * len(heights))
    *rows, last = figure.subplots(len(heights), height_ratios=heights)
    for axes, layer, panel in zip(rows, layers, panels, strict=True):
        show_image(axes, panel, cmap="gray" if layer.name == "input" else colormaps["viridis"])
        axes.set_title(f"{layer.name}: {layer.description} ({_shape(layer.shape)})", size=9)
    chances = np.asarray(trained.probabilities(image))
    likeliest = np.sort(np.argsort(-chances)[:10])
    last.bar(range(len(likeliest)), chances[likeliest])
    last.set_xticks(
        range(len(likeliest)), [literal(trained.classes[i], 12) for i in likeliest], size=8
    )
    last.set(ylim=(0, 1), ylabel="probability")
    return figure


def diagram(architecture: Architecture, num_classes: int = 10) -> Figure:
    """The layers from left to right, with their shapes and parameters."""
    layers = summarize(architecture, num_classes)
    total = sum(layer.parameters for layer in layers)
    figure = new_figure(1.7 * len(layers), 3.5, f"{total:,} parameters")
    axes = figure.subplots()
    for x, layer in enumerate(layers):
        if len(layer.shape) == 3:
            side, sheets = (
                0.12 + 0.42 * layer.shape[0] / architecture.size[0],
                min(layer.shape[2], 8),
            )
            for shift in (np.arange(sheets)[::-1] - (sheets - 1) / 2) * 0.03:
                corner = (x - side / 2 + shift, shift - side / 2)
                axes.add_patch(
                    Rectangle(corner, side, side, facecolor="#cfe2f3", edgecolor="#1f4e79")
                )
        else:
            tall = 0.1 * math.log2(layer.shape[-1] + 1)
            axes.add_patch(
                Rectangle(
                    (x - 0.05, -tall / 2), 0.1, tall, facecolor="#fce5cd", edgecolor="#b45f06"
                )
            )
        if x:
            axes.annotate("", (x - 0.36, 0), (x - 0.64, 0), arrowprops={"arrowstyle": "->"})
        axes.text(x, 0.6, f"{layer.name}\n{_shape(layer.shape)}", ha="center", size=10)
        lines = [*layer.description.split(", "), f"{layer.parameters:,} parameters" if x else ""]
        axes.text(x, -0.56, "\n".join(lines), ha="center", va="top", size=8)
    axes.set(xlim=(-0.5, len(layers) - 0.5), ylim=(-1.1, 0.85), aspect="equal")
    axes.set_axis_off()
    return figure


def _mosaic(maps: np.ndarray, across: int, gap: int = 1) -> np.ndarray:
    """(height, width, count) maps side by side, with NaN between them."""
    across = min(across, maps.shape[2])
    padding = ((0, gap), (0, gap), (0, -maps.shape[2] % across))
    padded = np.pad(maps.astype(float), padding, constant_values=np.nan)
    height, width, _ = padded.shape
    return (
        padded.reshape(height, width, -1, across).transpose(2, 0, 3, 1).reshape(-1, across * width)
    )


def _shape(shape: tuple[int, ...]) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, shape))
