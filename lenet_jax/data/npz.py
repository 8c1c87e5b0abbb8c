"""NumPy's .npz files, as Keras and tutorials name their arrays, and .npy files of images alone."""

import functools
import math
import re
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from lenet_jax.data.parts import (
    Examples,
    Options,
    Part,
    Source,
    check_size,
    from_arrays,
    part_named_by,
)
from lenet_jax.errors import InputError

_ROLES = {
    "images": {"x", "images", "image", "imgs", "data", "features", "inputs"},
    "labels": {"y", "labels", "label", "targets", "target"},
}


def npz_source(path: Path, options: Options) -> Source:
    """The parts in a file of arrays such as `x_train` and `y_train`, or `test_images`."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise InputError(f"{path} is not an .npz file") from error
    found: dict[str, dict[str, str]] = {}
    for name in names:
        part, role = _meaning(name)
        if role and found.setdefault(part or "", {}).setdefault(role, name) != name:
            raise InputError(f"{path} has both {found[part or ''][role]} and {name}: keep one")
    if undivided := found.pop("", None):
        found.setdefault("training", undivided)
    if not options.labelled and len(names) == 1:
        found = {"training": {"images": names[0]}}
    parts, used = {}, set()
    for part, arrays in found.items():
        if "images" not in arrays or (options.labelled and "labels" not in arrays):
            if part == "training" or "images" not in arrays:
                missing = "labels" if "images" in arrays else "images"
                raise InputError(f"{path} has {''.join(arrays.values())} but no {missing} for it")
            continue
        read = functools.partial(
            _read, path, arrays["images"], options.labelled and arrays["labels"]
        )
        parts[part] = Part(f"{' and '.join(sorted(arrays.values()))} of {path}", read)
        used.update(arrays.values())
    if not parts:
        raise InputError(f"{path} needs x_train and y_train, but has {', '.join(names)}")
    unused = [name for name in names if name not in used]
    return Source(parts, [f"Left out: {', '.join(unused)} of {path}."] if unused else [])


def npy_source(path: Path, options: Options) -> Source:
    """One array of images."""
    if options.labelled:
        raise InputError(f"{path} holds no labels: save an .npz file with x_train and y_train")

    def read() -> Examples:
        with path.open("rb") as file:
            return from_arrays(_array(file, path.stat().st_size, path), None, path)

    return Source({"training": Part(str(path), read)})


def _meaning(name: str) -> tuple[str | None, str | None]:
    """An array's part, if its name says one, and whether it is that part's images or labels."""
    spaced = re.sub(r"(?i)(train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?)", r" \1 ", name)
    words = [word for word in re.split(r"[\W_]+", spaced.lower()) if word not in ("", "set")]
    rest = [word for word in words if not part_named_by(word)]
    role = next(
        (role for role, known in _ROLES.items() if len(rest) == 1 and rest[0] in known), None
    )
    return part_named_by(spaced), role


def _read(path: Path, images: str, labels: str | bool) -> Examples:
    def member(name: str) -> np.ndarray:
        try:
            with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
                return _array(file, archive.getinfo(file.name).file_size, f"{name} of {path}")
        except (zipfile.BadZipFile, KeyError, RuntimeError) as error:
            raise InputError(f"cannot read {name} of {path}: {error}") from None

    return from_arrays(member(images), member(labels) if isinstance(labels, str) else None, path)


def _array(file: IO[bytes], stored: int, origin: object) -> np.ndarray:
    npy = np.lib.format
    try:
        is_old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
        if dtype.hasobject:
            raise ValueError("it holds pickled objects, which could run code")
        size = math.prod(shape) * dtype.itemsize
        check_size(shape[0] if shape else 0, size, "it")
        if size > stored:
            raise ValueError("it is shorter than its header announces")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
    except Exception as error:  # zipfile, zlib and NumPy's header parser each have their own
        raise InputError(f"cannot read {origin}: {error}") from None
