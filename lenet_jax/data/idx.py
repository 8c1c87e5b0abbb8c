"""IDX files, the format of MNIST and its relatives."""

import functools
import gzip
import io
import math
import re
import struct
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from lenet_jax.data.parts import Examples, Part, Source, check_size, from_arrays
from lenet_jax.errors import InputError

_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_NAME = re.compile(r"(.*?)(train|t10k|test)[-_.](images|labels)[-_.]idx\d[-_.](?:ubyte|int)(\.gz)?")


def read_idx(file: IO[bytes], origin: object) -> np.ndarray:
    """The array in an open IDX file, gzipped or not."""
    gzipped = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    stream = gzip.GzipFile(fileobj=file) if gzipped else file
    try:
        zero, code, rank = struct.unpack(">HBB", stream.read(4))
        if zero or code not in _TYPES or not 1 <= rank <= 4:
            raise InputError(f"{origin} is not an IDX file")
        shape = struct.unpack(f">{rank}I", stream.read(4 * rank))
        size = math.prod(shape) * np.dtype(_TYPES[code]).itemsize
        check_size(shape[0] if size else 0, size, origin)
        # In pieces, so that memory follows what is there and not what the header claims.
        data = io.BytesIO()
        while data.tell() <= size and (piece := stream.read(1 << 22)):
            data.write(piece)
    except (struct.error, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{origin} is damaged or cut short ({error})") from None
    if data.tell() != size:
        raise InputError(f"{origin} does not hold the {size:,} bytes that its header announces")
    return np.frombuffer(data.getbuffer(), _TYPES[code]).reshape(shape)


def read_pair(images: Path, labels: Path) -> Examples:
    """Examples from an image file and its label file. Paths inside a zip file will do."""
    with images.open("rb") as image_file, labels.open("rb") as label_file:
        pixels, numbers = read_idx(image_file, images), read_idx(label_file, labels)
    if images.name.lower().startswith("emnist") and pixels.ndim == 3:
        pixels = np.ascontiguousarray(pixels.swapaxes(1, 2))  # EMNIST stores its images transposed
    if "qmnist" in labels.name.lower() and numbers.ndim == 2:
        numbers = numbers[:, 0]  # the other columns say who wrote the digit
    return from_arrays(pixels, numbers, images)


def idx_source(folder: Path) -> Source | None:
    """The parts that a folder's IDX files make up, or None if it has none."""
    files: dict[tuple[str, str], Path] = {}
    prefixes = set()
    for path in sorted(folder.iterdir(), reverse=True):
        if (match := _NAME.fullmatch(path.name.lower())) and path.name[0] != "." and path.is_file():
            prefixes.add(match[1])
            files["training" if match[2] == "train" else "test", match[3]] = path
    if len(prefixes) > 1:
        raise InputError(f"{folder} holds the IDX files of several datasets: give each a folder")
    for (part, kind), path in files.items():
        other = "labels" if kind == "images" else "images"
        if (part, other) not in files:
            raise InputError(f"{path} has no {other} file beside it")
    pairs = {part: (files[part, "images"], files[part, "labels"]) for part, _ in files}
    parts = {
        part: Part(str(pair[0]), functools.partial(read_pair, *pair))
        for part, pair in pairs.items()
    }
    return Source(parts) if parts else None
