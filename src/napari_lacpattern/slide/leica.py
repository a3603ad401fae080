"""Leica SCN, whose scanned regions tiffslide lays out on one slide."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tiffslide

from napari_lacpattern.geometry import Box, Bytes
from napari_lacpattern.slide.reader import Reader
from napari_lacpattern.slide.tiff import stored


class LeicaReader(Reader):
    name = "tiffslide"

    def __init__(self, path: Path, scene: int = 0) -> None:
        super().__init__(path, scene)
        with contextlib.ExitStack() as files:
            # An open file, as tiffslide would take a name with "::" or "*" for a URL or a glob.
            file = files.enter_context(path.open("rb"))
            self._slide = files.enter_context(tiffslide.TiffSlide(file))
            fields, tiff = self._slide.properties, self._slide.ts_tifffile
            located = fields["tiffslide.series-composition"]["located_series"]
            self._regions = [tiff.series[number] for number in sorted(located)]
            if any(region.dtype != np.uint8 or region.axes != "YXS" for region in self._regions):
                raise ValueError("not an 8-bit colour image in one focal plane")
            self._files = files.pop_all()
        self.level_sizes = self._slide.level_dimensions
        self.stated_mpp = fields["tiffslide.mpp-x"], fields["tiffslide.mpp-y"]
        self.description = fields["tiffslide.comment"]
        self.scan_origin_px = fields["tiffslide.bounds-x"], fields["tiffslide.bounds-y"]
        tiff.filehandle.set_lock(True)

    def read(self, level: int, box: Box) -> Bytes:
        # tiffslide divides by its own downsample and rounds down; this undoes exactly that.
        downsample = self._slide.level_downsamples[level]
        x, y = (math.ceil(side * downsample + 1e-6) if level else side for side in box[1::-1])
        pixels = self._slide.read_region((x, y), level, box.shape[::-1], as_array=True)
        return np.ascontiguousarray(pixels[..., :3], np.uint8)

    def samples(self) -> Iterator[bytes]:
        for region in self._regions:
            yield from stored(region.keyframe, self.path).samples()

    def close(self) -> None:
        self._files.close()
