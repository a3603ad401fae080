"""The pixels of the map's two layers, for any box and scale. `step` is in cells a pixel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from napari_lacpattern.app.state import Selection, Similar
from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.geometry import Box, Bytes, Mask, Patch, Point
from napari_lacpattern.inference.cells import LABEL_BITS, STATE_BITS, State
from napari_lacpattern.review import drawing
from napari_lacpattern.review.review import Review
from napari_lacpattern.ui.lazy_levels import sampled, sampled_patch

# Values of the marks layer. Below them lie the class ids, for a stroke that is being drawn.
_WAITING, _UNREAD, _PROVISIONAL, _CORRECTED, _DARK, _LIGHT, _ERASING = range(16, 23)
_OUTLINE = 32  # Plus the class.
_MARK_COLOURS = {
    _WAITING: (0.25, 0.25, 0.25, 0.4),
    _UNREAD: (0, 0, 0, 0.7),
    _PROVISIONAL: (1, 1, 1, 0.6),
    _CORRECTED: (0, 0, 0, 0.6),
    _DARK: (0, 0, 0, 0.9),
    _LIGHT: (1, 1, 1, 0.9),
    _ERASING: (1, 1, 1, 0.6),
}
_HATCHES = np.zeros(256, np.uint8)
_HATCHES[[State.WAITING, State.UNREAD, State.PROVISIONAL]] = _WAITING, _UNREAD, _PROVISIONAL
_TEACHING_HATCHES = _HATCHES * (_HATCHES == _UNREAD)
_HATCH_PX, _CLOSE_HATCH_PX = 12, 48
# A faint red on eosin looks like more eosin. So where fills are faint, dots tell the class.
_DOTTED_FROM, _DOTS_PX, _DOT_PX = 1 / 8, 56, 3


@dataclass
class Rendering:
    review: Review
    selection: Selection | None = None
    similar: Similar | None = None
    stroke: tuple[Patch, Label | None] | None = None
    """What the brush, or with no class the eraser, has covered so far."""
    pins: Sequence[Sequence[Point]] = ()
    shown: Sequence[Label] = ()
    only_outlines: bool = False
    is_teaching: bool = False

    def classes(self, box: Box, step: float) -> Bytes:
        under = box.rect(step).cells(1).grown(drawing.REACH) if step < 1 else box
        labels = sampled(self.review.cells, self.review.grid.box, under, max(step, 1)) & LABEL_BITS
        if self.selection and (proposal := self.selection.proposal):
            proposed = sampled(proposal.labels, proposal.patch.box, under, max(step, 1))
            np.copyto(labels, proposed, where=proposed > 0)
        return sampled(labels, under, box, step, smooth=True) if step < 1 else labels

    def marks(self, box: Box, step: float) -> Bytes:
        """napari shows a pixel of this as half a pixel of the screen, or up to a whole one."""
        wider = box.grown(2)  # So that the edge of the view is not taken for an outline.
        marks, corrected = self._standing(wider, step)
        if step < 1 or self.only_outlines:  # From afar, outlines would cover the small regions.
            labels, values = self.classes(wider, step), np.zeros(256, np.uint8)
            values[[*self.shown]] = np.add(self.shown, _OUTLINE)
            colours = np.asarray(cv2.LUT(labels, values), np.uint8)
            np.maximum(marks, colours * drawing.edges(labels), out=marks)
            if step <= _DOTTED_FROM and not self.only_outlines:
                for dots in _dots(wider):
                    np.maximum(marks[dots], colours[dots], out=marks[dots])
        if corrected is not None:
            # Where it lies on the outline of a class, that shows between its dashes.
            is_free = (marks < _OUTLINE) | (_stripes(wider, _HATCH_PX) < _HATCH_PX // 2)
            np.copyto(marks, np.uint8(_CORRECTED), where=corrected & is_free)
        if similar := self.similar:
            _dash(*_under(similar.patch, marks, wider, step), _LIGHT, similar.label)
        if stroke := self.stroke:
            part, inside, _ = _under(stroke[0], marks, wider, step)
            np.copyto(part, np.uint8(stroke[1] or _ERASING), where=inside.view(bool))
        if selection := self.selection:
            _dash(*_under(selection.patch, marks, wider, step), _DARK, _LIGHT)
        um = step * self.review.grid.cell_um
        for points in self.pins:
            _draw_pin(marks, np.divide(points, um) - (wider.left, wider.top))
        return marks[2:-2, 2:-2]

    def _standing(self, box: Box, step: float) -> tuple[Bytes, Mask | None]:
        """Hatching on what is unfinished, and the rim of what a person has corrected."""
        under = box.rect(step).cells(1).grown(drawing.REACH) if step < 1 else box
        states = sampled(self.review.cells, self.review.grid.box, under, max(step, 1)) & STATE_BITS

        def fitted(values: Bytes, smooth: bool) -> Bytes:
            return sampled(values, under, box, step, smooth=smooth) if step < 1 else values

        marks = np.zeros(box.shape, np.uint8)
        # Hatching would hide the very tissue that one is teaching on.
        table = _TEACHING_HATCHES if self.is_teaching else _HATCHES
        if (hatches := np.asarray(cv2.LUT(states, table), np.uint8)).any():
            hatches = fitted(hatches, False)
            stripes = _stripes(box, _HATCH_PX if step > 1 / 4 else _CLOSE_HATCH_PX)
            marks = hatches * (stripes < 2 + 4 * (hatches == _UNREAD).view(np.uint8))
        if (corrected := (states >= State.DRAWN).view(np.uint8)).any():
            return marks, drawing.rim(fitted(corrected, True), 2 if step < 1 else 1)
        return marks, None


def class_colours(labels: Sequence[Label], alpha: float, first: int = 0) -> dict[int, Any]:
    return {first + label: (*(x / 255 for x in label.rgb), alpha) for label in labels}


def mark_colours() -> dict[int, Any]:
    return class_colours(CLASSES, 0.5) | _MARK_COLOURS | class_colours(CLASSES, 0.85, _OUTLINE)


def _dots(box: Box) -> list[tuple[slice, slice]]:
    """Slices that together pick a grid of dots, which stay in their place as the view moves."""
    return [
        (
            slice((row - box.top) % _DOTS_PX, None, _DOTS_PX),
            slice((column - box.left) % _DOTS_PX, None, _DOTS_PX),
        )
        for row, column in np.ndindex(_DOT_PX, _DOT_PX)
    ]


def _stripes(box: Box, period: int) -> Bytes:
    """Diagonal bands that count up to `period`. They keep their width on screen, nearly."""
    ramp = (np.arange(sum(box.shape)) + box.top + box.left) % period
    windows = np.lib.stride_tricks.sliding_window_view(ramp.astype(np.uint8), box.shape[1])
    return windows[: box.shape[0]]


def _under(patch: Patch, marks: Bytes, box: Box, step: float) -> tuple[Bytes, Bytes, Box]:
    """The part of `marks` around a patch, which of its pixels the patch covers, and its box."""
    near = patch.box.grown(1).rect(1).cells(step).grown(2).clipped(box)
    near = Box.of((1, 1), box.top, box.left) if near.is_empty else near
    return marks[near.within(box)], sampled_patch(patch, near, step), near


def _dash(marks: Bytes, inside: Bytes, box: Box, one: int, other: int) -> None:
    rim = drawing.rim(inside, 2)
    marks[rim] = np.where(_stripes(box, _HATCH_PX)[rim] < _HATCH_PX // 2, one, other)


def _draw_pin(marks: Bytes, points: np.ndarray) -> None:
    ends = [(round(x), round(y)) for x, y in points.tolist()]
    for value, width in ((_LIGHT, 4), (_DARK, 2)):
        if len(ends) == 2:
            cv2.line(marks, ends[0], ends[1], value, width)
        for end in ends:
            cv2.circle(marks, end, 10 // len(ends), value, width)
