"""Datasets known to tensorflow-datasets, read without TensorFlow.

Its builders for the MNIST family and CIFAR-10 need TensorFlow to unpack their files, so it supplies
only their addresses and checksums, and our readers do the rest.
"""

import contextlib
import functools
import importlib
import importlib.util
import os
import string
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from lenet_jax.data.cifar import read_cifar10
from lenet_jax.data.download import RemoteFile, download
from lenet_jax.data.idx import read_pair
from lenet_jax.data.labels import DIGITS, Labels, type_of_names
from lenet_jax.data.parts import Examples, Part, Pictures, Source, check_size, part_named_by
from lenet_jax.errors import InputError, argument
from lenet_jax.output.terminal import Progress

_UPPER = string.ascii_uppercase
_MERGED = (*DIGITS, *_UPPER, *"abdefghnqrt")

CLASSES: dict[str, tuple[str, ...]] = {
    "mnist": DIGITS,
    "fashion_mnist": (
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ),
    "kmnist": ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"),
    "cifar10": (
        *("airplane", "automobile", "bird", "cat", "deer"),
        *("dog", "frog", "horse", "ship", "truck"),
    ),
    "emnist/byclass": (*DIGITS, *_UPPER, *string.ascii_lowercase),
    "emnist/bymerge": _MERGED,
    "emnist/balanced": _MERGED,
    "emnist/letters": tuple(_UPPER),
    "emnist/digits": DIGITS,
    "emnist/mnist": DIGITS,
}
COLOUR_SIZES = {"cifar10": (32, 32)}
"""Those of `CLASSES` that are not grey and 28x28."""


def tfds_source(name: str, progress: Progress) -> Source:
    """One of `CLASSES`, downloaded if no copy is at hand, or any other prepared dataset."""
    name = "emnist/byclass" if name == "emnist" else name
    if name not in CLASSES:
        if name.startswith("emnist/"):
            raise InputError(f"EMNIST is {', '.join(n for n in CLASSES if n.startswith('emnist'))}")
        return _prepared_source(name)
    family = name.partition("/")[0]
    remotes = remote_files(family)
    files = {remote.name: path for remote in remotes if (path := _sound_copy(remote, family))}
    if len(files) < len(remotes):
        with contextlib.suppress(InputError):
            return _prepared_source(name)
        files |= _downloaded([r for r in remotes if r.name not in files], family, progress)
    parts = {
        part: Part(f"{name}'s {part} set", functools.partial(_read, name, files, part))
        for part in ("training", "test")
    }
    return Source(parts, is_named=True)


def first_label(name: str) -> int:
    """The number that a dataset gives its first class."""
    return int(name == "emnist/letters")


def remote_files(family: str) -> list[RemoteFile]:
    """What tensorflow-datasets lists for a dataset, from `LENET_JAX_MIRROR` if that is set."""
    mirror = os.environ.get("LENET_JAX_MIRROR", "").rstrip("/")
    return [
        RemoteFile(
            f"{mirror}/{family}/{info.filename}" if mirror else url,
            info.filename,
            int(info.size),
            info.checksum,
        )
        for url, info in _tfds().builder_cls(family).url_infos.items()
    ]


def _tfds() -> Any:
    tfds: Any = importlib.import_module("tensorflow_datasets")
    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # or it may ask Google's bucket for metadata
    return tfds


def _data_dir() -> Path:
    return Path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()


def _manual_folder() -> Path:
    return _data_dir() / "downloads" / "manual"


def _sound_copy(remote: RemoteFile, family: str) -> Path | None:
    # Three of the datasets share their file names, so each may have a folder of its own.
    places = (_manual_folder() / family / remote.name, _manual_folder() / remote.name)
    return next(filter(remote.is_at, places), None)


def _downloaded(remotes: list[RemoteFile], family: str, progress: Progress) -> dict[str, Path]:
    folder = _manual_folder() / family
    for done, remote in enumerate(remotes):
        try:
            download(remote, folder, progress)
        except OSError as error:
            wanted = "".join(f"\n  {r.url}" for r in remotes[done:])
            raise InputError(
                f"cannot download {family}: {error}. Put these files in {folder}, "
                f"or give {argument('data')} a copy in another form:{wanted}"
            ) from None
    return {remote.name: folder / remote.name for remote in remotes}


def _read(name: str, files: dict[str, Path], part: str) -> Examples:
    kinds, prefix = ("images-idx3-ubyte.gz", "labels-idx1-ubyte.gz"), part.removesuffix("ing")
    if name == "cifar10":
        examples = read_cifar10(*files.values(), part=part)
    elif split := name.partition("/")[2]:
        with zipfile.ZipFile(files["gzip.zip"]) as archive:
            paths: Any = [zipfile.Path(archive, f"gzip/emnist-{split}-{prefix}-{k}") for k in kinds]
            examples = read_pair(*paths)
    else:
        examples = read_pair(*(files[f"{prefix.replace('test', 't10k')}-{k}"] for k in kinds))
    assert examples.labels
    numbers = np.array(examples.labels.classes, np.int32)[examples.labels.numbers]
    return Examples(examples.images, _labels(numbers, name, CLASSES[name]), lambda _: name)


def _labels(numbers: np.ndarray, name: str, classes: tuple[str, ...]) -> Labels:
    return Labels(numbers - first_label(name), classes, type_of_names(classes))


def _prepared_source(name: str) -> Source:
    try:
        builder = _tfds().core.read_only_builder.builder_from_files(name, data_dir=_data_dir())
        features, splits = builder.info.features, builder.info.splits
        image, label = builder.info.supervised_keys or ("image", "label")
        classes = CLASSES.get(name) or tuple(features[label].names)
    except Exception as error:  # it has no common base for "not found" and "not that kind"
        raise InputError(
            f"tfds:{name} is not a prepared dataset of images and labels in {_data_dir()} "
            f"({str(error).partition(chr(10))[0]})"
        ) from None
    stored_as = builder.info.file_format.value
    if stored_as not in ("array_record", "parquet"):
        raise InputError(f"prepare tfds:{name} with --file_format=array_record")
    if stored_as == "array_record" and not importlib.util.find_spec("array_record"):
        raise InputError(
            f"reading tfds:{name} needs the package array_record, which is not installed and may "
            "not exist for macOS or Windows; prepare the dataset with --file_format=parquet"
        )

    def read(split: str) -> Examples:
        check_size(splits[split].num_examples, splits[split].num_bytes, f"tfds:{name}")
        rows = [(example[image], example[label]) for example in builder.as_data_source(split)]
        numbers = np.array([number for _, number in rows], np.int32)
        if numbers.min() < 0:
            raise InputError(f"the {split} split of tfds:{name} has no labels")
        is_transposed = name.startswith("emnist")
        images = [pixels.swapaxes(0, 1) if is_transposed else pixels for pixels, _ in rows]
        pictures = Pictures(len(images), lambda: images)
        return Examples(pictures, _labels(numbers, name, classes), lambda _: f"tfds:{name}")

    parts = {
        part: Part(f"the {split} split in {builder.data_dir}", functools.partial(read, split))
        for split in ("train", "validation", "test")
        if split in splits and (part := part_named_by(split))
    }
    if not parts:
        raise InputError(f"tfds:{name} has no split called train, validation or test")
    return Source(parts, is_named=True)
