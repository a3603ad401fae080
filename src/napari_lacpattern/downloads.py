"""Downloading a file whose checksum is known, with progress and Cancel."""

from __future__ import annotations

from pathlib import Path

from napari_lacpattern.progress import Progress


class _Bar:
    """The part of tqdm's interface that pooch uses."""

    def __init__(self, size: int, progress: Progress) -> None:
        self._size, self._progress, self._done, self.total = size, progress, 0, size

    def update(self, count: int) -> None:
        self._done += count
        if self._done > self._size + 2**20:  # pooch counts a last, short chunk as a whole one.
            raise ValueError("the file is larger than was announced")
        if count:
            total = self.total or self._size
            self._progress("Downloading", min(self._done, total), total)

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        pass


def download(url: str, checksum: str, size: int, path: Path, progress: Progress) -> Path:
    """Raises OSError or ValueError, and then leaves no file. `checksum` is such as `md5:…`."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(
        progressbar=_Bar(size, progress), chunk_size=2**16, timeout=30
    )
    return Path(pooch.retrieve(url, checksum, path.name, path.parent, downloader=downloader))
