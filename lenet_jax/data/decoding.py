"""Decoding many pictures at once, on all cores."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from lenet_jax.data.parts import Pictures, check_size
from lenet_jax.errors import InputError
from lenet_jax.output.terminal import Progress
from lenet_jax.pictures.decode import Source
from lenet_jax.pictures.documents import Packed
from lenet_jax.pictures.pixels import fitted

_WORTH_WORKERS = 300
_PIECE_BYTES = 1 << 25


def decode_all(
    pictures: Pictures,
    decode: Callable[[Source], np.ndarray],
    common_size: tuple[int, int],
    where: Callable[[int], str],
    progress: Progress,
) -> np.ndarray:
    """What `decode` makes of each picture, at `common_size` unless all have one size anyway."""
    check_size(pictures.total, pictures.total * common_size[0] * common_size[1], where(0))
    jobs = _pieces(pictures.sources(), min(1 + pictures.total // 32, 2000))
    if pictures.total < _WORTH_WORKERS:
        results: Any = (_decode_piece(piece, decode, common_size) for piece in jobs)
    else:
        import joblib

        # Processes, because decoding small files is mostly Python and threads would take turns.
        pool = joblib.Parallel(min(joblib.cpu_count(), 16), return_as="generator", max_nbytes=None)
        results = pool(joblib.delayed(_decode_piece)(piece, decode, common_size) for piece in jobs)
    pieces, done = [], 0
    for piece, failure in results:
        if failure:
            raise InputError(f"{where(done + failure[0])}: {failure[1]}")
        pieces.append(piece)
        done += len(piece)
        check_size(pictures.total, pictures.total * piece[0].size, where(0))
        progress("Reading pictures", done, pictures.total)
    return _joined(pieces, common_size)


def _pieces(sources: Iterable[Source], longest: int) -> Iterator[list[Source]]:
    piece, size = [], 0
    for source in sources:
        piece.append(source)
        size += len(source.contents) if isinstance(source, Packed) else 0
        if len(piece) == longest or size > _PIECE_BYTES:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece


def _decode_piece(
    sources: Sequence[Source], decode: Callable[[Source], np.ndarray], size: tuple[int, int]
) -> tuple[np.ndarray | None, tuple[int, InputError] | None]:
    """The images, or else which picture cannot be read and why."""
    images = []
    for i, source in enumerate(sources):
        try:
            images.append(decode(source))
        except InputError as error:
            return None, (i, error)
    return _joined(
        [np.stack(list(run)) for _, run in itertools.groupby(images, np.shape)], size
    ), None


def _joined(pieces: list[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    """One array of all. The list is emptied on the way, so that memory is not needed twice."""
    sizes = {piece.shape[1:3] for piece in pieces}
    shape = (*(sizes.pop() if len(sizes) == 1 else size), max(piece.shape[3] for piece in pieces))
    end = sum(map(len, pieces))
    images = np.empty((end, *shape), np.uint8)
    while pieces:
        piece = pieces.pop()
        images[end - len(piece) : end], end = fitted(piece, shape), end - len(piece)
    return images
