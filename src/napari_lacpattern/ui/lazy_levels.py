"""Multiscale layer data that is worked out for just the part that napari is about to show."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from napari_lacpattern.geometry import Box, Bytes, Patch
from napari_lacpattern.review.drawing import REACH, enlarged, smoothed

Render = Callable[[Box, float], Bytes]
"""Gives a box of the level whose pixels are this many cells wide."""

# napari keeps a copy of the last level, so that one must be too small for anyone to look at.
_SMALLEST = 32


class Level:
    dtype = np.dtype(np.uint8)
    ndim = 2

    def __init__(self, shape: tuple[int, int], step: float, render: Render) -> None:
        self.shape, self.size = shape, shape[0] * shape[1]
        self._step, self._render = step, render

    def __getitem__(self, key: Any) -> Bytes:
        key = key if isinstance(key, tuple) else (key,)
        rows, columns = (
            range(side)[part] for side, part in zip(self.shape, (*key, slice(None)), strict=False)
        )
        spans = [
            part if isinstance(part, range) else range(part, part + 1) for part in (rows, columns)
        ]
        box = Box(spans[0].start, spans[1].start, spans[0].stop, spans[1].stop)
        pixels = np.zeros(box.shape, np.uint8) if box.is_empty else self._render(box, self._step)
        steps = [slice(None, None, p.step) if isinstance(p, range) else 0 for p in (rows, columns)]
        return np.asarray(pixels[*steps])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Bytes:
        return np.asarray(self[:], dtype)


def levels(shape: tuple[int, int], render: Render, pixels_a_cell: int) -> list[Level]:
    """Padded so that each level is exactly half the last; napari goes by the ratio of shapes."""
    finest = [side * pixels_a_cell for side in shape]
    count = max(1, (max(finest) // _SMALLEST).bit_length())
    height, width = (side + -side % 2**count for side in finest)
    return [
        Level((height >> n, width >> n), 2**n / pixels_a_cell, render) for n in range(count + 1)
    ]


def sampled(
    cells: np.ndarray, covers: Box, box: Box, step: float, *, smooth: bool = False
) -> Bytes:
    """`box` of a level, taken from `cells`, which covers `covers` of the grid. Zero elsewhere."""
    if step < 1:
        times, under = round(1 / step), box.rect(step).cells(1).grown(REACH * smooth)
        values = sampled(cells, covers, under, 1)
        large = smoothed(values, times) if smooth else enlarged(values, times)
        return large[box.within(under.rect(times).cells(1))]
    step = round(step)
    middle = step // 2
    first_row, first_column, end_row, end_column = (-((middle - side) // step) for side in covers)
    shared = Box(first_row, first_column, end_row, end_column).clipped(box)
    pixels = np.zeros(box.shape, np.uint8)
    if not shared.is_empty:
        top, left = (
            shared.top * step + middle - covers.top,
            shared.left * step + middle - covers.left,
        )
        pixels[shared.within(box)] = cells[top::step, left::step][Box.of(shared.shape).slices]
    return pixels


def sampled_patch(patch: Patch, box: Box, step: float) -> Bytes:
    return sampled(patch.mask, patch.box, box, step, smooth=True)
