"""The one function that turns a picture into upright grey pixels."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from lenet_jax.errors import InputError
from lenet_jax.pictures.pixels import to_uint8

Source = str | os.PathLike[str] | Image.Image | np.ndarray

MAX_PIXELS = 120_000_000
SUFFIXES = tuple(
    ".avif .bmp .gif .heic .heif .jfif .jpeg .jpg .pbm .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
# Named, so that a file cannot pick a decoder that runs another program, as PostScript's does.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "HEIF")

pillow_heif.register_heif_opener()


class Picture(NamedTuple):
    """Upright grey pixels, perhaps reduced, and the upright original's (width, height)."""

    grey: np.ndarray
    size: tuple[int, int]


def decode(source: Source, enough: int | None = None) -> Picture:
    """Decode a path, a Pillow image or an array.

    A JPEG file may come back reduced, which is far quicker, but with at least `enough` pixels on
    its longer side.
    """
    named = f"{source}: " if isinstance(source, (str, os.PathLike)) else ""
    try:
        with _opened(source) as image:
            width, height = image.size
            if not 0 < width * height <= MAX_PIXELS:
                raise Image.DecompressionBombError
            if named and enough:
                share = enough / max(width, height)
                image.draft("L", (max(int(width * share), 1), max(int(height * share), 1)))
            image.load()
            if "exif" in image.info or image.format != "PNG":
                if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
                    width, height = height, width
                image = ImageOps.exif_transpose(image)
            return Picture(_grey(image), (width, height))
    except Image.DecompressionBombError:
        reason = f"a picture must have between 1 and {MAX_PIXELS:,} pixels"
    except UnidentifiedImageError:
        reason = "not a picture (PNG, JPEG, BMP, GIF, PPM, TIFF, WebP, AVIF or HEIC)"
    except Exception as error:  # decoders meet damage with errors of every type
        reason = f"cannot be read: {getattr(error, 'strerror', None) or error}"
    raise InputError(named + reason)


def pictures_in(folder: Path) -> list[str]:
    """Paths of the pictures in and below a folder, sorted, without hidden and stray files."""

    def refuse(error: OSError) -> None:
        raise error

    found, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # a link has led in a circle
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(filter(is_visible, folders))
        prefix = os.path.join(parent, "")
        found += [prefix + name for name in names if is_picture(name) and name[0] != "."]
    return sorted(found)


def is_picture(name: str) -> bool:
    """Whether a file's name marks it as a picture."""
    return name.lower().endswith(SUFFIXES)


def is_visible(name: str) -> bool:
    """False for what file managers, archivers and notebooks leave behind."""
    return not name.startswith(".") and name not in ("__MACOSX", "__pycache__", "@eaDir")


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[Image.Image]:
    if isinstance(source, (str, os.PathLike)):
        # Given a name, Pillow maps the file into memory, and then scrambles a rotated TIFF.
        with open(source, "rb") as file:
            image = Image.open(file, formats=_FORMATS)
            if image.format == "PNG" and image.mode == "L" and "transparency" in image.info:
                # It widens 2- and 4-bit greys to 8 bits, but not the one that is transparent.
                image.info["transparency"] *= {"L;2": 85, "L;4": 17}.get(str(image.tile[0].args), 1)
            yield image
    elif isinstance(source, Image.Image):
        yield source
    else:
        array = np.asarray(source)
        if array.ndim == 3 and array.shape[2] == 1:
            array = array[..., 0]
        if array.ndim not in (2, 3) or array.shape[2:] > (4,):
            raise ValueError(f"an array must be (height, width[, channels]), not {array.shape}")
        yield Image.fromarray(to_uint8(array))


def _grey(image: Image.Image) -> np.ndarray:
    if image.mode[0] in "IF":  # Pillow's own conversion would clip these at 255
        values = np.asarray(image)
        grey = to_uint8(values / np.float32(65535) if image.mode.startswith("I;16") else values)
        clear = image.info.get("transparency")
        return grey if clear is None else _flatten(grey, np.uint8(255) * (values != clear))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        return _flatten(np.asarray(image.convert("L")), np.asarray(image.getchannel("A")))
    return np.asarray(image if image.mode == "L" else image.convert("L"))


def _flatten(grey: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Lay a transparent picture on a background against which its ink shows."""
    if alpha.min() == 255:
        return grey
    solid = alpha > alpha.max() // 2
    counts = np.array(Image.fromarray(grey).histogram(Image.fromarray(solid))).cumsum()
    darkest, usual, lightest = np.searchsorted(counts, counts[-1] * np.array([1e-4, 0.5, 1 - 1e-4]))
    filled = counts[-1] > 0.85 * solid.any(0).sum() * solid.any(1).sum()
    # A filled shape with marks on it is paper, not ink, and its own shade should surround it.
    is_paper = filled and lightest - darkest > 48
    background = Image.new(
        "L", grey.shape[::-1], int(usual) if is_paper else 255 * int(usual < 160)
    )
    background.paste(Image.fromarray(grey), mask=Image.fromarray(alpha))
    return np.asarray(background)
