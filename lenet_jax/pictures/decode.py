"""Turning a picture, in whatever form, into upright 8-bit pixels."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from lenet_jax.errors import InputError
from lenet_jax.pictures.documents import Packed, PageOf, drawn, is_pdf, opened_file
from lenet_jax.pictures.levels import WORD, levels_of, nearest_levels, to_uint8

type Source = str | os.PathLike[str] | Packed | PageOf | Image.Image | np.ndarray

MAX_PIXELS = 120_000_000
# Named, so that a file cannot pick a decoder that runs another program, as PostScript's does.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "HEIF")
_TAG_HOLDERS = {"exif", "xmp"}
"""Without either, looking for an orientation would only take time."""

pi_heif.register_heif_opener()


class Picture(NamedTuple):
    """Upright pixels, perhaps reduced, and the upright original's (width, height)."""

    pixels: np.ndarray
    size: tuple[int, int]


def decode(source: Source, enough: int | None = None, colour: bool = False) -> Picture:
    """Decode a path, a Pillow image or an array: in grey, unless `colour` is wanted and stored.

    A JPEG file may come back reduced, which is far quicker, but with at least `enough` pixels on
    its longer side.
    """
    return Picture(*_decoded(source, "RGB" if colour else "L", enough))


def decode_pixels(source: Source, colour: bool) -> np.ndarray:
    """(height, width, channels) pixels: three channels if `colour` is wanted and stored."""
    pixels, _ = _decoded(source, "RGB" if colour else "L", None)
    return pixels if pixels.ndim == 3 else pixels[..., None]


def _decoded(source: Source, mode: str, enough: int | None) -> tuple[np.ndarray, tuple[int, int]]:
    is_file = not isinstance(source, (Image.Image, np.ndarray))
    try:
        with _opened(source) as image:
            width, height = image.size
            if not 0 < width * height <= MAX_PIXELS:
                raise Image.DecompressionBombError
            if is_file and enough:
                share = enough / max(width, height)
                image.draft(mode, (max(int(width * share), 1), max(int(height * share), 1)))
            image.load()
            has_tags = image.format == "TIFF" or not _TAG_HOLDERS.isdisjoint(image.info)
            tags = image.getexif() if has_tags else {}
            is_negative = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
            if orientation := tags.get(ExifTags.Base.Orientation):
                if orientation in (5, 6, 7, 8):
                    width, height = height, width
                image = ImageOps.exif_transpose(image)
            return _pixels(image, mode, is_negative), (width, height)
    except InputError as error:
        reason = str(error).removeprefix(f"{getattr(source, 'file', '')}: ")
    except Image.DecompressionBombError:
        reason = f"a picture must have between 1 and {MAX_PIXELS:,} pixels"
    except UnidentifiedImageError:
        reason = "not a picture (PNG, JPEG, BMP, GIF, PPM, TIFF, WebP, AVIF or HEIC)"
    except Exception as error:  # decoders meet damage with errors of every type
        reason = f"cannot be read: {getattr(error, 'strerror', None) or error}"
    raise InputError(f"{source}: {reason}" if is_file else reason)


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[Image.Image]:
    if isinstance(source, PageOf) and is_pdf(source.file):
        yield drawn(source)
    elif isinstance(source, PageOf):
        with _opened(source.file) as image:
            image.seek(source.index)
            yield image
    elif isinstance(source, (str, os.PathLike, Packed)):
        # Given a name, Pillow maps the file into memory, and then scrambles a rotated TIFF.
        with opened_file(source) as file:
            image = Image.open(file, formats=_FORMATS)
            if image.format == "PNG" and image.mode == "L" and "transparency" in image.info:
                # It widens 2- and 4-bit greys to 8 bits, and only lately the transparent one too.
                factor = {"L;2": 85, "L;4": 17}.get(str(image.tile[0].args), 1)
                if image.info["transparency"] < factor:
                    image.info["transparency"] *= factor
            yield image
    elif isinstance(source, Image.Image):
        yield source
    else:
        array = np.asarray(source)
        if array.ndim == 3 and array.shape[2] == 1:
            array = array[..., 0]
        if array.ndim not in (2, 3) or array.shape[2:] > (4,):
            raise ValueError(f"an array must be (height, width[, channels]), not {array.shape}")
        yield Image.fromarray(to_uint8(array, levels_of(array)))


def _pixels(image: Image.Image, mode: str, is_negative: bool) -> np.ndarray:
    if image.mode == "L" and "transparency" not in image.info:
        return np.asarray(image)
    if image.mode[0] in "IF":  # Pillow's own conversion would clip these at 255
        values = np.asarray(image)
        grey = to_uint8(values, WORD if image.mode.startswith("I;16") else nearest_levels(values))
        grey = 255 - grey if is_negative else grey  # Pillow turns only 8-bit negatives round
        if (clear := image.info.get("transparency")) is None:
            return grey
        image = Image.fromarray(np.dstack([grey, np.uint8(255) * (values != clear)]))
    if image.mode == "LAB":
        image = image.convert("RGB")
    if image.has_transparency_data:
        image = _on_background(image.convert("RGBA"), mode)
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _on_background(image: Image.Image, mode: str) -> Image.Image:
    """Lay a transparent picture on a shade against which its ink shows."""
    mask = image.getchannel("A")
    alpha = np.asarray(mask)
    if alpha.min() == 255:
        return image
    solid = alpha > alpha.max() // 2
    counts = np.array(image.convert("L").histogram(Image.fromarray(solid))).cumsum()
    darkest, usual, lightest = np.searchsorted(counts, counts[-1] * np.array([1e-4, 0.5, 1 - 1e-4]))
    filled = counts[-1] > 0.85 * solid.any(0).sum() * solid.any(1).sum()
    # A filled shape with marks on it is paper, not ink, and its own shade should surround it.
    is_paper = filled and lightest - darkest > 48
    shade = int(usual) if is_paper else 255 * int(usual < 160)
    background = Image.new("L", image.size, shade).convert(mode)
    background.paste(image.convert(mode), mask=mask)
    return background
