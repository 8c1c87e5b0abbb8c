"""What all figures share: a blank one, pictures in a grid, users' text, and saving."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lenet_jax.errors import InputError
from lenet_jax.output.files import write_atomically
from lenet_jax.output.text import shortened

RIGHT, WRONG = "#1b6e3c", "#c2331f"


def new_figure(width: float, height: float, title: str = "", tidy: bool = True) -> Figure:
    """A figure of so many inches that pyplot knows nothing of. `tidy` lays it out automatically."""
    figure = Figure((width, height), dpi=150, layout="constrained" if tidy else None)
    if title:
        figure.suptitle(title, y=None if tidy else 1 - 0.1 / height)
    return figure


def literal(text: str, longest: int = 22) -> str:
    """Users' text, short enough to fit, with no `$` starting a formula and no missing glyphs."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    drawable = (
        c if font.get_char_index(ord(c)) else f"<{ord(c):X}>" for c in shortened(text, longest)
    )
    return "".join(drawable).replace("$", r"\$")


def shape_in_words(shape: tuple[int, ...]) -> str:
    """Its sides, with proper signs between them."""
    return "\N{MULTIPLICATION SIGN}".join(map(str, shape))


def show_image(axes: Axes, image: np.ndarray, **style: Any) -> None:
    """Draw grey or colour pixels without axes."""
    usual: dict[str, Any] = {"cmap": "gray", "interpolation": "nearest"}
    axes.imshow(image[..., 0] if image.shape[2:] == (1,) else image, **usual | style)
    axes.set_axis_off()


def image_grid(
    title: str, images: Sequence[np.ndarray], captions: Sequence[str], colours: Sequence[str]
) -> Figure:
    """Captioned `uint8` images, eight to a row."""
    rows = max(-(-len(images) // 8), 1)
    figure = new_figure(10, 0.5 + 1.4 * rows, title, tidy=False)
    height = figure.get_figheight()
    for i, (image, caption, colour) in enumerate(zip(images, captions, colours, strict=True)):
        row, column = divmod(i, 8)
        box = ((column + 0.14) / 8, (1.4 * (rows - 1 - row) + 0.1) / height, 0.09, 0.9 / height)
        axes = figure.add_axes(box)
        show_image(axes, image, vmin=0, vmax=255)
        axes.text(0.5, 1.05, caption, size=7.5, color=colour, ha="center", transform=axes.transAxes)
    if not len(images):
        figure.text(0.5, 0.4, "There are none.", ha="center")
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure in the format that the file's suffix names."""
    kind, contents = path.suffix.lower()[1:], io.BytesIO()
    if kind not in ("png", "pdf", "svg", "jpg", "jpeg"):
        raise InputError(f"{path} must end in .png, .jpg, .pdf or .svg")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about layout, which the user could not act on
        figure.savefig(contents, format=kind)
    write_atomically(path, contents.getvalue())
