"""What a slide format has to provide."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from napari_lacpattern.geometry import Box, Bytes

_SAMPLES = 1024
_SAMPLE_BYTES = 8192


class Reader(ABC):
    """An open slide file. `read` may be called from several threads at once."""

    name: str
    level_sizes: Sequence[tuple[int, int]]
    """Width and height of each level, largest first."""
    stated_mpp: tuple[object, object] = (None, None)
    """Pixel width and height just as the file gives them."""
    description: str = ""
    chunk_px: int = 512
    """The side of the squares in which it is best read, and cached, for display."""
    scan_origin_px: tuple[int, int] = (0, 0)
    """Top-left (x, y) of the scanned area, from which QuPath counts."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def read(self, level: int, box: Box) -> Bytes:
        """RGB pixels of a box that lies inside the level."""

    def close(self) -> None:  # noqa: B027 - not every reader holds a file open
        """Release the file."""

    def fingerprint(self) -> str:
        """Identify the content. Reviews are stored under this value, so it must never change."""
        return file_fingerprint(self.path)


def file_fingerprint(path: Path) -> str:
    """It hashes stored bytes, as decoders differ, and samples them, as slides run to gigabytes."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb", buffering=0) as file:
        for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(offset)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]
