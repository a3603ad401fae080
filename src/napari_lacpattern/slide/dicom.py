"""DICOM sets. OpenSlide reads the pixels; each file's own header gives its level's scale."""

from __future__ import annotations

import contextlib
import math
import mmap
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydicom.filereader import read_partial

from napari_lacpattern.slide import scales
from napari_lacpattern.slide.identity import Stored
from napari_lacpattern.slide.vendor import OpenSlideReader

# Anonymisers leave values that break the standard's rules of form, and that we do not use.
warnings.filterwarnings("ignore", module=r"pydicom\.")

_PER_FRAME_GROUPS = 0x5200_9230  # From here on, a header can take many seconds to parse.
_PIXEL_DATA = re.compile(rb"\xe0\x7f\x10\x00(?:O[BW]\0\0)?(.{4})", re.DOTALL)
_END_OF_FRAMES = b"\xfe\xff\xdd\xe0\0\0\0\0"
_OPEN_ENDED = 0xFFFF_FFFF


@dataclass(frozen=True)
class _Level:
    path: Path
    header_bytes: int
    instance: str
    first_frame: int
    size: scales.Size
    tile: scales.Size
    spacing: float
    is_derived: bool


class DicomReader(OpenSlideReader):
    def __init__(self, path: Path, scene: int = 0) -> None:
        series = series_of(path)
        beside = (_level(file, series) for file in sorted(path.parent.iterdir()) if file.is_file())
        levels = {(level.instance, level.size): level for level in beside if level}.values()
        if len({(level.size, level.spacing, level.first_frame) for level in levels}) < len(levels):
            raise _mixed()
        for level in levels:
            _require_copied(level)
        super().__init__(path, scene)
        by_size = {level.size: level for level in levels}
        base = by_size[self.level_sizes[0]]
        self._parts = [level for level in levels if level.size == base.size]
        self._scales = [1.0, *(_downsample(base, by_size[size]) for size in self.level_sizes[1:])]
        if len(set(self._scales)) < len(self._scales):
            raise _mixed()

    @property
    def downsamples(self) -> list[float]:
        return self._scales

    def samples(self) -> Iterator[bytes]:
        for part in sorted(self._parts, key=lambda part: part.first_frame):
            yield from _frames(part).samples()


def series_of(path: Path) -> str | None:
    """The files of a folder that share this open the same slide."""
    with contextlib.suppress(Exception), path.open("rb") as file:
        return str(read_partial(file, lambda tag, *_: tag > 0x0020_000E).SeriesInstanceUID)
    return None


def _level(path: Path, series: str | None) -> _Level | None:
    if series is None or series_of(path) != series:
        return None
    with path.open("rb") as file:
        header = read_partial(file, lambda tag, *_: tag >= _PER_FRAME_GROUPS)
        header_bytes = file.tell()
    if "VOLUME" not in header.get("ImageType", ()):
        return None
    try:
        spacing = header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing[1]
    except (AttributeError, IndexError, TypeError):
        spacing = math.nan
    return _Level(
        path,
        header_bytes,
        header.SOPInstanceUID,
        header.get("ConcatenationFrameOffsetNumber", 0),
        (header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows),
        (header.Columns, header.Rows),
        float(spacing) or math.nan,
        "DERIVED" in header.ImageType or "RESAMPLED" in header.ImageType,
    )


def _downsample(base: _Level, level: _Level) -> float:
    stated = level.spacing / base.spacing
    if scale := scales.stated_downsample(base.size, level.size, level.tile, stated):
        return scale
    # Some converters give every level the same spacing, or none.
    if (level.is_derived or math.isnan(stated)) and scales.is_reduced_copy(base.size, level.size):
        return scales.downsample_of(base.size, level.size)
    raise _mixed()


def _require_copied(level: _Level) -> None:
    """A copy may take the full size first. Its zeros would pass for frames that are not scanned."""
    row_bytes = 3 * level.size[0] * level.tile[1]
    with level.path.open("rb") as file:
        file.seek(max(0, level.path.stat().st_size - row_bytes))
        while piece := file.read(1 << 16):
            if piece != bytes(len(piece)):
                return
    raise EOFError(f"{level.path.name} was copied only in part")


def _mixed() -> ValueError:
    return ValueError("several scans here share one series UID; give each a folder of its own")


def _frames(level: _Level) -> Stored:
    """Without the table of offsets before them, which an anonymiser may add or drop."""
    with (
        level.path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        found = _PIXEL_DATA.search(data, level.header_bytes)
        if not found:
            raise EOFError("the file is cut short")
        start, length = found.end(), int.from_bytes(found[1], "little")
        if length != _OPEN_ENDED:
            return Stored(level.path, [start], [length], is_compressed=False)
        start += 8 + int.from_bytes(data[start + 4 : start + 8], "little")
        end = data.find(_END_OF_FRAMES, max(start, len(data) - (1 << 20)))
        return Stored(level.path, [start], [max(0, (end if end > 0 else len(data)) - start)])
