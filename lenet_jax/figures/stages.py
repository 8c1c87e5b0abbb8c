"""How a picture was read: what was found where, and what the network saw of it."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Polygon, Rectangle

from lenet_jax.figures.canvas import RIGHT, WRONG, literal, new_figure, show_image
from lenet_jax.pictures.decode import Source, decode
from lenet_jax.pictures.digit.ink import shrink
from lenet_jax.pictures.documents import pages_of
from lenet_jax.reading import Line, Prediction, Reading
from lenet_jax.tables.reading import Table

_MOST_STRIPS, _MOST_LABELS = 12, 60
_PIXELS_SHOWN = 1600


def explain(picture: Source, result: Prediction | Reading | Sequence[Table]) -> Figure:
    """A file's first page with its boxes or its grids, and below it what the network saw."""
    pixels, (width, height) = decode(pages_of(picture)[0], _PIXELS_SHOWN, colour=True)
    reading = result.reading if isinstance(result, Prediction) else result
    lines = [*reading.found, *reading.unread] if isinstance(reading, Reading) else []
    lines = [line for line in lines if line.page == lines[0].page]
    tall = min(max(9 * height / width, 1.5), 9) + 0.3
    below = 2 if isinstance(result, Prediction) else 0.4 + 0.7 * min(len(lines), _MOST_STRIPS)
    figure = new_figure(9, tall + below)
    top, bottom = np.ravel(figure.subfigures(2, height_ratios=(tall, below), squeeze=False))
    axes, extent = top.subplots(), (0, width, height, 0)
    small = shrink(pixels, _PIXELS_SHOWN)
    show_image(axes, small, vmin=0, vmax=255, extent=extent, interpolation="auto")
    _draw_boxes(axes, lines)
    if isinstance(result, Prediction):
        _draw_crop(bottom, result)
    elif isinstance(result, Reading):
        _draw_strips(bottom, lines)
    else:
        _draw_grids(axes, [table for table in result if table.page == result[0].page])
        bottom.suptitle("Doubtful cells are red" if result else "No table found")
    return figure


def _tag(axes: Axes, place: Sequence[float], text: str, colour: str, side: str) -> None:
    box = {"facecolor": colour, "edgecolor": "none", "pad": 1, "alpha": 0.85}
    axes.text(place[0], place[1], literal(text), color="white", size=7, va=side, bbox=box)


def _draw_boxes(axes: Axes, lines: list[Line]) -> None:
    characters = [each for line in lines for each in line.characters]
    for each in [*characters, *(line for line in lines if not line.characters)]:
        (left, top, right, bottom), colour = each.box, WRONG if each.doubtful else RIGHT
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color=colour))
        if len(characters) <= _MOST_LABELS:  # more would hide the page
            _tag(axes, (left, top), getattr(each, "label", "unread"), colour, "bottom")


def _draw_grids(axes: Axes, tables: Sequence[Table]) -> None:
    for table in tables:
        cells = (cell for row in table.cells for cell in row)
        for cell, corners in zip(cells, table.corners.reshape(-1, 4, 2), strict=True):
            colour, layer = (WRONG, 2) if cell.doubtful else (RIGHT, 1)
            axes.add_patch(Polygon(corners, fill=False, color=colour, zorder=layer))
            if cell.text:
                _tag(axes, corners[0].tolist(), cell.text, colour, "top")


def _draw_strips(panel: SubFigure, lines: list[Line]) -> None:
    part = f" of the first {_MOST_STRIPS} of {len(lines)} lines" * (len(lines) > _MOST_STRIPS)
    panel.suptitle(f"What the line network saw{part}" if lines else "No writing found")
    shown = [line for line in lines[:_MOST_STRIPS] if line.strips]
    for number, line in enumerate(shown, 1):
        axes = panel.add_subplot(len(shown), 1, number)
        show_image(axes, np.hstack(line.strips), vmin=0, vmax=255)
        caption = f"{literal(line.text, 60) or 'unread'}   ({line.confidence:.1%})"
        axes.set_title(caption, size=8, color=WRONG if line.doubtful else "black", pad=2)


def _draw_crop(panel: SubFigure, answer: Prediction) -> None:
    assert answer.crop is not None
    panel.suptitle("What the classifier saw")
    axes = panel.subplots()
    show_image(axes, answer.crop, vmin=0, vmax=255)
    likeliest = sorted(answer.probabilities.items(), key=lambda item: -item[1])[:3]
    caption = "\n".join(f"{literal(name)}: {p:.1%}" for name, p in likeliest) or answer.note
    colour = WRONG if answer.doubtful else "black"
    axes.text(1.1, 0.5, caption, color=colour, va="center", transform=axes.transAxes)
