"""Edits that mark cells: how they are stored, and the plane that they add up to."""

from __future__ import annotations

import zlib
from bisect import bisect_left
from collections.abc import Iterable

import numpy as np

from napari_lacpattern.geometry import Box, Bytes, Grid, Patch
from napari_lacpattern.store.edits import Edit, Target

_UNTOUCHED = 255
_NOWHERE = Box(0, 0, 0, 0)


class Marks:
    """A byte for each cell, zero where unmarked: the newest edit in force that touches it.

    An edit keeps its cell size in slide pixels, so it stays on its tissue when the user corrects
    the pixel size, and with it the grid.
    """

    def __init__(self, target: Target, grid: Grid, mpp: float) -> None:
        self.target, self._grid, self._cell_px = target, grid, grid.cell_um / mpp
        self.values: Bytes = np.zeros(grid.shape, np.uint8)
        self._edits: list[Edit] = []
        self._boxes = np.zeros((0, 4), np.int32)
        """Of the edits that were last replayed. Those with another target have an empty one."""

    def edit(self, author: str, action: str, patch: Patch, values: Bytes | int) -> Edit:
        stored = np.where(patch.mask, np.asarray(values, np.uint8), np.uint8(_UNTOUCHED))
        details = {"box": [int(side) for side in patch.box], "cell_px": self._cell_px}
        return Edit(author, action, self.target, details, zlib.compress(stored.tobytes(), 1))

    def box_of(self, edit: Edit) -> Box:
        scale = self._cell_px / edit.details["cell_px"]
        return Box(*edit.details["box"]).rect(1).cells(scale).clipped(self._grid.box)

    def replay(self, edits: Iterable[Edit], box: Box) -> None:
        """Work out the cells of `box` again. New edits only go on top of what is there, and
        otherwise just those that touch the box are looked at."""
        before, self._edits = self._edits, list(edits)
        kept = _shared_start(before, self._edits)
        new = [self.box_of(e) if e.target == self.target else _NOWHERE for e in self._edits[kept:]]
        self._boxes = np.concatenate([self._boxes[:kept], np.array(new, np.int32).reshape(-1, 4)])
        is_on_top = kept == len(before) and [box] == [own for own in new if not own.is_empty]
        first = kept if is_on_top else 0
        fresh = self.values[box.slices].copy() if is_on_top else np.zeros(box.shape, np.uint8)
        starts = np.maximum(self._boxes[first:, :2], box[:2])
        stops = np.minimum(self._boxes[first:, 2:], box[2:])
        for index in np.flatnonzero((starts < stops).all(axis=1)):
            part = Box(*starts[index].tolist(), *stops[index].tolist())
            values = self._decode(self._edits[first + index], part)
            np.copyto(fresh[part.within(box)], values, where=values != _UNTOUCHED)
        self.values[box.slices] = fresh

    def _decode(self, edit: Edit, part: Box) -> Bytes:
        drawn = Box(*edit.details["box"])
        values = np.frombuffer(zlib.decompress(edit.data), np.uint8).reshape(drawn.shape)
        if edit.details["cell_px"] == self._cell_px:
            return values[part.within(drawn)]
        scale = self._cell_px / edit.details["cell_px"]
        rows, columns = (
            (((np.arange(now.start, now.stop) + 0.5) * scale).astype(int) - then.start + 1).clip(
                0, then.stop - then.start + 1
            )
            for now, then in zip(part.slices, drawn.slices, strict=True)
        )
        framed: Bytes = np.pad(values, 1, constant_values=_UNTOUCHED)
        return np.asarray(framed[np.ix_(rows, columns)])


def _shared_start(one: list[Edit], other: list[Edit]) -> int:
    """How many edits both lists start with. Lists compare far faster than a loop would."""
    most = min(len(one), len(other))
    if one[:most] == other[:most]:
        return most
    return bisect_left(range(most), True, key=lambda index: one[: index + 1] != other[: index + 1])
