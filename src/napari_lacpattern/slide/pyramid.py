"""A slide as a lazy dask pyramid, for display."""

from __future__ import annotations

import functools
import os
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.delayed import delayed

from napari_lacpattern.geometry import Box, Bytes
from napari_lacpattern.slide.slide import Slide, UnreadError

_LARGEST_VIEW_PX = 8192
_CACHE_BYTES = 200_000_000
_COARSEST_PX = 2048
_UNREAD_GREY = 128
_ALL = (slice(None), slice(None))
_readers = ThreadPoolExecutor(os.cpu_count())


def pyramid(slide: Slide) -> list[da.Array]:
    """(height, width, RGB) levels in square chunks, finest first, with one bounded cache."""

    side = slide.reader.chunk_px

    @functools.lru_cache(_CACHE_BYTES // (3 * side**2))
    def read_chunk(downsample: float, box: Box) -> Bytes:
        return slide.read_scaled(box, downsample)

    return [
        _level(_LevelPixels(slide.shape_at(d), side, functools.partial(read_chunk, d)))
        for d in _scales(slide)
    ]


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

    def __init__(self, shape: tuple[int, int], chunk_px: int, read: Callable[[Box], Bytes]) -> None:
        self.shape, self.chunk_px, self._read = (*shape, 3), chunk_px, read

    def __getitem__(self, key: tuple[slice, ...]) -> Bytes:
        rows, columns, colours = self.ranges(key)
        box, side = Box(rows.start, columns.start, rows.stop, columns.stop), self.chunk_px
        pixels = np.empty((*box.shape, 3), np.uint8)

        def fill_row(top: int) -> None:
            for chunk in Box(top, 0, top + side, self.shape[1]).clipped(chunks).tiles(side):
                shared = chunk.clipped(box)
                try:
                    pixels[shared.within(box)] = self._read(chunk)[shared.within(chunk)]
                except UnreadError:
                    pixels[shared.within(box)] = _UNREAD_GREY

        chunks = box.rect(1).cells(side).rect(side).cells(1).clipped(Box.of(self.shape))
        list(_readers.map(fill_row, range(chunks.top, chunks.bottom, side)))
        return pixels[:: rows.step, :: columns.step, colours.start : colours.stop : colours.step]

    def ranges(self, key: tuple[slice, ...]) -> list[range]:
        whole = (*key, slice(None), slice(None))
        return [range(side)[part] for side, part in zip(self.shape, whole, strict=False)]


def _level(pixels: _LevelPixels) -> da.Array:
    plain = da.from_array(
        pixels,
        chunks=(pixels.chunk_px, pixels.chunk_px, 3),
        name=f"slide-{uuid.uuid4().hex}",
        meta=np.empty((0, 0, 0), np.uint8),
        fancy=False,
        inline_array=True,
    )
    return _Pixels.like(plain, pixels, _ALL)


class _Pixels(da.Array):
    """A level, or a view of one, which is read in one piece and with no scheduler.

    A task for each chunk takes dask half as long as the decoding, and would go to any cluster that
    the user has open.
    """

    _source: _LevelPixels
    _part: tuple[slice, ...]
    _name_when_made: str

    @classmethod
    def like(cls, plain: da.Array, source: _LevelPixels, part: tuple[slice, ...]) -> Self:
        array = cls(plain.dask, plain.name, plain.chunks, plain.dtype)
        array._source, array._part, array._name_when_made = source, part, plain.name
        return array

    @property
    def _is_as_read(self) -> bool:
        """dask renames an array that is assigned to."""
        return bool(self.name == self._name_when_made)

    def compute(self, **options: Any) -> Any:
        if self._is_as_read:
            return self._source[self._part]
        return super().compute(**options)  # type: ignore[no-untyped-call]

    def __getitem__(self, key: Any) -> Any:
        is_view = isinstance(key, tuple) and all(type(part) is slice for part in key)
        if is_view and len(key) in (2, 3) and self._part is _ALL and self._is_as_read:
            ranges = self._source.ranges(key)
            if all(span.step == 1 and 0 < len(span) <= _LARGEST_VIEW_PX for span in ranges):
                read = delayed(functools.partial(self._source.__getitem__, key))()
                plain = da.from_delayed(read, tuple(map(len, ranges)), np.uint8)
                return self.like(plain, self._source, key)
        return super().__getitem__(key)  # type: ignore[no-untyped-call]
