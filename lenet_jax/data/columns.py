"""Which of a table's columns is which."""

import re
from collections.abc import Sequence

from lenet_jax.data.parts import Options
from lenet_jax.errors import InputError, argument

_LABEL_NAMES = ("label", "labels", "class", "classname", "digit", "target", "category", "y")
_MORE_LABEL_NAMES = ("classid", "char", "character", "letter")
_SPLIT_NAMES = ("split", "set", "subset", "usage", "partition", "dataset", "phase")
_LIKE_A_PART = re.compile("train|test|val|dev|t10k|learn|hold")
_INDEX_NAME = re.compile(r"|id|index|imageid|row|unnamed\d*")


def plain(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def is_index(name: str) -> bool:
    """Whether a column only counts the rows."""
    return bool(_INDEX_NAME.fullmatch(plain(name)))


def is_label_name(name: str) -> bool:
    """Whether a column is headed as labels usually are."""
    return plain(name) in (*_LABEL_NAMES, *_MORE_LABEL_NAMES)


def split_column(header: Sequence[str], first_row: Sequence[str], options: Options) -> int | None:
    """The column that says which part each row belongs to."""
    for i, (name, cell) in enumerate(zip(header, first_row, strict=False)):
        is_heading = plain(name) in _SPLIT_NAMES or re.search("split|train", plain(name))
        if is_heading and _LIKE_A_PART.search(cell.lower()) and not options.format_1:
            return None if plain(name) == plain(options.label_column) else i
    return None


def label_column(
    header: Sequence[str], free: Sequence[int], options: Options, origin: object
) -> int:
    """Which of the `free` columns, those that hold nothing else, has the labels."""
    names = {i: plain(header[i]) for i in free}
    if options.label_column:
        return chosen_column(header, options.label_column, origin)
    if options.format_1 and free:
        return min(free, key=lambda i: (*_LABEL_NAMES, names[i]).index(names[i]))
    coordinates = {"y"} if "x" in names.values() else set()
    usual = [i for i in free if is_label_name(names[i]) and names[i] not in coordinates]
    for candidates in ([i for i in usual if names[i] == "label"], usual, free):
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            listed = ", ".join(header[i].strip() or str(i + 1) for i in candidates[:8])
            raise InputError(
                f"{origin}: any of the columns {listed} could hold the labels: "
                f"choose with {argument('label_column')}"
            )
    raise InputError(f"{origin} has no column of labels; `predict` takes a table without them")


def chosen_column(header: Sequence[str], choice: str, origin: object) -> int:
    """A column by its name or else by its place: a number from 1, "first" or "last"."""
    for spelling in (str.strip, plain):
        found = [i for i, name in enumerate(header) if spelling(name) == spelling(choice) != ""]
        if len(found) == 1:
            return found[0]
    place = {"first": "1", "last": str(len(header))}.get(choice.lower(), choice)
    if place.isdecimal() and 1 <= int(place) <= len(header):
        return int(place) - 1
    raise InputError(
        f"{origin} has no single column {choice!r}, which {argument('label_column')} names"
    )
