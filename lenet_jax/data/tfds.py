"""Datasets known to tensorflow-datasets, read without TensorFlow.

Its builders for the MNIST family need TensorFlow to unpack their files, so it supplies only their
addresses and checksums, and the IDX reader does the rest.
"""

import functools
import importlib
import os
import string
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lenet_jax.data.dataset import DIGITS, Dataset, Parts, Progress, check_size, no_progress
from lenet_jax.data.download import RemoteFile, download
from lenet_jax.data.files import Chooser
from lenet_jax.data.idx import read_pair
from lenet_jax.errors import InputError

_UPPER = string.ascii_uppercase
_MERGED = (*DIGITS, *_UPPER, *"abdefghnqrt")

CLASSES: dict[str, tuple[str, ...]] = {
    "mnist": DIGITS,
    "fashion_mnist": (
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ),
    "kmnist": ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"),
    "emnist/byclass": (*DIGITS, *_UPPER, *string.ascii_lowercase),
    "emnist/bymerge": _MERGED,
    "emnist/balanced": _MERGED,
    "emnist/letters": tuple(_UPPER),
    "emnist/digits": DIGITS,
    "emnist/mnist": DIGITS,
}


def tfds_parts(name: str, choose: Chooser, progress: Progress = no_progress) -> Parts:
    """The parts of one of `CLASSES`, downloaded if need be, or of any other prepared dataset."""
    name = "emnist/byclass" if name == "emnist" else name
    if name not in CLASSES:
        if name.startswith("emnist/"):
            raise InputError(f"EMNIST is {', '.join(n for n in CLASSES if n.startswith('emnist'))}")
        return _prepared_parts(name, choose, progress)
    files = _fetch(name.partition("/")[0], progress)
    return {part: functools.partial(_read, name, files, part) for part in ("train", "test")}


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


def _fetch(family: str, progress: Progress) -> dict[str, Path]:
    manual = _data_dir() / "downloads" / "manual"
    folder = manual / family  # three of the datasets share their file names
    remotes, files = remote_files(family), {}
    for remote in remotes:
        places = (folder / remote.name, manual / remote.name)
        try:
            if not (path := next(filter(remote.is_at, places), None)):
                download(remote, folder, progress)
        except OSError as error:
            wanted = "".join(f"\n  {r.url}" for r in remotes if r.name not in files)
            raise InputError(
                f"cannot download {family}: {error}. Put these files in {folder}, "
                f"or give --data a folder of IDX files:{wanted}"
            ) from None
        files[remote.name] = path or places[0]
    return files


def _read(name: str, files: dict[str, Path], part: str) -> Dataset:
    kinds = ("images-idx3-ubyte.gz", "labels-idx1-ubyte.gz")
    if split := name.partition("/")[2]:
        with zipfile.ZipFile(files["gzip.zip"]) as archive:
            paths: Any = [zipfile.Path(archive, f"gzip/emnist-{split}-{part}-{k}") for k in kinds]
            dataset = read_pair(*paths)
    else:
        dataset = read_pair(*(files[f"{part.replace('test', 't10k')}-{kind}"] for kind in kinds))
    first = int(name == "emnist/letters")
    dataset = dataset.with_classes([str(first + i) for i in range(len(CLASSES[name]))])
    return replace(dataset, classes=CLASSES[name]).located(lambda _: name)


def _prepared_parts(name: str, choose: Chooser, progress: Progress) -> Parts:
    try:
        builder = _tfds().core.read_only_builder.builder_from_files(name, data_dir=_data_dir())
        features, splits = builder.info.features, builder.info.splits
        image, label = builder.info.supervised_keys or ("image", "label")
        classes = tuple(features[label].names)
    except Exception as error:  # it has no common base for "not found" and "not that kind"
        raise InputError(
            f"tfds:{name} is not a prepared dataset of images and labels in {_data_dir()} "
            f"({str(error).partition(chr(10))[0]})"
        ) from None

    def read(split: str) -> Dataset:
        preparation = choose(classes)
        try:
            source = builder.as_data_source(split)
        except (NotImplementedError, ValueError):
            raise InputError(f"prepare tfds:{name} with --file_format=array_record") from None
        check_size(len(source), 0, f"tfds:{name}")
        images = np.empty((len(source), *preparation.size, 1), np.uint8)
        labels = np.empty(len(source), np.int32)
        for i, example in enumerate(source):
            images[i, ..., 0], labels[i] = preparation(example[image]), example[label]
            progress(f"Reading {name}", i + 1, len(source))
        if labels.min() < 0:
            raise InputError(f"the {split} split of tfds:{name} has no labels")
        dataset = Dataset(images, labels, classes, preparation=preparation)
        return dataset.located(lambda _: f"tfds:{name}")

    chosen = {"train": ("train",), "test": ("test", "validation")}
    found = {part: [s for s in names if s in splits] for part, names in chosen.items()}
    return {part: functools.partial(read, names[0]) for part, names in found.items() if names}
