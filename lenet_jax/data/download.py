"""Fetching a file that is checked before it is kept, and giving up soon on a stalled server.

The downloader in tensorflow-datasets has no timeout and trusts whatever is in its cache.
"""

from pathlib import Path
from typing import Any, NamedTuple

from lenet_jax.output.terminal import Progress

PATIENCE = 15.0
"""Seconds to wait for the connection, and for each next piece."""


class RemoteFile(NamedTuple):
    """A file to download, and how to know it."""

    url: str
    name: str
    size: int
    sha256: str

    def is_at(self, path: Path) -> bool:
        """Whether `path` holds exactly this file."""
        import pooch

        has_size = path.is_file() and path.stat().st_size == self.size
        return has_size and pooch.file_hash(str(path)) == self.sha256


class _Counter:
    """Stands in for the progress bar that Pooch updates, and stops a download that never ends."""

    def __init__(self, remote: RemoteFile, progress: Progress) -> None:
        self._remote, self._progress, self._received = remote, progress, 0

    def update(self, count: int) -> None:
        name, size = self._remote.name, self._remote.size
        self._received += count
        if self._received > 2 * size + (1 << 20):
            raise ValueError("too long")
        self._progress(f"Downloading {name}", min(self._received, size), size)

    def reset(self) -> None:
        self._received = 0

    def close(self) -> None:
        pass


def download(remote: RemoteFile, folder: Path, progress: Progress) -> None:
    """Put the file in `folder`, or raise `OSError` and leave nothing."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    counter: Any = _Counter(remote, progress)
    downloader: Any = pooch.HTTPDownloader(counter, timeout=PATIENCE)
    try:
        pooch.retrieve(remote.url, remote.sha256, remote.name, folder, downloader=downloader)
    except ValueError:
        raise OSError(f"the server sent something other than {remote.name}") from None
