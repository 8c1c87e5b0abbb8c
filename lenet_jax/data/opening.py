"""From what `data` names, or is, to a source."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from lenet_jax.data import rows
from lenet_jax.data.dataset import Dataset
from lenet_jax.data.folders import folder_source, zip_source
from lenet_jax.data.idx import idx_source
from lenet_jax.data.labels import Labels, of_array, type_of_names
from lenet_jax.data.npz import npy_source, npz_source
from lenet_jax.data.parquet import parquet_source
from lenet_jax.data.parts import Examples, Options, Part, Pictures, Source, from_arrays
from lenet_jax.data.tables import table_source
from lenet_jax.data.tfds import CLASSES, tfds_source
from lenet_jax.errors import InputError, argument
from lenet_jax.pictures.listing import is_visible

IN_MEMORY = "(arrays)"
"""What a run records as the place of data that was handed to it."""

_BUNDLED = Path(__file__).parent / "mnist"
_READERS = {
    **dict.fromkeys(rows.SUFFIXES, table_source),
    **{".npz": npz_source, ".npy": npy_source, ".zip": zip_source, ".parquet": parquet_source},
}


def open_source(data: Any, options: Options, setting: str = "data") -> Source:
    """A dataset's name, a folder, a file, a `Dataset`, or a pair of images and labels."""
    if not isinstance(data, (str, os.PathLike)):
        return Source({"training": Part("arrays", lambda: _in_memory(data, options, setting))})
    name = os.fspath(data)
    if name == IN_MEMORY:
        raise InputError(
            f"the run was given arrays, which it does not keep: give {argument(setting)}"
        )
    if name == "mnist":
        bundled = _in_folder(_BUNDLED, options).parts
        parts = {part: Part(f"mnist's {part} set", bundled[part].read) for part in bundled}
        return Source(parts, is_named=True)
    if is_named(name):
        return tfds_source(name.removeprefix("tfds:"), options.progress)
    path = Path(os.path.expanduser(name))
    if not name or not path.exists():
        raise InputError(
            f"{name!r} is no file, folder or dataset ({', '.join(CLASSES)}); "
            f"if a run's data has moved, give its new place with {argument(setting)}"
        )
    if path.is_dir():
        return _in_folder(path, options)
    for suffix, read in _READERS.items():
        if path.name.lower().endswith(suffix) and (source := read(path, options)):
            return source
    raise InputError(f"{path} is neither a folder nor a file that ends in {', '.join(_READERS)}")


def holds_many_images(name: str) -> bool:
    """Whether a file's name marks it as a table or an archive, and not as one picture."""
    return name.lower().endswith(tuple(_READERS))


def is_named(source: str) -> bool:
    """Whether `source` is a dataset's name. A file or folder of the same name comes first."""
    if source == "mnist" or source.startswith("tfds:"):
        return True
    return (source in CLASSES or source.partition("/")[0] == "emnist") and not Path(source).exists()


def absolute(source: str) -> str:
    """`source` in a form that means the same from any working directory."""
    if not source or is_named(source):
        return source
    path = Path(os.path.expanduser(source))
    return str(path.resolve()) if path.exists() else source


def _in_folder(path: Path, options: Options) -> Source:
    inside = [child for child in path.iterdir() if is_visible(child.name) and child.is_dir()]
    found = idx_source(path) or (len(inside) == 1 and idx_source(inside[0]))
    return found or parquet_source(path, options) or folder_source(path, options)


def _in_memory(data: Any, options: Options, setting: str) -> Examples:
    origin = argument(setting)
    if isinstance(data, Dataset):
        labels = Labels(data.labels, data.classes, type_of_names(data.classes))
        return Examples(data.images, labels, lambda _: origin)
    is_pair = isinstance(data, (tuple, list)) and len(data) == 2
    if options.labelled and not is_pair:
        raise InputError(f"{origin} must be a name, a path or a pair (images, labels)")
    images, labels = (data[0], np.asarray(data[1])) if options.labelled else (data, None)
    if not (
        isinstance(images, (list, tuple)) and images and not isinstance(images[0], (list, tuple))
    ):
        return from_arrays(np.asarray(images), labels, origin)
    if (
        all(isinstance(image, np.ndarray) for image in images)
        and len({i.shape for i in images}) == 1
    ):
        return from_arrays(np.stack(images), labels, origin)
    if labels is not None and len(labels) != len(images):
        raise InputError(f"{origin} has {len(images)} images but {len(labels)} labels")
    numbered = None if labels is None else of_array(labels, origin)
    return Examples(Pictures(len(images), lambda: images), numbered, lambda i: f"image {i}")
