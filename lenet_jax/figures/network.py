"""The network itself: its shape, its first filters, and what each layer makes of an image."""

import math
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from lenet_jax.architecture import Architecture, summarize
from lenet_jax.errors import InputError
from lenet_jax.figures.canvas import literal, new_figure, show_image
from lenet_jax.runs.trained import Trained
from lenet_jax.scoring import scale_input

_MOST_LAYERS = 24


def first_kernel(trained: Trained) -> tuple[str, np.ndarray] | None:
    """The layer that looks at the image, and its weights as (height, width, channels, units)."""
    shape, found = trained.network.input_shape, []
    for path, leaf in jax.tree.leaves_with_path(trained.variables["params"]):
        name = jax.tree_util.keystr(path[:-1] or path, simple=True, separator="/")
        if leaf.ndim == 4 and leaf.shape[2] == shape[2]:
            return name, np.asarray(leaf, np.float32)
        if leaf.ndim == 2 and len(leaf) == math.prod(shape):
            found.append((name, np.asarray(leaf, np.float32).reshape(*shape, -1)))
    return next(iter(found), None)


def filters(trained: Trained, most: int = 64) -> Figure:
    """The first layer's weights as pictures: its kernels, or a dense layer's first units."""
    if not (found := first_kernel(trained)):
        raise InputError("no layer of this module has weights that are shaped like pictures")
    name, kernel = found[0], found[1][..., :most]
    mosaic = np.dstack([_mosaic(maps, 8) for maps in np.moveaxis(kernel, 2, 0)])
    limit, title = np.abs(kernel).max(), f"The weights of {literal(name, 40)}"
    figure = new_figure(9, 1.2 + 7 * len(mosaic) / mosaic.shape[1], title)
    axes = figure.subplots()
    if kernel.shape[2] == 3:  # each filter as the colours that it answers to, with zero as grey
        show_image(axes, np.nan_to_num(0.5 + mosaic / (2 * limit), nan=1))
    else:
        show_image(axes, mosaic, cmap="RdBu_r", vmin=-limit, vmax=limit)
        figure.colorbar(axes.images[0], shrink=0.8)
    return figure


def activations(trained: Trained, image: np.ndarray) -> Figure:
    """Each layer's output for one (height, width, channels) image."""
    image = np.asarray(image)
    preparation = trained.description.preparation
    image = preparation.fitted(
        image if image.dtype == np.uint8 else np.asarray(preparation.scaled(image))
    )
    described = (
        {}
        if trained.network.is_users
        else {row.name: f": {row.description}" for row in summarize(trained.recipe.network, 1)}
    )
    outputs = {"input": image, **_layer_outputs(trained, image)}
    titles = [
        f"{literal(n, 40)}{described.get(n, '')} ({_shape(a.shape)})" for n, a in outputs.items()
    ]
    panels = [image] + [
        _mosaic(output, 16) if output.ndim == 3 else _mosaic(output.reshape(1, 1, -1), 64, 0)
        for output in list(outputs.values())[1:]
    ]
    heights = [min(max(9 * len(panel) / panel.shape[1], 0.3), 2.2) for panel in panels]
    heights = [1.1, *heights[1:], 1.3]
    figure = new_figure(9, sum(heights) + 0.45 * len(heights))
    *rows, last = figure.subplots(len(heights), height_ratios=heights)
    for axes, title, panel in zip(rows, titles, panels, strict=True):
        show_image(axes, panel, cmap="gray" if panel is image else colormaps["viridis"])
        axes.set_title(title, size=9)
    chances = trained.classify(image)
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
                0.12 + 0.42 * layer.shape[0] / max(architecture.size[0], layer.shape[0]),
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


def _layer_outputs(trained: Trained, image: np.ndarray) -> dict[str, np.ndarray]:
    """What each of the module's own layers gives, in their order, but for the last."""
    names = []

    def capture(variables: Any, image: Any) -> list[Any]:
        outputs = {}

        def record(call: Any, args: Any, kwargs: Any, context: Any) -> Any:
            output = call(*args, **kwargs)
            is_layer = len(context.module.path) == 1 and context.method_name == "__call__"
            if is_layer and isinstance(output, jax.Array) and output.shape[:1] == (1,):
                outputs[context.module.name] = output[0]
            return output

        module, switches = trained.network.in_mode(train=False)
        with nn.intercept_methods(record):
            module.apply(variables, scale_input(trained.recipe, image[None]), **switches)
        names.extend(outputs)
        return list(outputs.values())

    outputs = jax.device_get(jax.jit(capture)(trained.variables, image))
    return dict(list(zip(names, outputs, strict=True))[:-1][:_MOST_LAYERS])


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
