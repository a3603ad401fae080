"""What of a slide a reader has had on screen, closely enough to tell patterns apart."""

from __future__ import annotations

import contextlib
import math
import zlib
from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, PositiveInt

from napari_lacpattern.classes import TUMOUR_CLASSES
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Bytes, Grid, Mask, Point, Rect
from napari_lacpattern.inference.cells import LABEL_BITS
from napari_lacpattern.review.drawing import UM_A_PIXEL_AT_1X, magnification
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.store import visits

LEAST_POWER = 5
REVIEWED_SHARE = 0.9

_STEP = 8  # Cells a side, of which the middle one stands for all. A field at 40× holds a dozen.
_IS_TUMOUR = np.isin(np.arange(256) & LABEL_BITS, TUMOUR_CLASSES).view(np.uint8)
_NEARLY_AS_FULL = 0.6


@dataclass(frozen=True, eq=False)
class Standpoint:
    centre: Point
    um_per_px: float
    """Of the screen."""


class _Stored(BaseModel):
    """In the slide's pixels, so that it holds when the pixel size is corrected."""

    centre: tuple[FiniteFloat, FiniteFloat]
    scale: FiniteFloat = Field(gt=0)
    shape: tuple[PositiveInt, PositiveInt]


class Seen:
    def __init__(self, workspace: Workspace, slide: Slide) -> None:
        self._workspace, self._key, self._mpp = workspace, slide.fingerprint, slide.require_mpp()
        cells = Grid.for_map(slide.extent)
        height, width = (-(-side // _STEP) for side in cells.shape)
        self.grid = Grid(cells.cell_um * _STEP, (height, width))
        self.mask: Mask = np.zeros(self.grid.shape, bool)
        """It is replaced, and never changed."""
        self.standpoint: Standpoint | None = None
        """None if the slide has never been opened."""
        self.standpoint = self._take_in_stored()
        self._saved = self.mask, self.standpoint

    def add(self, view: Rect, um_per_px: float) -> bool:
        """Returns whether any of it is new."""
        half = self.grid.cell_um / 2
        centres = Rect(view.left + half, view.top + half, view.right - half, view.bottom - half)
        where = self.grid.box_of(centres).slices
        if magnification(um_per_px) < LEAST_POWER * 0.99 or self.mask[where].all():
            return False
        mask = self.mask.copy()
        mask[where] = True
        self.mask = mask
        return True

    def share(self, cells: Bytes) -> float:
        """Of the tumour or, if none is mapped, of the tissue. It is rounded down."""
        wanted = self._to_see(cells)
        total = int(np.count_nonzero(wanted))
        return 100 * int(np.count_nonzero(wanted & self.mask)) // total / 100 if total else 0

    def next_field(self, cells: Bytes, view: Rect, um_per_px: float) -> Standpoint | None:
        """The nearest of the fields that hold the most that is still to be seen."""
        if not (left := self._to_see(cells) & ~self.mask).any():
            return None
        closer, size = min(um_per_px, UM_A_PIXEL_AT_1X / LEAST_POWER), self.grid.cell_um
        sides = view.right - view.left, view.bottom - view.top
        field = [max(1, math.floor(side * closer / um_per_px / size) - 1) for side in sides]
        held = cv2.boxFilter(
            left.view(np.uint8), cv2.CV_32S, field, normalize=False, borderType=cv2.BORDER_CONSTANT
        )
        held *= left
        centres = (np.argwhere(held >= _NEARLY_AS_FULL * held.max())[:, ::-1] + 0.5) * size
        x, y = centres[np.hypot(*(centres - view.centre).T).argmin()].tolist()
        return Standpoint((x, y), closer)

    def save(self) -> None:
        """Looking must go on where nothing can be written, so a failure waits for the next call."""
        here = self.standpoint
        if here is None or (self.mask is self._saved[0] and here is self._saved[1]):
            return
        with contextlib.suppress(UserError):
            self._take_in_stored()  # Another window may have shown other parts.
            x, y, scale = (um / self._mpp for um in (*here.centre, here.um_per_px))
            view = _Stored(centre=(x, y), scale=scale, shape=self.grid.shape).model_dump_json()
            packed = zlib.compress(np.packbits(self.mask).tobytes())
            visits.write(self._workspace.database, self._key, self._workspace.reader, view, packed)
            self._saved = self.mask, here

    def _take_in_stored(self) -> Standpoint | None:
        """A damaged record claims nothing."""
        try:
            if not (
                row := visits.read(self._workspace.database, self._key, self._workspace.reader)
            ):
                return None
            view = _Stored.model_validate_json(row[0])
            bits = np.unpackbits(np.frombuffer(zlib.decompress(row[1]), np.uint8))
            stored = bits[: math.prod(view.shape)].reshape(view.shape)
        except (UserError, ValueError, TypeError, zlib.error):
            return None
        fitted = cv2.resize(stored, self.grid.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        if (fitted > self.mask).any():
            self.mask = self.mask | (fitted > 0)
        x, y = view.centre
        return Standpoint((x * self._mpp, y * self._mpp), view.scale * self._mpp)

    def _to_see(self, cells: Bytes) -> Mask:
        middles = np.zeros(self.grid.shape, np.uint8)
        sample = cells[_STEP // 2 :: _STEP, _STEP // 2 :: _STEP]
        middles[Box.of(sample.shape).slices] = sample
        tumour = np.asarray(cv2.LUT(middles, _IS_TUMOUR)).view(bool)
        return tumour if tumour.any() else middles > 0
