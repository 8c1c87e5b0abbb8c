"""A folder of pictures for each class, perhaps within one for each part, on disk or zipped."""

import collections
import functools
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from lenet_jax.data.labels import of_names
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
from lenet_jax.pictures.decode import MAX_PIXELS, Packed
from lenet_jax.pictures.listing import is_visible, pictures_among, pictures_in

type _Open = Callable[[list[str]], Pictures]
"""From pictures' paths to the pictures."""
_LIKE_A_PART = re.compile("train|test|valid|eval|learn|hold.?out", re.IGNORECASE)


class _Folder:
    """The pictures in and below one folder, by their whole paths."""

    def __init__(self, path: str, pictures: list[str]) -> None:
        self.path, self.pictures = path, pictures
        self.name = os.path.basename(path)

    @functools.cached_property
    def children(self) -> "list[_Folder]":
        below, start = collections.defaultdict(list), len(os.path.join(self.path, ""))
        for picture in self.pictures:
            if (end := picture.find(os.sep, start)) > 0:
                below[picture[:end]].append(picture)
        return [_Folder(path, pictures) for path, pictures in sorted(below.items())]

    def unwrapped(self) -> "_Folder":
        """The folder, or the one inside it if that is all it holds and no part."""
        match self.children:
            case [only] if only.children and not part_named_by(only.name):
                return only.unwrapped()
        return self


def folder_source(folder: Path, options: Options) -> Source:
    """The parts of `train/<class>/*` and its companions, or of just `<class>/*`."""

    def open_files(paths: list[str]) -> Pictures:
        return Pictures(len(paths), lambda: paths, paths)

    return _source(_Folder(str(folder), pictures_in(folder)), open_files, options)


def zip_source(path: Path, options: Options) -> Source:
    """The same within a zip file, which is read in place."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise InputError(f"{path} is not a zip file, or is damaged") from error
    by_folder = collections.defaultdict(dict)
    for entry in entries:
        *folders, name = entry.filename.replace("\\", "/").split("/")
        folders = [folder for folder in folders if folder not in ("", ".")]
        if all(map(is_visible, folders)):
            by_folder[os.sep.join([str(path), *folders, ""])][name] = entry
    members = {
        folder + name: files[name]
        for folder, files in by_folder.items()
        for name in pictures_among(list(files))
    }
    check_size(len(members) or 1, sum(entry.file_size for entry in members.values()), path)

    def unpack(paths: list[str]) -> Iterator[Packed]:
        with zipfile.ZipFile(path) as archive:
            for name in paths:
                if members[name].file_size > 8 * MAX_PIXELS:
                    raise InputError(f"{name} is too large for a picture")
                try:
                    contents = archive.read(members[name])
                except Exception as error:  # each method of compression has errors of its own
                    locked = members[name].flag_bits & 1
                    reason = "it has a password" if locked else error
                    raise InputError(f"{name} cannot be unpacked: {reason}") from None
                yield Packed(name, contents)

    def open_members(paths: list[str]) -> Pictures:
        return Pictures(len(paths), functools.partial(unpack, paths), paths)

    return _source(_Folder(str(path), sorted(members)), open_members, options)


def _source(root: _Folder, open_pictures: _Open, options: Options) -> Source:
    if not options.labelled and root.pictures:
        everything = Examples(open_pictures(root.pictures), None, lambda _: root.path)
        return Source({"training": Part(root.path, lambda: everything)})
    if not root.children:
        raise InputError(
            f"{root.path} holds neither IDX files nor a folder of pictures for each class"
        )
    layout = _layout_of_format_1(root) if options.format_1 else _layout(root.unwrapped())

    def read(classes: list[_Folder]) -> Examples:
        paths = [picture for folder in classes for picture in folder.pictures]
        owners = [folder for folder in classes for _ in folder.pictures]
        labels = of_names((folder.name for folder in owners), root.path)
        return Examples(open_pictures(paths), labels, lambda i: owners[i].path)

    parts = {
        part: Part(
            os.path.join(os.path.dirname(classes[0].path), "<class>"),
            functools.partial(read, classes),
        )
        for part, classes in layout.items()
    }
    return Source(parts, _left_out(root, {f.path for classes in layout.values() for f in classes}))


def _layout(root: _Folder) -> dict[str, list[_Folder]]:
    """Each part's class folders."""
    layout: dict[str, list[_Folder]] = {}
    settle = (
        f"name each part's folder, with {argument('data')}, {argument('test_data')} "
        f"and {argument('validation_data')}"
    )
    others = []
    for folder in root.children:
        # A "train" with no folders in it is a class, beside "car" and "bus".
        if not (folder.children and (part := part_named_by(folder.name))):
            others.append(folder)
        elif part in layout:
            raise InputError(f"{root.path} has more than one folder for its {part} set: {settle}")
        else:
            inner = folder.unwrapped()
            while len(inner.children) == 1 and inner.children[0].children:  # train/train/<class>
                inner = inner.children[0]
            layout[part] = inner.children
    names = {folder.name: part_named_by(folder.name) for folder in others}
    for folder in others if "training" not in layout else ():
        inner = {child.name for child in folder.children}
        if len(inner) > 1 and (inner <= names.keys() or _LIKE_A_PART.search(folder.name)):
            raise InputError(f"{folder.path} may be a part of the data, and no class: {settle}")
    if "training" in layout:
        # Beside a test part they are spare pictures; alone with train/ they may be classes.
        if len(layout) == 1 and not all(names.values()):
            name = next(name for name, part in names.items() if not part)
            raise InputError(
                f"{root.path} has a training folder, but also {name}, which may be a class: "
                f"{settle}"
            )
        return layout
    if "training" in names.values() and (len(others) == 1 or all(names.values())):
        name = next(name for name, part in names.items() if part == "training")
        raise InputError(f"{os.path.join(root.path, name)} needs a folder for each class")
    if others and any(not {f.name for f in classes} <= names.keys() for classes in layout.values()):
        raise InputError(f"cannot tell which folders of {root.path} are for training: {settle}")
    return layout | ({"training": others} if others else {})


def _layout_of_format_1(root: _Folder) -> dict[str, list[_Folder]]:
    divided = {folder.name.lower(): folder.children for folder in root.children if folder.children}
    names = {"training": "train training", "test": "test testing val valid validation"}
    layout = {
        part: divided[name]
        for part, choices in names.items()
        for name in reversed(choices.split())
        if name in divided
    }
    return layout or {"training": root.children}


def _left_out(folder: _Folder, used: set[str]) -> list[str]:
    if folder.path in used:
        return []
    if not any(path.startswith(os.path.join(folder.path, "")) for path in used):
        return [f"Left out: {folder.path}, with {len(folder.pictures):,} pictures."]
    loose = len(folder.pictures) - sum(len(child.pictures) for child in folder.children)
    remarks = [f"Left out: {loose:,} pictures in {folder.path} that are in no class's folder."]
    return remarks[:loose] + [r for child in folder.children for r in _left_out(child, used)]
