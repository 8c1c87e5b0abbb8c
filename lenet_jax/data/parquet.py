"""Parquet files as Hugging Face stores picture datasets: a column of encoded images, and labels."""

import contextlib
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lenet_jax.data import columns
from lenet_jax.data.labels import of_array
from lenet_jax.data.parts import (
    Examples,
    Options,
    Part,
    Pictures,
    Source,
    check_size,
    part_named_by,
)
from lenet_jax.errors import InputError, argument
from lenet_jax.pictures.documents import Packed


def parquet_source(path: Path, options: Options) -> Source | None:
    """One file; or a folder's, in the parts that their names say; or None if it has none."""
    if path.is_file():
        return Source({"training": _part([path], options)})
    files = sorted(
        f for f in (*path.glob("*.parquet"), *path.glob("*/*.parquet")) if f.name[0] != "."
    )
    found: dict[str | None, list[Path]] = {}
    for file in files:
        found.setdefault(part_named_by(file.name) or part_named_by(file.parent.name), []).append(
            file
        )
    if (None in found and len(found) > 1) or any(
        len({f.parent for f in g}) > 1 for g in found.values()
    ):
        raise InputError(
            f"cannot tell which Parquet files of {path} belong together: "
            f"name them with {argument('data')} and {argument('test_data')}"
        )
    parts = {part or "training": _part(group, options) for part, group in found.items()}
    return Source(parts) if parts else None


def _part(files: list[Path], options: Options) -> Part:
    with _opened(files[0]) as table:
        schema = table.schema_arrow
    pictures = [
        f.name for f in schema if str(f.type).startswith(("binary", "large_binary", "struct<bytes"))
    ]
    if len(pictures) != 1:
        raise InputError(f"{files[0]} must have one column of images, but has {len(pictures)}")
    origin = str(files[0]) + f" and {len(files) - 1} more" * (len(files) > 1)
    label = None
    if options.labelled:
        free = [
            i for i, n in enumerate(schema.names) if n not in pictures and not columns.is_index(n)
        ]
        label = schema.names[columns.label_column(schema.names, free, options, files[0])]
        origin += f", labels in column {label!r}"
    return Part(origin, functools.partial(_read, files, pictures[0], label))


def _read(files: list[Path], image: str, label: str | None) -> Examples:
    counts, labels = [], []
    for file in files:
        with _opened(file) as table:
            counts.append(table.metadata.num_rows)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            check_size(sum(counts), sum(group.total_byte_size for group in groups), file)
            if label:
                labels += _named(table.read([label])[label].to_pylist(), table, label, file)

    def unpack() -> Iterator[Packed]:
        for file in files:
            with _opened(file) as table:
                batches = table.iter_batches(256, columns=[image])
                cells = (cell for batch in batches for cell in batch[image].to_pylist())
                for row, cell in enumerate(cells, 1):
                    contents = cell["bytes"] if isinstance(cell, dict) else cell
                    yield Packed(f"row {row}", contents or b"")

    numbered = of_array(np.array(labels, object), files[0]) if label else None
    ends = np.cumsum(counts)
    return Examples(
        Pictures(sum(counts), unpack),
        numbered,
        lambda i: str(files[np.searchsorted(ends, i, "right")]),
    )


def _named(numbers: list[Any], table: Any, column: str, file: Path) -> list[Any]:
    """Labels by the names that Hugging Face keeps beside them, unless those are only numbers."""
    about = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    names = about.get("info", {}).get("features", {}).get(column, {}).get("names")
    if names and not set(numbers) <= set(range(len(names))):
        raise InputError(f"{file}: some rows have no label")
    if not names or names == list(map(str, range(len(names)))):
        return numbers
    return [names[number] for number in numbers]


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file) as table:
            yield table
    except InputError:
        raise
    except Exception as error:  # Arrow has many, and the metadata may be any JSON
        raise InputError(f"cannot read {file} as Parquet: {error}") from None
