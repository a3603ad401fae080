"""The TIFF family, through tiffslide."""

from __future__ import annotations

import math
import warnings
from pathlib import Path

import numpy as np
import tiffslide

from napari_lacpattern.geometry import Box, Bytes
from napari_lacpattern.slide.reader import Reader
from napari_lacpattern.slide.tiles import plain_page, read_tiles

# It concerns vendor fields that we do not use.
warnings.filterwarnings("ignore", "hamamatsu-format metadata parsing")


class TiffReader(Reader):
    name = "tiffslide"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # An open file, because tiffslide would take a name with "::" or "*" for a URL or a glob.
        self._file = path.open("rb")
        try:
            self._slide = tiffslide.TiffSlide(self._file)
            self._read_metadata()
        except BaseException:
            self._file.close()
            raise

    def _read_metadata(self) -> None:
        fields = self._slide.properties
        series = self._slide.ts_tifffile.series[fields["tiffslide.series-index"]]
        channels = dict(zip(series.axes, series.shape, strict=True))
        if series.dtype != np.uint8 or channels.get("S", channels.get("C", 1)) not in (3, 4):
            raise ValueError("not an 8-bit colour image")
        self.level_sizes = self._slide.level_dimensions
        self.stated_mpp = fields["tiffslide.mpp-x"], fields["tiffslide.mpp-y"]
        if series.kind == "ome":
            self.stated_mpp = _ome_mpp(self._slide.ts_tifffile.ome_metadata) or self.stated_mpp
        self.description = fields["tiffslide.comment"] or ""
        self.scan_origin_px = fields["tiffslide.bounds-x"] or 0, fields["tiffslide.bounds-y"] or 0
        # tiffslide composes some formats, such as SCN, from several series.
        is_one_series = not fields.get("tiffslide.series-composition")
        self._pages = [plain_page(level) for level in series.levels] if is_one_series else []
        if self._pages and (page := self._pages[0]) and 200 <= page.tilewidth <= 1024:
            self.chunk_px = page.tilewidth
        self._slide.ts_tifffile.filehandle.set_lock(True)

    def read(self, level: int, box: Box) -> Bytes:
        if self._pages and (page := self._pages[level]):
            return read_tiles(page, box)
        # tiffslide divides by its own downsample and rounds down; this undoes exactly that.
        downsample = self._slide.level_downsamples[level]
        x, y = (math.ceil(side * downsample + 1e-6) if level else side for side in box[1::-1])
        pixels = self._slide.read_region((x, y), level, box.shape[::-1], as_array=True)
        return np.ascontiguousarray(pixels[..., :3], np.uint8)

    def close(self) -> None:
        self._slide.close()
        self._file.close()


def _ome_mpp(xml: str | None) -> tuple[float, float] | None:
    """OME-TIFF keeps the pixel size in its XML, where tiffslide does not look."""
    from defusedxml.ElementTree import fromstring

    pixels = fromstring(xml).find(".//{*}Pixels")
    microns = {"nm": 1e-3, "µm": 1, "um": 1, "mm": 1e3}
    try:
        width, height = (
            float(pixels.attrib[key]) * microns[pixels.get(f"{key}Unit", "µm")]
            for key in ("PhysicalSizeX", "PhysicalSizeY")
        )
    except (KeyError, ValueError):
        return None
    return width, height
