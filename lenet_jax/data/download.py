"""Fetching a file that is checked before it is kept, and giving up soon on a stalled server.

The downloader in tensorflow-datasets has no timeout and trusts whatever is in its cache.
"""

import hashlib
import http.client
import queue
import tempfile
import threading
import urllib.request
from pathlib import Path
from typing import NamedTuple

from lenet_jax.data.dataset import Progress

PATIENCE = 15.0
"""Seconds to wait for each next piece, the name lookup and the connection included."""
_PIECE = 1 << 15


class RemoteFile(NamedTuple):
    """A file to download, and how to know it."""

    url: str
    name: str
    size: int
    sha256: str

    def is_at(self, path: Path) -> bool:
        """Whether `path` holds exactly this file."""
        if not path.is_file() or path.stat().st_size != self.size:
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256


def download(remote: RemoteFile, folder: Path, progress: Progress) -> None:
    """Put the file in `folder`, or raise `OSError` and leave nothing."""
    pieces: queue.Queue[bytes | Exception] = queue.Queue()

    def receive() -> None:
        try:
            with urllib.request.urlopen(remote.url, timeout=PATIENCE) as response:
                for _ in range(remote.size // _PIECE + 1):
                    pieces.put(response.read(_PIECE))
            pieces.put(b"")
        except (OSError, ValueError, http.client.HTTPException) as error:
            pieces.put(error)

    folder.mkdir(parents=True, exist_ok=True)
    threading.Thread(target=receive, daemon=True).start()
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        partial = Path(scratch, remote.name)
        with partial.open("wb") as file:
            while piece := _next(pieces):
                file.write(piece)
                progress(f"Downloading {remote.name}", min(file.tell(), remote.size), remote.size)
        if not remote.is_at(partial):
            raise OSError(f"the server sent something other than {remote.name}")
        partial.replace(folder / remote.name)


def _next(pieces: queue.Queue[bytes | Exception]) -> bytes:
    try:
        piece = pieces.get(timeout=PATIENCE)
    except queue.Empty:
        raise OSError(f"the server stalled for {PATIENCE:g} s") from None
    if isinstance(piece, Exception):
        raise OSError(str(piece))
    return piece
