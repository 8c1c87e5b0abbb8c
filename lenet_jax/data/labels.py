"""From labels as people write them to numbered classes, and back."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lenet_jax.errors import InputError

MAX_CLASSES = 5_000
DIGITS = tuple("0123456789")

_TYPES = {"b": "bool", "i": "int", "u": "int", "f": "float"}
_WHOLE = re.compile(r"-?\d{1,18}")


class Labels(NamedTuple):
    """Each example's class."""

    numbers: np.ndarray
    classes: tuple[str, ...]
    """The names that the numbers index: in order of value if all are whole numbers."""
    type: str = "str"
    """What the labels were given as: "str", "int", "float" or "bool"."""


def of_names(names: Iterable[str], origin: object) -> Labels:
    """Labels that are text, such as folders' names."""
    names = list(names)
    spelling = {name: _normalised(name) for name in set(names)}
    classes = sorted(set(spelling.values()))
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{origin} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}")
    if all(map(_WHOLE.fullmatch, classes)):
        classes.sort(key=int)
    numbers = {name: number for number, name in enumerate(classes)}
    return Labels(np.array([numbers[spelling[name]] for name in names], np.int32), tuple(classes))


def of_cells(cells: Sequence[str], origin: object) -> Labels:
    """A table's labels, where a spreadsheet may have written 7 as 7.0."""
    distinct = {cell.strip() for cell in cells}
    # Unless every label has three decimals, 1.000 is as likely a thousand as one.
    thousands = {cell for cell in distinct if re.fullmatch(r"\d{1,3}[.,]000", cell)}
    text = set() if thousands == distinct else thousands
    names = {cell: cell if cell in text else whole_number(cell) for cell in distinct}
    labels = of_names((names[cell.strip()] for cell in cells), origin)
    return labels._replace(type=type_of_names(labels.classes))


def of_array(labels: np.ndarray, origin: object) -> Labels:
    """Plain or one-hot labels."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind in "biuf":
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all()):
            raise InputError(
                f"{origin}: labels of shape {labels.shape} must be one-hot, since soft or multiple "
                "labels are not supported; argmax(1) makes them hard"
            )
        labels = labels.argmax(1)
    if labels.ndim != 1:
        raise InputError(f"{origin}: labels of shape {labels.shape} are not one for each image")
    if labels.dtype.kind == "O":  # as pandas keeps text
        if any(label is None or label != label for label in labels):
            raise InputError(f"{origin}: a label is missing")
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise InputError(f"{origin}: a label is not a number")
    distinct, numbers = np.unique(labels, return_inverse=True)
    named = of_names(map(_name, distinct), origin)
    return Labels(named.numbers[numbers], named.classes, _TYPES.get(labels.dtype.kind, "str"))


def as_given(classes: Sequence[str], label_type: str) -> np.ndarray:
    """The classes as labels of the type that they were given as."""
    names = np.array(classes)
    if label_type == "bool":
        return names == "True"
    return names if label_type == "str" else names.astype(int if label_type == "int" else float)


def type_of_names(classes: Sequence[str]) -> str:
    """Whole numbers are taken for numbers, if they can be written back as they were."""
    are_numbers = all(_WHOLE.fullmatch(name) and str(int(name)) == name for name in classes)
    return "int" if are_numbers else "str"


def whole_number(text: str) -> str:
    """7.0 and 7e+00 as 7, and any other text as it is."""
    if re.fullmatch(r"-?\d+[.,]0+|-?\d([.,]\d+)?[eE]\+0\d", text):
        return f"{float(text.replace(',', '.')):.15g}"
    return text


def _name(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return whole_number(str(label.item())) if isinstance(label, np.floating) else str(label)


def _normalised(name: str) -> str:
    # macOS stores accents apart from their letters, and East Asian keyboards type wide digits.
    name = unicodedata.normalize("NFC", name.strip())
    return unicodedata.normalize("NFKC", name) if name.isdecimal() else name
