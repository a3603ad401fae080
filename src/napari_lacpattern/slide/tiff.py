"""The TIFF family, through tifffile."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile

from napari_lacpattern.geometry import Box, Bytes
from napari_lacpattern.slide import colours, scales
from napari_lacpattern.slide.identity import Stored
from napari_lacpattern.slide.reader import Reader
from napari_lacpattern.slide.scenes import sort_images
from napari_lacpattern.slide.tiff_tags import description, stated_scale
from napari_lacpattern.slide.tiles import HalvedLevel, Level, Page
from napari_lacpattern.slide.vendor import OpenSlideReader

# Its remarks on odd tags mean nothing to users, and what cannot be read is raised.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_LARGEST_FIELD_PX = 8192
_SAME_COLOURS = 4  # Grey levels. In another colour space they differ by dozens.


class _TiffFile(TiffFile):  # type: ignore[misc]
    @property
    def is_svs(self) -> bool:
        """tifffile misses this if the text is in an odd encoding."""
        return description(self.pages.first).startswith("Aperio")


class TiffReader(Reader):
    name = "tifffile"

    def __init__(self, path: Path, scene: int = 0) -> None:
        super().__init__(path, scene)
        with contextlib.ExitStack() as files:
            self._tiff = files.enter_context(_TiffFile(path))
            scans, others, self.left_out = sort_images(self._tiff)
            self.scenes = len(scans)
            self._image = scans[min(scene, len(scans) - 1)]
            # tifffile does not see that padded levels belong to the image.
            loose = [level for other in others for level in other.levels] if not scans[1:] else []
            self._find_levels(loose)
            for file in {page.parent.filehandle for level in self._levels for page in level.pages}:
                file.open()  # tifffile closes the other files of an OME-TIFF set.
                file.set_lock(True)
                files.callback(file.close)
            self._files = files.pop_all()
        self._halved: dict[int, HalvedLevel | None] = {}
        base = self._levels[0]
        self.level_sizes = [level.size for level in self._levels]
        self.stated_mpp, self.description = self._image.stated_mpp, description(base.key)
        if base.tile[0] == base.tile[1] and 200 <= base.tile[0] <= 1024:
            self.chunk_px = base.tile[0]

    @property
    def downsamples(self) -> list[float]:
        return self._downsamples

    @property
    def is_whole_slide(self) -> bool:
        """Whether it is a tiled or very large colour picture, and no microscope's stack."""
        base = self._levels[0]
        is_large = base.key.is_tiled or max(base.size) > _LARGEST_FIELD_PX
        is_stack = len(self._image.series) > 1 and len(self._levels) == 1
        return is_large and len(base.pages) == 1 and not is_stack

    def read(self, level: int, box: Box) -> Bytes:
        pixels = self._read_stored(level, box)
        return colours.from_ycbcr(pixels) if self._is_ycbcr(level) else pixels

    def can_halve(self, level: int) -> bool:
        if level not in self._halved:
            self._halved[level] = self._checked_halves(level)
        return self._halved[level] is not None

    def read_halved(self, level: int, box: Box) -> Bytes:
        def absent(part: Box) -> Bytes | None:
            pixels = self._absent(level, part.rect(2).cells(1))
            return None if pixels is None else _halved(pixels)

        halves = self._halved[level]
        assert halves is not None
        pixels = halves.read(box, absent)
        return colours.from_ycbcr(pixels) if self._is_ycbcr(level) else pixels

    def samples(self) -> Iterator[bytes]:
        for page in self._levels[0].pages:
            yield from stored(page, Path(page.parent.filehandle.path)).samples()

    def close(self) -> None:
        self._files.close()

    def released_fingerprint(self) -> str | None:
        series = self._image.series
        is_first = self._image.planes > 1 or self._levels[0].pages[0] is series[0]
        if self.scene or series is not self._tiff.series[0] or not is_first:
            return None
        if series.kind == "ndpi" and self._image.planes > 1:
            with contextlib.closing(OpenSlideReader(self.path)) as reader:
                return reader.released_fingerprint()
        return super().released_fingerprint()

    def _find_levels(self, loose: list[Level]) -> None:
        base, *coarser = self._image.levels
        if not any(base.pages[0].databytecounts):
            raise ValueError("it holds no pixels")
        found = {1.0: base}
        for number, level in enumerate(coarser, 1):
            padded = self._padded_scale(level, number)
            found.setdefault(padded or scales.downsample_of(base.size, level.size), level)
        for level in loose:
            if level.key.is_reduced and (padded := self._padded_scale(level, 0)):
                found.setdefault(padded, level)
        self._downsamples = sorted(found)
        self._levels = [found[downsample] for downsample in self._downsamples]

    def _padded_scale(self, level: Level, number: int) -> float | None:
        """The scale of a level whose size may have been rounded up to whole tiles."""
        base = self._image.levels[0]
        is_whole_tiles = level.key.is_tiled and not np.mod(level.size, level.tile).any()
        if not (is_whole_tiles or self._image.series.kind == "philips"):
            return None
        stated = stated_scale(self._tiff, base.key, level.key, number)
        if scale := scales.stated_downsample(base.size, level.size, level.tile, stated):
            return scale
        ratios = np.divide(base.size, level.size)
        if scales.misfit_px(base.size, level.size, ratios.mean()) <= 1.5:
            return None
        halvings = math.ceil(math.log2(ratios.max()))
        return scales.stated_downsample(base.size, level.size, level.tile, 2.0**halvings)

    def _checked_halves(self, level: int) -> HalvedLevel | None:
        """That decoder goes by the tile's markers alone, so it must give the colours of ours."""
        whole = self._levels[level]
        with contextlib.suppress(Exception):  # Whoever needs a bad tile will be told.
            if HalvedLevel.suits(whole):
                halves = HalvedLevel(whole)
                box = next(halves.telling_boxes(64))
                expected = _halved(whole.read(box.rect(2).cells(1)))
                if cv2.absdiff(halves.read(box), expected).mean() < _SAME_COLOURS:
                    return halves
        return None

    def _read_stored(self, level: int, box: Box) -> Bytes:
        return self._levels[level].read(box, partial(self._absent, level))

    def _absent(self, level: int, box: Box) -> Bytes | None:
        """A tile may be left out because nothing was scanned there, or it may have been lost."""
        if any(self._held(level, box, finer).any() for finer in range(level)):
            area = box.rect(self._downsamples[level]).cells(self._downsamples[level - 1])
            inside = area.clipped(self._levels[level - 1].box)
            # A padded level reaches past the finer one's edge.
            beyond = (0, area.bottom - inside.bottom), (0, area.right - inside.right), (0, 0)
            pixels = np.pad(self._read_stored(level - 1, inside), beyond, constant_values=255)
            return np.asarray(cv2.resize(pixels, box.shape[::-1], interpolation=cv2.INTER_AREA))
        for coarser in range(level + 1, len(self._levels)):
            # Less its rim, into which the neighbours' tissue bleeds.
            inner = self._same_area(level, self._whole_tile(level, box), coarser).grown(-4)
            if min(inner.shape) <= 0:
                break
            if self._held(coarser, inner, coarser).all():
                if colours.shows_tissue(self.read(coarser, inner)):
                    raise ValueError("a tile with tissue is missing")
                break
        return None

    def _whole_tile(self, level: int, box: Box) -> Box:
        own = self._levels[level]
        (width, height), (row, column, *_) = own.tile, own.tiles_under(box)
        return Box.of((height, width), row * height, column * width).clipped(own.box)

    def _same_area(self, level: int, box: Box, other: int) -> Box:
        area = box.rect(self._downsamples[level]).cells(self._downsamples[other])
        return area.clipped(self._levels[other].box)

    def _held(self, level: int, box: Box, other: int) -> np.ndarray:
        """Which of the other level's tiles in this area are stored."""
        own, area = self._levels[other], self._same_area(level, box, other)
        return np.zeros(0, bool) if area.is_empty else own.stored[own.tiles_under(area).slices]

    def _is_ycbcr(self, level: int) -> bool:
        base, own = self._levels[0].key, self._levels[level].key
        if own.compression == COMPRESSION.JPEG and own.photometric == PHOTOMETRIC.YCBCR:
            return False  # The decoder has converted it.
        return own.compression == base.compression and self._base_is_ycbcr

    @cached_property
    def _base_is_ycbcr(self) -> bool:
        def looks() -> Iterator[Bytes]:
            for box in self._levels[0].telling_boxes(256):
                with contextlib.suppress(Exception):  # Whoever needs a bad tile will be told.
                    pixels = self._levels[0].read(box)
                    yield pixels

        return colours.is_ycbcr(looks())


def _halved(pixels: Bytes) -> Bytes:
    return np.asarray(cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


def stored(page: Page, path: Path) -> Stored:
    return Stored(path, page.dataoffsets, page.databytecounts, page.compression != COMPRESSION.NONE)


class StitchedReader(OpenSlideReader):
    """A maker's TIFF that takes more than its tags to read, such as Ventana's overlapping tiles."""

    def samples(self) -> Iterator[bytes]:
        with TiffFile(self.path) as tiff:
            pages = [page.aspage() for page in tiff.pages]
            # Ventana's label may be the larger.
            levels = [page for page in pages if "level=" in page.description] or pages
            yield from stored(max(levels, key=lambda page: page.size), self.path).samples()

    def released_fingerprint(self) -> str | None:
        """Unless it was named .bif, its tiles were then laid side by side, overlap and all."""
        if self.path.suffix.lower() != ".bif":
            with TiffFile(self.path) as tiff:
                if tiff.series[0].shape[1::-1] != self.level_sizes[0]:
                    return None
        return super().released_fingerprint()
