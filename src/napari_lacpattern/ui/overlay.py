"""The layers over a slide. They only show a review: every edit goes through the review itself.

They are multiscale, so a refresh costs what is on the screen, whatever the size of the slide.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from napari.layers import Image, Labels, Layer, Vectors
from napari.utils import Colormap, DirectLabelColormap

from napari_lacpattern.app.state import Selection, Similar
from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.geometry import Box, Bytes, Patch, Point
from napari_lacpattern.inference.cells import LABEL_BITS, STATE_BITS, State
from napari_lacpattern.review.review import Review
from napari_lacpattern.ui import view
from napari_lacpattern.ui.lazy_levels import PIXELS_A_CELL, levels, sampled, sampled_patch

if TYPE_CHECKING:
    from napari import Viewer

REVIEW = "lacpattern_review"

# Values of the marks layer. Below them lie the class ids, for a stroke that is being drawn.
_WAITING, _UNREAD, _PROVISIONAL, _CORRECTED, _DARK, _LIGHT, _ERASING = range(16, 23)
_MARK_COLOURS = {
    _WAITING: (0.25, 0.25, 0.25, 0.4),
    _UNREAD: (0, 0, 0, 0.9),
    _PROVISIONAL: (1, 1, 1, 0.6),
    _CORRECTED: (0, 0, 0, 0.45),
    _DARK: (0, 0, 0, 1),
    _LIGHT: (1, 1, 1, 1),
    _ERASING: (1, 1, 1, 0.7),
}
_HATCHES = np.zeros(256, np.uint8)
_HATCHES[[State.WAITING, State.UNREAD, State.PROVISIONAL]] = _WAITING, _UNREAD, _PROVISIONAL
_TEACHING_HATCHES = _HATCHES * (_HATCHES == _UNREAD)
_HATCH_PX = 12


class Overlay:
    def __init__(self, viewer: Viewer, review: Review) -> None:
        self.viewer, self.review = viewer, review
        self._selection: Selection | None = None
        self._similar: Similar | None = None
        self._hatches = _HATCHES
        self.stroke: tuple[Patch, Label | None] | None = None
        """What the brush, or with no class the eraser, has covered so far."""
        self._closeness = np.zeros((1, 1), np.uint8)
        self.classes = self._raster(
            Labels, "Growth patterns", self._render_classes, metadata={REVIEW: weakref.ref(review)}
        )
        self._isolated: Label | None = Label.UNLABELLED
        self.isolate(None)
        colours = {label.value: _rgba(label, 0.6) for label in CLASSES} | _MARK_COLOURS
        self.marks = self._raster(
            Labels,
            "Hatching and selection",
            self._render_marks,
            colormap=_colormap(colours),
            opacity=1,
        )
        self._uncertainty: Image | None = None
        self._lines: Vectors | None = None

    @property
    def layers(self) -> list[Layer]:
        made = [self.classes, self.marks, self._uncertainty, self._lines]
        return [layer for layer in made if layer is not None]

    @property
    def visible(self) -> bool:
        return self.classes in self.viewer.layers and bool(self.classes.visible)

    def set_visible(self, visible: bool) -> None:
        """Showing also brings back a layer that the user has deleted."""
        for layer in (self.classes, self.marks):
            if visible:
                self._add(layer)
            layer.visible = visible
        if self._uncertainty is not None:
            self._uncertainty.visible = visible and self._closeness.size > 1

    def remove(self) -> None:
        for layer in self.layers:
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)

    def holds(self, cells: Box) -> bool:
        """Whether napari has read any of these. It keeps them until the view leaves that area."""
        for layer in (self.classes, self.marks):
            first, last = layer.corner_pixels
            step = 2**layer.data_level / PIXELS_A_CELL
            if not Box(*first, *last + 1).grown(1).rect(step).cells(1).clipped(cells).is_empty:
                return True
        return False

    def refresh(self) -> None:
        self.classes.refresh(extent=False, thumbnail=False)
        self.refresh_marks()

    def refresh_marks(self) -> None:
        self.marks.refresh(extent=False, thumbnail=False)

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

    def set_style(self, opacity: float, outlines: bool) -> None:
        self.classes.opacity = 1 if outlines else opacity
        if self.classes.contour != 2 * outlines:
            self.classes.contour = 2 * outlines

    def isolate(self, only: Label | None) -> None:
        """Show one class alone, or all."""
        if only is not self._isolated:
            self._isolated, shown = only, [only] if only else CLASSES
            self.classes.colormap = _colormap({label.value: _rgba(label, 1) for label in shown})

    def show_uncertainty(self, closeness: Bytes | None) -> None:
        self._closeness = np.zeros((1, 1), np.uint8) if closeness is None else closeness
        if self._uncertainty is None and closeness is not None:
            self._uncertainty = self._raster(
                Image,
                "Uncertainty",
                lambda box, step: sampled(
                    self._closeness, Box.of(self._closeness.shape), box, step
                ),
                colormap=Colormap([(0, 0, 0, 0), (0, 0, 0, 0.85)], name="uncertainty"),
                contrast_limits=(100, 255),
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
        self._lines.edge_width = 2.5 * view.um_per_screen_px(self.viewer)
        self._lines.visible = True

    def _add(self, layer: Layer) -> None:
        if layer not in self.viewer.layers:
            self.viewer.add_layer(layer)
            if self.classes in self.viewer.layers:
                self.viewer.layers.selection.active = self.classes

    def _raster(self, kind: type[Layer], name: str, render: Any, **options: Any) -> Any:
        grid = self.review.grid
        data = levels(grid.shape, render)
        options |= view.placement(grid.cell_um / PIXELS_A_CELL)
        return kind(data, name=name, multiscale=True, **options)

    def _render_classes(self, box: Box, step: float) -> Bytes:
        labels = sampled(self.review.cells, self.review.grid.box, box, step) & LABEL_BITS
        if self._selection and (proposal := self._selection.proposal):
            proposed = sampled(proposal.labels, proposal.patch.box, box, step)
            np.copyto(labels, proposed, where=proposed > 0)
        return labels

    def _render_marks(self, box: Box, step: float) -> Bytes:
        wider = box.grown(1)  # So that the edge of the view is not taken for an outline.
        states = sampled(self.review.cells, self.review.grid.box, wider, step) & STATE_BITS
        stripes = _stripes(wider)
        marks = np.asarray(cv2.LUT(states, self._hatches), np.uint8)
        marks *= stripes < 2 + 4 * (marks == _UNREAD).view(np.uint8)
        marks[_outline(states >= State.DRAWN)] = _CORRECTED
        if self._similar:
            edge = _outline(sampled_patch(self._similar.patch, wider, step), 2)
            marks[edge] = np.where(stripes[edge] < _HATCH_PX // 2, _LIGHT, self._similar.label)
        if self.stroke:
            patch, label = self.stroke
            marks[sampled_patch(patch, wider, step)] = label or _ERASING
        if self._selection:
            edge = _outline(sampled_patch(self._selection.patch, wider, step), 2)
            marks[edge] = np.where(stripes[edge] < _HATCH_PX // 2, _DARK, _LIGHT)
        return marks[1:-1, 1:-1]


def _stripes(box: Box) -> Bytes:
    """Diagonal bands that count up to `_HATCH_PX`. They keep their width on screen, nearly."""
    ramp = (np.arange(sum(box.shape)) + box.top + box.left) % _HATCH_PX
    windows = np.lib.stride_tricks.sliding_window_view(ramp.astype(np.uint8), box.shape[1])
    return windows[: box.shape[0]]


def _outline(mask: np.ndarray, width: int = 1) -> np.ndarray:
    inner = cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8), iterations=width)
    return np.asarray(mask & (inner == 0))


def _rgba(label: Label, alpha: float) -> tuple[float, ...]:
    return (*(channel / 255 for channel in label.rgb), alpha)


def _colormap(colours: dict[int, Any]) -> DirectLabelColormap:
    unlisted: dict[Any, Any] = {None: "transparent", 0: "transparent"}
    return DirectLabelColormap(color_dict=unlisted | colours)
