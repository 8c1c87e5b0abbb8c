"""Finding the pictures among other files."""

import os
from collections.abc import Sequence
from pathlib import Path

SUFFIXES = tuple(
    ".avif .bmp .gif .heic .heif .jfif .jpeg .jpg .pbm .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
FIGURES = (
    *("curves", "step-loss", "samples", "predictions", "least-certain", "confidently-wrong"),
    *("confusion", "filters", "activations", "network"),
)
"""What `plot` calls its figures."""

_OUR_FILES = {f"{name}.png" for name in FIGURES}
_ONLY_OURS = ("step-loss.png", "confidently-wrong.png")


def pictures_in(folder: Path) -> list[str]:
    """Paths of the pictures in and below a folder, sorted."""
    return list(filter(is_picture, files_in(folder)))


def files_in(folder: Path) -> list[str]:
    """Paths of the files in and below a folder, sorted, but for hidden ones and our own figures."""

    def refuse(error: OSError) -> None:
        raise error

    found = []
    above: dict[str, set[str]] = {}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        ancestors, real = above.pop(parent, set()), os.path.realpath(parent)
        if real in ancestors:  # a link has led in a circle
            folders.clear()
            continue
        folders[:] = filter(is_visible, folders)
        above |= {os.path.join(parent, name): ancestors | {real} for name in folders}
        prefix = os.path.join(parent, "")
        found += [prefix + name for name in _users_files(names)]
    return sorted(found)


def pictures_among(names: Sequence[str]) -> list[str]:
    """The pictures among one folder's files, without hidden ones and without our own figures."""
    return list(filter(is_picture, _users_files(names)))


def _users_files(names: Sequence[str]) -> list[str]:
    figures = _OUR_FILES if any(name in names for name in _ONLY_OURS) else ()
    return [name for name in names if name[:1] != "." and name not in figures]


def is_picture(name: str) -> bool:
    """Whether a file's name marks it as a picture."""
    return name.lower().endswith(SUFFIXES)


def is_visible(name: str) -> bool:
    """False for what file managers, archivers and notebooks leave behind."""
    return not name.startswith(".") and name not in ("__MACOSX", "__pycache__", "@eaDir")
