"""Keras-style .npz files."""

import functools
import math
import zipfile
from pathlib import Path

import numpy as np

from lenet_jax.data.dataset import Dataset, Parts, check_size, from_arrays
from lenet_jax.errors import InputError

_KEYS = {
    "train": ("x_train y_train", "train_images train_labels", "x y", "images labels"),
    "test": ("x_test y_test", "test_images test_labels", "x_val y_val"),
}


def npz_parts(path: Path) -> Parts:
    """The parts in a file of `x_train`, `y_train` and perhaps `x_test`, `y_test`."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.lower().removesuffix(".npy"): name for name in archive.namelist()}
    except (zipfile.BadZipFile, NotImplementedError):
        raise InputError(f"{path} is not an .npz file") from None
    parts: Parts = {}
    for part, pairs in _KEYS.items():
        for images, labels in map(str.split, pairs):
            if images in members and part not in parts:
                if labels not in members:
                    raise InputError(f"{path} has {images} but no {labels}")
                parts[part] = functools.partial(_read, path, members[images], members[labels])
    if not parts:
        raise InputError(f"{path} needs x_train and y_train, but has {', '.join(members)}")
    return parts


def _read(path: Path, images: str, labels: str) -> Dataset:
    return from_arrays(_array(path, images), _array(path, labels), path)


def _array(path: Path, member: str) -> np.ndarray:
    npy = np.lib.format
    try:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            old = npy.read_magic(file) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
                file
            )
            if dtype.hasobject:
                raise ValueError("it holds pickled objects, which could run code")
            size = math.prod(shape) * dtype.itemsize
            check_size(shape[0] if shape else 0, size, "it")
            if size > archive.getinfo(member).file_size:
                raise ValueError("it is shorter than its header announces")
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)
    except Exception as error:  # zipfile, zlib and NumPy's header parser each have their own
        raise InputError(f"{path}: cannot read {member}: {error}") from None
