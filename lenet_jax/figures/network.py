"""The network itself: its filters, and what each layer makes of an image."""

import math
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from lenet_jax.architecture import summarize
from lenet_jax.errors import InputError, argument
from lenet_jax.figures.canvas import literal, new_figure, shape_in_words, show_image
from lenet_jax.runs.trained import Trained
from lenet_jax.scoring import scale_input

_MOST_LAYERS = 24


def kernels_of(trained: Trained) -> dict[str, np.ndarray]:
    """The weights that can be drawn, as (height, width, inputs, units): those of each convolution,
    or else of a dense layer that looks at the image. The one that does comes first."""
    shape, kernels, dense = trained.network.input_shape, {}, {}
    for path, leaf in jax.tree.leaves_with_path(trained.variables["params"]):
        name = jax.tree_util.keystr(path[:-1] or path, simple=True, separator="/")
        if leaf.ndim == 4:
            kernels[name] = np.asarray(leaf, np.float32)
        elif leaf.ndim == 2 and len(leaf) == math.prod(shape):
            dense[name] = np.asarray(leaf, np.float32).reshape(*shape, -1)
    return dict(sorted(kernels.items(), key=lambda item: item[1].shape[2] != shape[2])) or dense


def kernel_of(trained: Trained, layer: str | None) -> tuple[str, np.ndarray]:
    """A layer's name and weights; by default the first's."""
    if not (kernels := kernels_of(trained)):
        raise InputError("no layer of this module has weights that are shaped like pictures")
    if (layer := layer or next(iter(kernels))) not in kernels:
        raise InputError(f"{argument('layer')} must be one of {', '.join(kernels)}")
    return layer, kernels[layer]


def filters(trained: Trained, most: int = 64, layer: str | None = None) -> Figure:
    """A layer's weights as pictures. A later convolution's have a row for each input channel."""
    name, whole = kernel_of(trained, layer)
    is_first = name == kernel_of(trained, None)[0] and whole.shape[2] in (1, 3)
    kernel, title = (
        whole[:, :, : most // 2 + 3 * is_first, :most],
        f"The weights of {literal(name, 40)}",
    )
    if is_first:
        mosaic = np.dstack([_mosaic(maps, 8) for maps in np.moveaxis(kernel, 2, 0)])
    else:
        mosaic = _mosaic(kernel.reshape(*kernel.shape[:2], -1), kernel.shape[3])
        title += ": a column for each filter, a row for each input"
    title += (
        f" (the first {shape_in_words(kernel.shape[2:])} of {shape_in_words(whole.shape[2:])})"
        * (kernel.size < whole.size)
    )
    limit = np.abs(kernel).max()
    figure = new_figure(9, 1.2 + 7 * min(len(mosaic) / mosaic.shape[1], 1.2), title)
    axes = figure.subplots()
    if (
        is_first and kernel.shape[2] == 3
    ):  # each filter as the colours that it answers to, with zero as grey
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
        f"{literal(n, 40)}{described.get(n, '')} ({shape_in_words(a.shape)})"
        for n, a in outputs.items()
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
