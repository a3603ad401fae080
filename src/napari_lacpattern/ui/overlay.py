"""The layers over a slide. They only show a review: every edit goes through the review itself.

They are multiscale, so a refresh costs what is on the screen, whatever the size of the slide.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from napari.layers import Image, Labels, Layer, Vectors
from napari.utils import Colormap, DirectLabelColormap
from qtpy.QtCore import QTimer

from napari_lacpattern.app.state import Selection, Similar
from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.geometry import Box, Bytes, Mask, Patch, Point
from napari_lacpattern.inference.cells import LABEL_BITS, STATE_BITS, State
from napari_lacpattern.review import drawing
from napari_lacpattern.review.review import Review
from napari_lacpattern.ui import view
from napari_lacpattern.ui.lazy_levels import levels, sampled, sampled_patch
from napari_lacpattern.ui.refilling import empty, nothing, refill

if TYPE_CHECKING:
    from napari import Viewer

REVIEW = "lacpattern_review"

# Pixels a cell, at the finest level. Fills are faint by the time that theirs would show as steps.
_FILL_PX, _LINE_PX = 4, 64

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


class Overlay:
    def __init__(self, viewer: Viewer, review: Review, spare: Sequence[Layer]) -> None:
        """`spare` holds the layers of an overlay that has retired, if there are any."""
        self.viewer, self.review = viewer, review
        self._selection: Selection | None = None
        self._similar: Similar | None = None
        self._hatches = _HATCHES
        self.stroke: tuple[Patch, Label | None] | None = None
        """What the brush, or with no class the eraser, has covered so far."""
        self._closeness = np.zeros((1, 1), np.uint8)
        self._opacity, self._only_outlines = 0.0, False
        self._pins: Sequence[Sequence[Point]] = ()
        self._shown: Sequence[Label] = ()
        self._outdated: set[Layer] = set()
        self.classes, self.marks = spare or _new_layers()
        for layer, render, pixels_a_cell in (
            (self.classes, self._render_classes, _FILL_PX),
            (self.marks, self._render_marks, _LINE_PX),
        ):
            data = levels(review.grid.shape, render, pixels_a_cell)
            refill(layer, data, view.placement(review.grid.cell_um / pixels_a_cell))
        self.classes.metadata[REVIEW] = weakref.ref(review)
        self.isolate(None)
        self._uncertainty: Image | None = None
        self._lines: Vectors | None = None

    @property
    def layers(self) -> list[Layer]:
        made = [self.classes, self.marks, self._uncertainty, self._lines]
        return [layer for layer in made if layer is not None]

    @property
    def visible(self) -> bool:
        return self.classes in self.viewer.layers and bool(self.classes.visible)

    def retire(self) -> tuple[list[Layer], list[Layer | None]]:
        """Returns the layers that the next overlay can use, which are empty, and the others."""
        self.classes.metadata.pop(REVIEW, None)
        for layer in (spare := [self.classes, self.marks]):
            empty(layer)
        return spare, [self._uncertainty, self._lines]

    def set_visible(self, visible: bool) -> None:
        """Showing also brings back a layer that the user has deleted."""
        for layer in (self.classes, self.marks):
            if visible:
                self._add(layer)
            if layer.visible != visible:
                layer.visible = visible
        if self._uncertainty is not None:
            self._uncertainty.visible = visible and self._closeness.size > 1

    def holds(self, cells: Box) -> bool:
        """Whether napari has read any of these. It keeps them until the view leaves that area."""
        for layer in (self.classes, self.marks):
            first, last = layer.corner_pixels
            step = 2**layer.data_level * layer.scale[0] / self.review.grid.cell_um
            read = Box(*first, *last + 1).grown(2).rect(step).cells(1).grown(drawing.REACH)
            if not read.clipped(cells).is_empty:
                return True
        return False

    def refresh(self) -> None:
        self._outdate(self.classes, self.marks)

    def refresh_marks(self) -> None:
        self._outdate(self.marks)

    def end_stroke(self, stroke: object) -> None:
        if self.stroke is stroke:
            self.stroke = None
            self.refresh_marks()

    def select(self, selection: Selection | None) -> None:
        before, self._selection = self._selection, selection
        has_preview = any(each and each.proposal for each in (before, selection))
        if selection is not before:
            (self.refresh if has_preview else self.refresh_marks)()

    def suggest(self, similar: Similar | None, is_teaching: bool) -> None:
        """Hatching would hide the very tissue that one is teaching on."""
        hatches = _TEACHING_HATCHES if is_teaching else _HATCHES
        if similar is not self._similar or hatches is not self._hatches:
            self._similar, self._hatches = similar, hatches
            self.refresh_marks()

    def set_style(self, opacity: float, only_outlines: bool) -> None:
        self._opacity = opacity
        if only_outlines != self._only_outlines:
            self._only_outlines = only_outlines
            self.refresh_marks()
        self.fade()

    def fade(self) -> None:
        """Follow the magnification."""
        power = drawing.magnification(view.um_per_screen_px(self.viewer))
        opacity = 0 if self._only_outlines else round(drawing.fill_opacity(self._opacity, power), 2)
        if opacity != self.classes.opacity:
            self.classes.opacity = opacity

    def isolate(self, only: Label | None) -> None:
        """Show one class alone, or all but non-tumour, where a veil would hide missed carcinoma."""
        shown = [only] if only else [label for label in CLASSES if label is not Label.NON_TUMOUR]
        if shown != self._shown:
            self._shown = shown
            self.classes.colormap = _colormap({label.value: _rgba(label, 1) for label in shown})
            self.refresh_marks()

    def show_pins(self, pins: Sequence[Sequence[Point]]) -> None:
        """Each is one point, or the two ends of a ruler's line."""
        if pins != self._pins and (pins or self._pins):
            self._pins = pins
            self.refresh_marks()

    def show_uncertainty(self, closeness: Bytes | None) -> None:
        self._closeness = np.zeros((1, 1), np.uint8) if closeness is None else closeness
        if self._uncertainty is None and closeness is not None:
            shade = Colormap([(0, 0, 0, 0), (0, 0, 0, drawing.MOST_OPACITY)], name="uncertainty")
            self._uncertainty = Image(
                levels(self.review.grid.shape, self._render_closeness, 1),
                name="Uncertainty",
                multiscale=True,
                colormap=shade,
                contrast_limits=(100, 255),
                **view.placement(self.review.grid.cell_um),
            )
        if self._uncertainty is not None:
            if closeness is not None:
                self._add(self._uncertainty)
            self._uncertainty.visible = closeness is not None and self.visible
            self._uncertainty.refresh(extent=False, thumbnail=False)

    def draw_line(self, points: Sequence[Point]) -> None:
        """The outline or ruler that is being drawn; with under two points, nothing."""
        if len(points) < 2:
            if self._lines is not None:
                self._lines.visible = False
            return
        positions = np.array([view.to_position(point) for point in points])
        segments = np.stack([positions[:-1], np.diff(positions, axis=0)], axis=1)
        if self._lines is None:
            self._lines = Vectors(
                segments, name="Drawing", edge_color="black", vector_style="line", units=("um",) * 2
            )
            self._lines.opacity = 1
        self._add(self._lines)
        self._lines.data = segments
        self._lines.edge_width = 2 * view.um_per_screen_px(self.viewer)
        self._lines.visible = True

    def _outdate(self, *layers: Layer) -> None:
        """One change often gives several reasons to draw again, and each drawing costs a frame."""
        if not self._outdated:
            QTimer.singleShot(0, self._draw_outdated)
        self._outdated.update(layers)

    def _draw_outdated(self) -> None:
        """One at a time, so that the mouse is heard in between."""
        layer = self._outdated.pop()
        if self._outdated:
            QTimer.singleShot(0, self._draw_outdated)
        if layer in self.viewer.layers:
            layer.refresh(extent=False, thumbnail=False)

    def _add(self, layer: Layer) -> None:
        if layer not in self.viewer.layers:
            self.viewer.add_layer(layer)
            if self.classes in self.viewer.layers:
                self.viewer.layers.selection.active = self.classes

    def _render_closeness(self, box: Box, step: float) -> Bytes:
        return sampled(self._closeness, Box.of(self._closeness.shape), box, step)

    def _render_classes(self, box: Box, step: float) -> Bytes:
        under = box.rect(step).cells(1).grown(drawing.REACH) if step < 1 else box
        labels = sampled(self.review.cells, self.review.grid.box, under, max(step, 1)) & LABEL_BITS
        if self._selection and (proposal := self._selection.proposal):
            proposed = sampled(proposal.labels, proposal.patch.box, under, max(step, 1))
            np.copyto(labels, proposed, where=proposed > 0)
        return sampled(labels, under, box, step, smooth=True) if step < 1 else labels

    def _render_marks(self, box: Box, step: float) -> Bytes:
        """napari shows a pixel of this as half a pixel of the screen, or up to a whole one."""
        wider = box.grown(2)  # So that the edge of the view is not taken for an outline.
        marks, corrected = self._render_standing(wider, step)
        if step < 1 or self._only_outlines:  # From afar, outlines would cover the small regions.
            labels, values = self._render_classes(wider, step), np.zeros(256, np.uint8)
            values[[*self._shown]] = np.add(self._shown, _OUTLINE)
            colours = np.asarray(cv2.LUT(labels, values), np.uint8)
            np.maximum(marks, colours * drawing.edges(labels), out=marks)
            if step <= _DOTTED_FROM and not self._only_outlines:
                for dots in _dots(wider):
                    np.maximum(marks[dots], colours[dots], out=marks[dots])
        if corrected is not None:
            # Where it lies on the outline of a class, that shows between its dashes.
            is_free = (marks < _OUTLINE) | (_stripes(wider, _HATCH_PX) < _HATCH_PX // 2)
            np.copyto(marks, np.uint8(_CORRECTED), where=corrected & is_free)
        if similar := self._similar:
            _dash(*_under(similar.patch, marks, wider, step), _LIGHT, similar.label)
        if stroke := self.stroke:
            part, inside, _ = _under(stroke[0], marks, wider, step)
            np.copyto(part, np.uint8(stroke[1] or _ERASING), where=inside.view(bool))
        if selection := self._selection:
            _dash(*_under(selection.patch, marks, wider, step), _DARK, _LIGHT)
        um = step * self.review.grid.cell_um
        for points in self._pins:
            _draw_pin(marks, np.divide(points, um) - (wider.left, wider.top))
        return marks[2:-2, 2:-2]

    def _render_standing(self, box: Box, step: float) -> tuple[Bytes, Mask | None]:
        """Hatching on what is unfinished, and the rim of what a person has corrected."""
        under = box.rect(step).cells(1).grown(drawing.REACH) if step < 1 else box
        states = sampled(self.review.cells, self.review.grid.box, under, max(step, 1)) & STATE_BITS

        def fitted(values: Bytes, smooth: bool) -> Bytes:
            return sampled(values, under, box, step, smooth=smooth) if step < 1 else values

        marks = np.zeros(box.shape, np.uint8)
        if (hatches := np.asarray(cv2.LUT(states, self._hatches), np.uint8)).any():
            hatches = fitted(hatches, False)
            stripes = _stripes(box, _HATCH_PX if step > 1 / 4 else _CLOSE_HATCH_PX)
            marks = hatches * (stripes < 2 + 4 * (hatches == _UNREAD).view(np.uint8))
        if (corrected := (states >= State.DRAWN).view(np.uint8)).any():
            return marks, drawing.rim(fitted(corrected, True), 2 if step < 1 else 1)
        return marks, None


def _new_layers() -> list[Layer]:
    colours = {label.value: _rgba(label, 0.5) for label in CLASSES} | _MARK_COLOURS
    colours |= {_OUTLINE + label: _rgba(label, 0.85) for label in CLASSES}
    new = partial(Labels, nothing(), multiscale=True, visible=False)
    marks = new(name="Outlines and hatching", colormap=_colormap(colours), opacity=1)
    return [new(name="Growth patterns"), marks]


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


def _rgba(label: Label, alpha: float) -> tuple[float, ...]:
    return (*(channel / 255 for channel in label.rgb), alpha)


def _colormap(colours: dict[int, Any]) -> DirectLabelColormap:
    unlisted: dict[Any, Any] = {None: "transparent", 0: "transparent"}
    return DirectLabelColormap(color_dict=unlisted | colours)
