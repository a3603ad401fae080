"""Boxes, patches and grids of cells. Positions are (x, y) in µm from the slide's top-left."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Point = tuple[float, float]
Mask = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]

CELL_UM = 8.0
MAX_CELLS_A_SIDE = 8192
_SUBCELL_BITS = 4
_EDGES_AT_ONCE = 512  # Bounds memory, as each edge may cross every row.


class Rect(NamedTuple):
    """A rectangle on the slide, in µm."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def centre(self) -> Point:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def cells(self, cell_um: float) -> Box:
        """The cells of this size that the rectangle touches."""
        left, top, right, bottom = (round(side / cell_um, 6) for side in self)
        return Box(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))


class Box(NamedTuple):
    """A half-open rectangle of cells or pixels."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, shape: Sequence[int], top: int = 0, left: int = 0) -> Box:
        return cls(top, left, top + shape[0], left + shape[1])

    @classmethod
    def around(cls, boxes: Sequence[Box]) -> Box:
        tops, lefts, bottoms, rights = zip(*boxes, strict=True)
        return cls(min(tops), min(lefts), max(bottoms), max(rights))

    @classmethod
    def of_block(cls, block: tuple[int, int], side: int) -> Box:
        """The square in this row and column of a grid of squares."""
        return cls.of((side, side), block[0] * side, block[1] * side)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, outer: Box) -> tuple[slice, slice]:
        """Where this box lies in an array that covers `outer`."""
        return Box.of(self.shape, self.top - outer.top, self.left - outer.left).slices

    def grown(self, by: int) -> Box:
        return Box(self.top - by, self.left - by, self.bottom + by, self.right + by)

    def clipped(self, to: Box) -> Box:
        top = min(max(self.top, to.top), to.bottom)
        left = min(max(self.left, to.left), to.right)
        bottom, right = min(self.bottom, to.bottom), min(self.right, to.right)
        return Box(top, left, max(top, bottom), max(left, right))

    def tiles(self, side: int) -> Iterator[Box]:
        for top in range(self.top, self.bottom, side):
            for left in range(self.left, self.right, side):
                yield Box.of((side, side), top, left).clipped(self)

    def rect(self, cell_um: float) -> Rect:
        return Rect(*(side * cell_um for side in (self.left, self.top, self.right, self.bottom)))


@dataclass(frozen=True, eq=False)
class Patch:
    """Some cells of a grid, as a mask and the box that it covers."""

    box: Box
    mask: Mask

    @classmethod
    def trimmed(cls, box: Box, mask: Mask) -> Patch:
        """The patch with the smallest box that holds the cells of `mask`."""
        if not mask.any():
            return cls(Box(0, 0, 0, 0), np.zeros((0, 0), bool))
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        tight = Box.of((height, width), box.top + top, box.left + left)
        return cls(tight, mask[tight.within(box)])

    def __bool__(self) -> bool:
        return not self.box.is_empty

    def where(self, keep: Mask) -> Patch:
        """The cells for which `keep`, an array over this patch's box, is true."""
        return Patch.trimmed(self.box, self.mask & keep)


@dataclass(frozen=True)
class Grid:
    """Square cells that cover a slide."""

    cell_um: float
    shape: tuple[int, int]

    @classmethod
    def covering(cls, extent: Rect, cell_um: float) -> Grid:
        return cls(cell_um, extent.cells(cell_um).shape)

    @classmethod
    def for_map(cls, extent: Rect) -> Grid:
        """The grid on which a slide is corrected and counted."""
        return cls.covering(extent, max(CELL_UM, max(extent) / MAX_CELLS_A_SIDE))

    @property
    def box(self) -> Box:
        return Box.of(self.shape)

    @property
    def cell_mm2(self) -> float:
        return (self.cell_um / 1000) ** 2

    def box_of(self, rect: Rect) -> Box:
        return rect.cells(self.cell_um).clipped(self.box)

    def box_at(self, point: Point) -> Box:
        """The one cell under `point`, or an empty box off the slide."""
        column, row = (math.floor(value / self.cell_um) for value in point)
        return Box.of((1, 1), row, column).clipped(self.box)

    def resample(self, cells: Bytes, box: Box, mpp: float) -> Bytes:
        """The cell under each pixel of `box`, a box of pixels of size `mpp`."""
        rows, columns = (
            ((np.arange(part.start, part.stop) + 0.5) * mpp // self.cell_um).astype(np.intp)
            for part in box.slices
        )
        return cells.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")

    def polygon(self, points: Sequence[Point]) -> Patch:
        """The cells inside an outline. Where it loops over itself, the loop is inside too."""
        box, outline = self._around(points, 0)
        edges = np.stack([outline, np.roll(outline, -1, axis=0)], axis=1)
        return Patch.trimmed(box, enclosed_cells(edges, box.shape))

    def stroke(self, points: Sequence[Point], radius_um: float) -> Patch:
        """The cells under a round brush that is dragged through `points`."""
        box, path = self._around(points, radius_um)
        canvas = np.zeros(box.shape, np.uint8)
        if not box.is_empty:
            centres = np.vstack([path[:1], path]) - 0.5
            fixed = np.round(centres * 2**_SUBCELL_BITS).astype(np.int32)
            width = max(1, round(2 * radius_um / self.cell_um) - 1)
            cv2.polylines(canvas, [fixed], False, 1, width, shift=_SUBCELL_BITS)
        return Patch.trimmed(box, canvas.view(bool))

    def _around(self, points: Sequence[Point], margin_um: float) -> tuple[Box, NDArray[np.float64]]:
        """A box around `points`, and the points in cells from its corner."""
        xy = np.asarray(points, float)
        box = self.box_of(Rect(*xy.min(0) - margin_um - 1, *xy.max(0) + margin_um + 1))
        return box, xy / self.cell_um - (box.left, box.top)


def enclosed_cells(edges: NDArray[np.float64], shape: tuple[int, int]) -> Mask:
    """The cells around whose centre closed outlines wind. `edges` is (edges, end, x or y).

    A centre on a border goes to the area right of it or below it, so neighbours never share one.
    OpenCV would take every cell that an outline touches, and scikit-image is slow on long ones.
    """
    height, width = shape
    winding = np.zeros((height, width + 1), np.int8)
    for start in range(0, len(edges), _EDGES_AT_ONCE):
        some = edges[start : start + _EDGES_AT_ONCE] - 0.5  # Centres are now at whole numbers.
        downward = some[:, 1, 1] > some[:, 0, 1]
        some[~downward] = some[~downward, ::-1]
        first, stop = np.ceil(some[:, :, 1]).clip(0, height).astype(np.intp).T
        counts = stop - first
        rows = np.arange(counts.sum()) + np.repeat(stop - counts.cumsum(), counts)
        x0, y0, x1, y1 = np.repeat(some.reshape(-1, 4), counts, axis=0).T
        columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).clip(0, width).astype(np.intp)
        np.add.at(winding, (rows, columns), np.repeat(np.where(downward, 1, -1), counts))
    return np.asarray(np.cumsum(winding[:, :width], axis=1, dtype=np.int8) != 0)
