"""Datasets of picture files: class folders, and the loading that CSV lists share with them."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from lenet_jax.cores import usable_cores
from lenet_jax.data.dataset import Dataset, Parts, Progress, check_size, number_labels
from lenet_jax.errors import InputError
from lenet_jax.pictures.decode import is_visible, pictures_in
from lenet_jax.pictures.prepare import Preparation

Chooser = Callable[[tuple[str, ...]], Preparation]
"""Picks the preparation once the class names are known."""

_PART_FOLDERS = {
    "train": ("train", "training"),
    "test": ("test", "testing", "val", "valid", "validation"),
}
_WORTH_WORKERS = 300


def folder_parts(folder: Path, choose: Chooser, progress: Progress) -> Parts:
    """The parts of `train/<class>/*` with `test/` or `val/`, or of just `<class>/*`."""
    children = {child.name.lower(): child for child in _subfolders(folder)}
    roots = {}
    for part, names in _PART_FOLDERS.items():
        # A "train" with no folders in it is a class, beside "car" and "bus".
        found = [children[n] for n in names if n in children and _subfolders(children[n])]
        if found:
            roots[part] = found[0]
    if list(roots) == ["test"] and (flat := children.keys() & set(_PART_FOLDERS["train"])):
        raise InputError(f"{children[flat.pop()]} needs a folder for each class")
    return {
        part: functools.partial(_read_classes, root, choose, progress)
        for part, root in (roots or {"train": folder}).items()
    }


def read_pictures(
    paths: list[str],
    labels: Sequence[str],
    where: Callable[[int], str],
    choose: Chooser,
    progress: Progress,
) -> Dataset:
    """Decode and prepare every picture. `where` says where an example is listed, for messages."""
    numbers, classes = number_labels(labels, where(0))
    preparation = choose(classes)
    images = np.empty((len(paths), *preparation.size, 1), np.uint8)
    check_size(len(paths), images.size, where(0))
    step = min(1 + len(paths) // 32, 2000)
    pieces = [paths[first : first + step] for first in range(0, len(paths), step)]
    if len(paths) < _WORTH_WORKERS:
        results = map(preparation.each, pieces)
    else:
        import joblib

        # Processes, because decoding small files is mostly Python and threads would take turns.
        pool = joblib.Parallel(min(usable_cores(), 16), return_as="generator")
        results = pool(map(joblib.delayed(preparation.each), pieces))
    done = 0
    for piece, error in results:  # pyright: ignore[reportGeneralTypeIssues]
        images[done : done + len(piece), ..., 0] = piece
        done += len(piece)
        if error:
            raise InputError(f"{where(done)}: {error}")
        progress("Reading pictures", done, len(paths))
    return Dataset(
        images, numbers, classes, np.array(paths, object), preparation=preparation
    ).located(where)


def _read_classes(root: Path, choose: Chooser, progress: Progress) -> Dataset:
    paths: list[str] = []
    labels: list[str] = []
    for folder in _subfolders(root):
        paths += pictures_in(folder)
        labels += [folder.name] * (len(paths) - len(labels))
    if not paths:
        raise InputError(f"{root} holds neither IDX files nor a folder of pictures for each class")
    return read_pictures(paths, labels, lambda i: str(root / labels[i]), choose, progress)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if is_visible(child.name) and child.is_dir())
