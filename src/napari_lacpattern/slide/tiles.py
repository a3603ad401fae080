"""Decoding a TIFF level's tiles straight into an array, as zarr costs more than the decoding."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import product

import cv2
import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, FileHandle, TiffFrame, TiffPage

from napari_lacpattern.geometry import Box, Bytes, Mask

Page = TiffPage | TiffFrame

_SCAN_BYTES = 1 << 16
_CLOSING_ZEROS = 8  # A compressed stream may end in a few.
_JPEG_START = b"\xff\xd8"
_JPEG_IS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"  # Aperio's tiles do not say.
_AT_HALF_SIZE = cv2.IMREAD_REDUCED_GRAYSCALE_2 | cv2.IMREAD_COLOR_RGB


class Level:
    """One page of RGB, or a page for each colour. A strip counts as a wide tile."""

    def __init__(self, pages: Sequence[Page]) -> None:
        key = pages[0].keyframe
        assert key is not None
        self.pages, self.key = pages, key
        self.size = key.imagewidth, key.imagelength
        self.box = Box.of(self.size[::-1])
        self.is_raw = key.compression == COMPRESSION.NONE
        strip = key.imagewidth, key.rowsperstrip
        self.tile = (key.tilewidth, key.tilelength) if key.is_tiled else strip
        self._across, self._down = map(math.ceil, np.divide(self.size, self.tile))
        self._samples = key.shaped[-1]
        count = self._across * self._down
        self._planes = [(page, n * count) for page in pages for n in range(key.shaped[0])][:3]

    @cached_property
    def stored(self) -> Mask:
        """Which tiles the file holds, by row and column."""
        count = self._across * self._down
        sizes = [page.databytecounts[first : first + count] for page, first in self._planes]
        return np.asarray(np.all(sizes, axis=0)).reshape(self._down, self._across)

    def tiles_under(self, box: Box) -> Box:
        width, height = self.tile
        bottom, right = -(-box.bottom // height), -(-box.right // width)
        return Box(box.top // height, box.left // width, bottom, right)

    def read(self, box: Box, absent: Callable[[Box], Bytes | None] = lambda box: None) -> Bytes:
        """`absent` gives the pixels for part of a tile that is not stored, or None for black."""
        pixels = np.zeros((*box.shape, 3), np.uint8)
        tiles, (width, height) = self.tiles_under(box), self.tile
        for row, column in product(range(tiles.top, tiles.bottom), range(tiles.left, tiles.right)):
            covered = Box.of((height, width), row * height, column * width)
            shared, index = covered.clipped(box), row * self._across + column
            for colour, (page, first) in enumerate(self._planes):
                if not page.databytecounts[first + index]:
                    if (drawn := absent(shared)) is not None:
                        pixels[shared.within(box)] = drawn
                    break
                part = self._decode(page, first + index, *shared.within(covered))
                if self._samples == 1:
                    pixels[shared.within(box)][..., colour] = part[..., 0]
                elif covered == box:
                    return np.asarray(np.require(part[..., :3], requirements=["C", "W"]))
                else:
                    pixels[shared.within(box)] = part[..., :3]
        return pixels

    def telling_boxes(self, side: int) -> Iterator[Box]:
        """A few places to look at: the fullest tiles, and some from all over."""
        sizes = np.asarray(self.pages[0].databytecounts[: self._across * self._down])
        spread = np.linspace(0, len(sizes) - 1, 7).astype(int)
        for index in dict.fromkeys([*np.argsort(sizes, kind="stable")[:-4:-1], *spread]):
            row, column = divmod(int(index), self._across)
            tile = Box.of(self.tile[::-1], row * self.tile[1], column * self.tile[0])
            top, left, bottom, right = tile.clipped(self.box)
            middle = Box.of((0, 0), (top + bottom) // 2, (left + right) // 2)
            yield middle.grown(side // 2).clipped(Box(top, left, bottom, right))

    def _decode(self, page: Page, index: int, rows: slice, columns: slice) -> Bytes:
        offset, size = page.dataoffsets[index], page.databytecounts[index]
        if self.is_raw:  # One strip may hold the whole image, so read only these rows.
            row_bytes = self.tile[0] * self._samples
            start, stop = rows.start * row_bytes, rows.stop * row_bytes
            if stop <= size and self.key.predictor == 1:
                needed = offset + stop - row_bytes + columns.stop * self._samples
                self._require_copied(page, needed - row_bytes)
                data = _read(page.parent.filehandle, offset + start, stop - start)
                tile = np.frombuffer(data, np.uint8).reshape(-1, self.tile[0], self._samples)
                return tile[:, columns]
        data, header = self._stored(page, index), self.key.jpegheader
        decoded = self.key.decode(data, index, jpegtables=page.jpegtables, jpegheader=header)[0]
        assert decoded is not None
        return np.asarray(decoded[0, rows, columns])

    def _stored(self, page: Page, index: int) -> bytes:
        offset, size = page.dataoffsets[index], page.databytecounts[index]
        if not self.is_raw:
            self._require_copied(page, offset + size - _CLOSING_ZEROS)
        return _read(page.parent.filehandle, offset, size)

    def _require_copied(self, page: Page, end: int) -> None:
        if end > self._copied_bytes and page.parent is self.pages[-1].parent:
            raise EOFError("the file is cut short, or was copied only in part")

    @cached_property
    def _copied_bytes(self) -> int:
        """A copy may take the file's full size first, and leave zeros where it did not get to."""
        page, first = self._planes[-1]
        file = page.parent.filehandle
        end = _last_nonzero(file)
        if self.is_raw and self._down > 1 and self._across > 1:
            above_last = first + (self._down - 1) * self._across - 1
            offset, size = page.dataoffsets[above_last], page.databytecounts[above_last]
            if size and offset + size < end and not _read(file, offset, size).strip(b"\0"):
                return file.size  # The corner was not scanned, and is stored as black.
        return end


class HalvedLevel(Level):
    """JPEG tiles at half their size, which their decoder makes for less than the whole."""

    def __init__(self, whole: Level) -> None:
        super().__init__(whole.pages)
        self.size, self.tile = ((x // 2, y // 2) for x, y in (whole.size, whole.tile))
        self.box = Box.of(self.size[::-1])
        is_rgb = self.key.photometric == PHOTOMETRIC.RGB
        tables = self.key.jpegtables or b""
        self._start = _JPEG_START + _JPEG_IS_RGB * is_rgb + tables[2:-2]

    @staticmethod
    def suits(whole: Level) -> bool:
        key, is_even = whole.key, not np.mod(whole.tile, 2).any()
        is_plain = key.is_tiled and key.jpegheader is None and key.shaped[-1] == 3
        return bool(key.compression == COMPRESSION.JPEG and is_plain and is_even)

    def _decode(self, page: Page, index: int, rows: slice, columns: slice) -> Bytes:
        data = self._start + self._stored(page, index)[2:]
        decoded = cv2.imdecode(np.frombuffer(data, np.uint8), _AT_HALF_SIZE)
        if decoded is None:
            raise ValueError("a tile is no JPEG")
        return np.asarray(decoded[rows, columns])


def _read(file: FileHandle, offset: int, size: int) -> bytes:
    with file.lock:
        file.seek(offset)
        data = file.read(size)
    if len(data) < size:  # A JPEG decoder would fill the rest in with grey.
        raise EOFError("the file is cut short")
    return data


def _last_nonzero(file: FileHandle) -> int:
    for end in range(file.size, 0, -_SCAN_BYTES):
        start = max(0, end - _SCAN_BYTES)
        if (data := _read(file, start, end - start)) != bytes(end - start):
            return start + len(data.rstrip(b"\0"))
    return 0
