"""Decoding a TIFF page's tiles straight into an array, as zarr costs more than the decoding."""

from __future__ import annotations

from itertools import product

import numpy as np
from tifffile import TiffPage, TiffPageSeries

from napari_lacpattern.geometry import Box, Bytes


def plain_page(level: TiffPageSeries) -> TiffPage | None:
    """The level's page, if it is just one with square tiles of interleaved RGB."""
    page = level.keyframe
    is_square = page.is_tiled and page.tile == (page.tilewidth,) * 2
    return page if is_square and level.axes == "YXS" and level.shape[2] == 3 else None


def read_tiles(page: TiffPage, box: Box) -> Bytes:
    file, side = page.parent.filehandle, page.tilewidth
    pixels = np.zeros((*box.shape, 3), np.uint8)  # A tile that was never scanned stays black.
    tiles = box.rect(1).cells(side)
    for row, column in product(range(tiles.top, tiles.bottom), range(tiles.left, tiles.right)):
        index = row * page.chunked[1] + column
        if not (size := page.databytecounts[index]):
            continue
        with file.lock:
            file.seek(page.dataoffsets[index])
            data = file.read(size)
        if len(data) < size:  # A JPEG decoder would fill the rest in with grey.
            raise EOFError("the file is cut short")
        tile = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
        assert tile is not None
        covered = Box.of_block((row, column), side)
        if covered == box:
            return np.asarray(np.require(tile[0], requirements="W"))
        shared = covered.clipped(box)
        pixels[shared.within(box)] = tile[0][shared.within(covered)]
    return pixels
