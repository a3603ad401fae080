"""What makes a slide itself: its size, and the stored bytes of its finest level.

Reviews are kept under this value, so nothing here may ever change its result.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_PIECE_BYTES = 8192
_PIECES = 1024
_RAW_PIECES = 8192
_SCATTER = 2654435761  # Even steps could fall on the same column of every row.


@dataclass(frozen=True)
class Stored:
    """Where a file keeps an image's tiles, in the image's order."""

    path: Path
    offsets: Sequence[int]
    sizes: Sequence[int]
    is_compressed: bool = True

    def samples(self) -> Iterator[bytes]:
        """All the bytes of a small image, and pieces from all over a large one.

        A compressed tile's size follows its content, so every tile has its say, and tissue draws
        more pieces than glass. Raw tiles are all of one size, and need more pieces.
        """
        sizes = np.asarray(self.sizes, "<i8")
        ends = np.cumsum(sizes)
        if self.is_compressed:
            yield sizes.tobytes()
        pieces = _PIECES if self.is_compressed else _RAW_PIECES
        with self.path.open("rb", buffering=0) as file:
            for start, stop in _spans(int(sizes.sum()), pieces):
                while start < stop:
                    tile = int(ends.searchsorted(start, "right"))
                    left = int(ends[tile]) - start
                    file.seek(self.offsets[tile] + self.sizes[tile] - left)
                    yield file.read(min(left, stop - start))
                    start += left


def identity(size: tuple[int, int], samples: Iterable[bytes]) -> str:
    digest = hashlib.sha256(b"%d x %d" % size)
    for sample in samples:
        digest.update(sample)
    return digest.hexdigest()[:32]


def _spans(total: int, pieces: int) -> Iterator[tuple[int, int]]:
    if total <= pieces * _PIECE_BYTES:
        yield 0, total
        return
    room = total // pieces - _PIECE_BYTES + 1
    for piece in range(pieces):
        start = piece * total // pieces + piece * _SCATTER % room
        yield start, start + _PIECE_BYTES
