"""Scanner formats that only OpenSlide reads well, such as MRXS and DICOM."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import openslide
from PIL import Image

from napari_lacpattern.geometry import Box, Bytes
from napari_lacpattern.slide.identity import Stored
from napari_lacpattern.slide.reader import Reader

_MADE_OF_SEVERAL_FILES = ("mirax", "dicom", "hamamatsu")
_SAMPLE_PX = 256


class OpenSlideReader(Reader):
    name = "OpenSlide"

    def __init__(self, path: Path, scene: int = 0) -> None:
        super().__init__(path, scene)
        self._slide = openslide.OpenSlide(path)
        self._fields = fields = dict(self._slide.properties)
        self.level_sizes = self._slide.level_dimensions
        self._downsamples = self._slide.level_downsamples
        self.stated_mpp = fields.get("openslide.mpp-x"), fields.get("openslide.mpp-y")
        self.description = fields.get("openslide.comment", "")
        x, y = (int(fields.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        self.scan_origin_px = x, y

    def read(self, level: int, box: Box) -> Bytes:
        x, y = (round(side * self._downsamples[level]) for side in (box.left, box.top))
        try:
            region = self._slide.read_region((x, y), level, box.shape[::-1])
        except openslide.OpenSlideError:
            # One bad tile leaves a handle failing for good, and with it other threads' reads.
            self._slide = openslide.OpenSlide(self.path)
            with openslide.OpenSlide(self.path) as own:
                region = own.read_region((x, y), level, box.shape[::-1])
        on_glass = Image.new("RGB", region.size, "white")
        on_glass.paste(region, mask=region)
        return np.array(on_glass)

    def close(self) -> None:
        self._slide.close()

    def samples(self) -> Iterator[bytes]:
        """Hamamatsu's image files; where we do not know how tiles are stored, decoded pixels."""
        files = [v for k, v in sorted(self._fields.items()) if k.startswith("hamamatsu.ImageFile")]
        for path in (self.path.with_name(name) for name in files):
            yield from Stored(path, [0], [path.stat().st_size]).samples()
        if not files:
            yield from self._decoded_samples()

    def _decoded_samples(self) -> Iterator[bytes]:
        for level in sorted({0, len(self.level_sizes) - 1}):
            whole = Box.of(self.level_sizes[level][::-1])
            for part in whole.tiles(max(_SAMPLE_PX, max(whole.shape) // 6)):
                corner = Box.of((_SAMPLE_PX, _SAMPLE_PX), part.top, part.left)
                yield self.read(level, corner.clipped(whole)).tobytes()

    def released_fingerprint(self) -> str | None:
        quickhash = self._fields.get("openslide.quickhash-1")
        if quickhash and self._fields["openslide.vendor"] in _MADE_OF_SEVERAL_FILES:
            return quickhash[:32]
        return super().released_fingerprint()
