"""The stages by which a picture was read."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle

from lenet_jax.figures.canvas import RIGHT, WRONG, literal, new_figure, show_image
from lenet_jax.pictures.decode import Source, decode
from lenet_jax.pictures.ink import shrink
from lenet_jax.pictures.page import extent
from lenet_jax.reading import Digit, Prediction, Reading

_MOST_CROPS, _ACROSS = 40, 10


def explain(picture: Source, result: Prediction | Reading) -> Figure:
    """The picture with its boxes, the ink with its projections, and the classified crops."""
    answers = (result.digits if isinstance(result, Reading) else [result])[:_MOST_CROPS]
    grey, size = decode(picture, enough=1200)
    tall, rows = min(max(5 * size[1] / size[0], 1.6), 5) + 0.6, max(-(-len(answers) // _ACROSS), 1)
    figure = new_figure(10, tall + 1.55 * rows)
    top, bottom = np.ravel(figure.subfigures(2, height_ratios=(tall, 1.55 * rows), squeeze=False))
    left, right = top.subfigures(1, 2)
    left.suptitle("The picture")
    axes = left.subplots()
    show_image(
        axes, shrink(grey, 1200), vmin=0, vmax=255, extent=(0, *size, 0), interpolation="auto"
    )
    _draw_boxes(axes, result)
    if result.page:
        _draw_ink(right, result.page.ink)
    bottom.suptitle("What the network saw" if answers else "No digit found")
    grid = bottom.add_gridspec(rows, _ACROSS)
    for i, answer in enumerate(answers):
        _draw_crop(bottom.add_subplot(grid[divmod(i, _ACROSS)]), answer)
    return figure


def _draw_boxes(axes: Axes, result: Prediction | Reading) -> None:
    if isinstance(result, Reading):
        boxes = [(digit.box, digit) for digit in result.digits]
    else:
        page = result.page
        boxes = [(page.to_original(extent(page.lines)), result)] if page and page.lines else []
    for (left, top, right, bottom), answer in boxes:
        colour = WRONG if answer.doubtful or answer.label is None else RIGHT
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color=colour))
        if len(boxes) > _MOST_CROPS:  # labels would hide a whole page
            continue
        tag = {"facecolor": colour, "edgecolor": "none", "pad": 1}
        axes.text(
            left, top, literal(answer.label or "?"), color="white", size=8, va="bottom", bbox=tag
        )


def _draw_ink(panel: SubFigure, ink: np.ndarray) -> None:
    panel.suptitle("Its ink, summed by row and by column")
    axes = panel.subplots()
    show_image(axes, ink, vmin=0, vmax=1, interpolation="auto")
    below = axes.inset_axes((0, -0.17, 1, 0.15), xlim=(0, ink.shape[1]))
    beside = axes.inset_axes((1.02, 0, 0.12, 1), ylim=(len(ink), 0))
    below.fill_between(np.arange(ink.shape[1]), ink.sum(0))
    beside.fill_betweenx(np.arange(len(ink)), ink.sum(1))
    for projection in (below, beside):
        projection.set(xticks=[], yticks=[])


def _draw_crop(axes: Axes, answer: Digit | Prediction) -> None:
    assert answer.crop is not None
    show_image(axes, answer.crop, vmin=0, vmax=255)
    likeliest = sorted(answer.probabilities.items(), key=lambda item: -item[1])[:3]
    caption = "\n".join(f"{literal(name, 10)}: {p:.1%}" for name, p in likeliest) or "no answer"
    colour = WRONG if answer.doubtful else "black"
    axes.text(
        0.5, -0.05, caption, size=7, color=colour, ha="center", va="top", transform=axes.transAxes
    )
