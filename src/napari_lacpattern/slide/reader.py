"""What a slide format has to provide."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from napari_lacpattern.geometry import Box, Bytes
from napari_lacpattern.slide.scales import downsample_of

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
    scenes: int = 1
    """How many separate scans the file holds."""
    left_out: Sequence[str] = ()
    """What else it holds that could be tissue, and is in no scene."""

    def __init__(self, path: Path, scene: int = 0) -> None:
        self.path, self.scene = path, scene

    @property
    def downsamples(self) -> list[float]:
        return [downsample_of(self.level_sizes[0], size) for size in self.level_sizes]

    @property
    def is_whole_slide(self) -> bool:
        """False for a picture that napari's own reader shows as well."""
        return True

    @abstractmethod
    def read(self, level: int, box: Box) -> Bytes:
        """RGB pixels of a box that lies inside the level."""

    def can_halve(self, level: int) -> bool:
        """Whether the level can be decoded at half its size, for less than the whole would cost."""
        return False

    def read_halved(self, level: int, box: Box) -> Bytes:
        """Like `read`, where each pixel is about the mean of two by two of the level's."""
        raise NotImplementedError

    @abstractmethod
    def samples(self) -> Iterator[bytes]:
        """What tells this scan from any other. Stored bytes are best, as decoders differ."""

    def close(self) -> None:  # noqa: B027 - not every reader holds a file open
        """Release the file."""

    def released_fingerprint(self) -> str | None:
        """The key under which version 0.1 kept this image's review, if it read this image."""
        return file_fingerprint(self.path)


def file_fingerprint(path: Path) -> str:
    """Samples of the whole file, names and labels too. Stored keys rely on it never changing."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb", buffering=0) as file:
        for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(offset)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]
