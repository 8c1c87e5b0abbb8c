"""What the page is sent for each picture, and the files that it gets back for its corrections."""

import base64
import hashlib
import io
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from lenet_jax.output.text import to_csv
from lenet_jax.pictures.decode import Source, decode
from lenet_jax.reading import Line
from lenet_jax.reading.spelling import Options
from lenet_jax.reading.text import read_page
from lenet_jax.tables.reading import NO_TABLE, tables_on

_PREVIEW, _TALLEST_CROP = 1400, 128


def result_of(page: Source, options: Options, as_table: bool) -> dict[str, Any]:
    """A page's picture and its grids of entries. Lines of text are a grid of one column."""
    if as_table:
        tables = tables_on(page, options)
        grids, note = [table.cells for table in tables], "" if tables else NO_TABLE
        turned = tables[0].turned if tables else 0
    else:
        reading = read_page(page, options)
        lines = sorted(reading.unread, key=lambda line: line.box[1])
        grids = [[[line] for line in reading.found + lines]] * bool(reading.found + lines)
        note, turned = reading.note, reading.turned
    pixels, size = decode(page, 2 * _PREVIEW, colour=True)
    picture = Image.fromarray(pixels)

    def entry(line: Line) -> dict[str, Any]:
        shares = np.divide(line.box, size * 2)
        left, top, right, bottom = np.rint(shares * (picture.size * 2)).astype(int).tolist()
        ink = picture.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
        ink = ink.rotate(turned, expand=True)
        ink.thumbnail((40 * _TALLEST_CROP, _TALLEST_CROP))
        labels = [each.label for each in line.characters]
        return {
            # A run's class names may be words, which would run together.
            "text": " ".join(labels) if any(label[1:] for label in labels) else line.text,
            "doubtful": line.doubtful,
            "confidence": line.confidence,
            "box": shares.tolist(),
            "ink": _address(ink),
        }

    entries = [[[*map(entry, row)] for row in grid] for grid in grids]
    picture.thumbnail((_PREVIEW, _PREVIEW))
    return {"name": str(page), "picture": _address(picture), "grids": entries, "note": note}


def teaching_archive(entries: Iterable[dict[str, str]]) -> bytes:
    """A zip of the entries' crops, and of the list of them that `teach` takes."""
    file, rows = io.BytesIO(), {}
    with zipfile.ZipFile(file, "w") as archive:
        for entry in entries:
            ink = base64.b64decode(entry["ink"].partition(",")[2])
            # Named by content, so that several downloads can be unpacked into one folder.
            name = f"crops/{hashlib.sha256(ink).hexdigest()[:16]}.jpg"
            if entry["text"].strip() and name not in rows:
                archive.writestr(name, ink)
                rows[name] = entry["text"]
        archive.writestr("rows.csv", to_csv(("path", "text"), rows.items()))
    return file.getvalue()


def _address(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
