"""A slide as a lazy dask pyramid, for display."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable

import dask.array as da
import numpy as np

from napari_lacpattern.geometry import Box, Bytes
from napari_lacpattern.slide.slide import Slide, UnreadError

_CHUNK_PX = 512
_CACHED_CHUNKS = 256  # 200 MB.
_COARSEST_PX = 2048
_UNREAD_GREY = 128


def pyramid(slide: Slide) -> list[da.Array]:
    """(height, width, RGB) levels in square chunks, finest first, with one bounded cache."""

    @functools.lru_cache(_CACHED_CHUNKS)
    def read_chunk(downsample: float, box: Box) -> Bytes:
        return slide.read_scaled(box, downsample)

    return [_level(slide.shape_at(d), functools.partial(read_chunk, d)) for d in _scales(slide)]


def _scales(slide: Slide) -> list[float]:
    """The file's levels, plus enough that no view needs more than 4× its pixels a side."""
    scales = [1.0]
    stored = sorted(set(slide.downsamples))[1:]
    while stored or max(slide.shape_at(scales[-1])) > _COARSEST_PX:
        is_near = stored and stored[0] <= scales[-1] * 4.5
        scales.append(stored.pop(0) if is_near else scales[-1] * 4)
    return scales


class _LevelPixels:
    """What dask needs of an array. A damaged chunk is grey, so that the rest can be viewed."""

    dtype = np.dtype(np.uint8)
    ndim = 3

    def __init__(self, shape: tuple[int, int], read: Callable[[Box], Bytes]) -> None:
        self.shape = (*shape, 3)
        self._read = read

    def __getitem__(self, key: tuple[slice, ...]) -> Bytes:
        rows, columns = (range(side)[part] for side, part in zip(self.shape[:2], key, strict=False))
        box = Box(rows.start, columns.start, rows.stop, columns.stop)
        try:
            pixels = self._read(box)
        except UnreadError:
            pixels = np.full((*box.shape, 3), _UNREAD_GREY, np.uint8)
        return pixels[:: rows.step, :: columns.step, key[2]]


def _level(shape: tuple[int, int], read: Callable[[Box], Bytes]) -> da.Array:
    level: da.Array = da.from_array(
        _LevelPixels(shape, read),
        chunks=(_CHUNK_PX, _CHUNK_PX, 3),
        name=f"slide-{uuid.uuid4().hex}",
        meta=np.empty((0, 0, 0), np.uint8),
        fancy=False,
        inline_array=True,
    )
    return level
