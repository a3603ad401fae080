"""Plain PNG and JPEG fields, which fit in memory and state no pixel size worth trusting."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from napari_lacpattern.geometry import Box, Bytes
from napari_lacpattern.slide.reader import Reader

_START_OF_SCAN = 0xDA


class PictureReader(Reader):
    name = "Pillow"

    def __init__(self, path: Path, scene: int = 0) -> None:
        super().__init__(path, scene)
        with Image.open(path) as image:
            if image.mode not in ("RGB", "RGBA", "P", "CMYK", "YCbCr"):
                raise ValueError("not an 8-bit colour image")
            glass = Image.new("RGBA", image.size, "white")
            self._pixels = np.asarray(Image.alpha_composite(glass, image.convert("RGBA")))[..., :3]
            self.level_sizes = [image.size]
            self._is_jpeg = image.format in ("JPEG", "MPO")
            if (frames := getattr(image, "n_frames", 1)) > 1:
                self.left_out = [f"{frames - 1} of {frames} frames"]

    def read(self, level: int, box: Box) -> Bytes:
        return self._pixels[box.slices].copy()

    def samples(self) -> Iterator[bytes]:
        yield _jpeg_scan(self.path.read_bytes()) if self._is_jpeg else self._pixels.tobytes()


def _jpeg_scan(data: bytes) -> bytes:
    """The coded pixels, which lie between the segments that hold text and the end marker."""
    at = 2
    while (at := data.index(b"\xff", at)) and data[at + 1] != _START_OF_SCAN:
        is_filler = data[at + 1] in (0, 0xFF)
        at += 1 if is_filler else 2 + int.from_bytes(data[at + 2 : at + 4])
    return data[at:].partition(b"\xff\xd9")[0]
