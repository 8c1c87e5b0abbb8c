"""Files of several pages, PDF and TIFF, a page at a time."""

import contextlib
import io
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from PIL import ExifTags, Image

from lenet_jax.errors import InputError

MAX_PAGES = 2000
_DOTS_PER_INCH, _LONGEST = 200, 2400
"""A PDF's page is drawn at this resolution, unless it would then be longer than so many pixels."""

_one_at_a_time = threading.Lock()  # PDFium is not safe in several threads


@dataclass(frozen=True)
class Packed:
    """A file that was inside another file, or that was uploaded."""

    name: str
    contents: bytes

    def __str__(self) -> str:
        return self.name


type File = str | os.PathLike[str] | Packed


@dataclass(frozen=True)
class PageOf:
    """One page of a file."""

    file: File
    number: int
    """From 1."""
    index: int
    """Among the file's images, some of which may be thumbnails."""

    def __str__(self) -> str:
        return f"{self.file}, page {self.number}"


def opened_file(file: File) -> BinaryIO:
    """For reading."""
    return io.BytesIO(file.contents) if isinstance(file, Packed) else open(file, "rb")


def is_pdf(file: File) -> bool:
    """Whether a file's name marks it as a PDF."""
    return str(file).lower().endswith(".pdf")


def page_number(page: object) -> int:
    """From 1. A picture that is no page of a document is its own first."""
    return page.number if isinstance(page, PageOf) else 1


def pages_of(picture: Any) -> list[Any]:
    """The pages of a PDF or of a TIFF that has several. Any other picture is its own only page."""
    if not isinstance(picture, (str, os.PathLike, Packed)):
        return [picture]
    if is_pdf(picture):
        with _opened_pdf(picture) as document:
            indices = range(len(document))
    elif len(indices := _tiff_pages(picture)) < 2:
        return [picture]
    if len(indices) > MAX_PAGES:
        raise InputError(f"{picture}: past the limit of {MAX_PAGES:,} pages; split the file")
    return [PageOf(picture, number, index) for number, index in enumerate(indices, 1)]


def drawn(page: PageOf) -> Image.Image:
    """A PDF's page as a picture, with anything that was written or filled in on it."""
    with _opened_pdf(page.file) as document:
        document.init_forms()
        sheet = document[page.index]
        scale = min(_DOTS_PER_INCH / 72, _LONGEST / max(*sheet.get_size(), 1))
        return sheet.render(scale).to_pil().copy()


@contextlib.contextmanager
def _opened_pdf(file: File) -> Iterator[Any]:
    import pypdfium2

    try:
        with (
            _one_at_a_time,
            opened_file(file) as stream,
            contextlib.closing(pypdfium2.PdfDocument(stream)) as document,
        ):
            yield document
    except pypdfium2.PdfiumError as error:
        locked = "the PDF is locked: save a copy without its password"
        reason = locked if "password" in str(error) else "not a PDF, or a damaged one"
        raise InputError(f"{file}: {reason}") from None
    except OSError as error:
        raise InputError(f"{file}: cannot be read: {error.strerror}") from None


def _tiff_pages(file: File) -> list[int]:
    indices: list[int] = []
    if not str(file).lower().endswith((".tif", ".tiff")):
        return indices
    try:
        with opened_file(file) as stream, contextlib.suppress(EOFError):
            image = Image.open(stream, formats=["TIFF"])
            while len(indices) <= MAX_PAGES and image.tell() < 4 * MAX_PAGES:
                if not image.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1:  # no thumbnail
                    indices.append(image.tell())
                image.seek(image.tell() + 1)
    except Exception as error:  # decoders meet damage with errors of every type
        if indices:  # otherwise `decode` will say what the file is
            raise InputError(f"{file}: damaged after page {len(indices)}: {error}") from None
    return indices
