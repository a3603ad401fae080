"""Plain PNG and JPEG fields, which fit in memory and state no pixel size worth trusting."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

from napari_lacpattern.geometry import Box, Bytes
from napari_lacpattern.slide.reader import Reader


class PictureReader(Reader):
    name = "Pillow"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with Image.open(path) as image:
            if image.mode not in ("RGB", "RGBA", "P", "CMYK", "YCbCr"):
                raise ValueError("not an 8-bit colour image")
            glass = Image.new("RGBA", image.size, "white")
            self._pixels = np.asarray(Image.alpha_composite(glass, image.convert("RGBA")))[..., :3]
            self.level_sizes = [image.size]

    def read(self, level: int, box: Box) -> Bytes:
        return self._pixels[box.slices].copy()
