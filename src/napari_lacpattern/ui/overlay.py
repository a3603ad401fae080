"""The layers over a slide. They only show a review: every edit goes through the review itself.

They are multiscale, so a refresh costs what is on the screen, whatever the size of the slide.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Image, Labels, Layer, Vectors
from napari.utils import Colormap, DirectLabelColormap
from qtpy.QtCore import QTimer

from napari_lacpattern.app.state import Selection, Similar
from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.geometry import Box, Bytes, Point
from napari_lacpattern.review import drawing
from napari_lacpattern.review.review import Review
from napari_lacpattern.ui import view
from napari_lacpattern.ui.lazy_levels import levels, sampled
from napari_lacpattern.ui.refilling import empty, nothing, refill
from napari_lacpattern.ui.rendering import Rendering, class_colours, mark_colours

if TYPE_CHECKING:
    from napari import Viewer

REVIEW = "lacpattern_review"

# Pixels a cell, at the finest level. Fills are faint by the time that theirs would show as steps.
_FILL_PX, _LINE_PX = 4, 64


class Overlay:
    def __init__(self, viewer: Viewer, review: Review, spare: Sequence[Layer]) -> None:
        """`spare` holds the layers of an overlay that has retired, if there are any."""
        self.viewer, self.review = viewer, review
        self.rendering = Rendering(review)
        self._closeness = np.zeros((1, 1), np.uint8)
        self._opacity = 0.0
        self._outdated: set[Layer] = set()
        self.classes, self.marks = spare or _new_layers()
        for layer, render, pixels_a_cell in (
            (self.classes, self.rendering.classes, _FILL_PX),
            (self.marks, self.rendering.marks, _LINE_PX),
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
        if self.rendering.stroke is stroke:
            self.rendering.stroke = None
            self.refresh_marks()

    def select(self, selection: Selection | None) -> None:
        before, self.rendering.selection = self.rendering.selection, selection
        has_preview = any(each and each.proposal for each in (before, selection))
        if selection is not before:
            (self.refresh if has_preview else self.refresh_marks)()

    def suggest(self, similar: Similar | None, is_teaching: bool) -> None:
        if similar is not self.rendering.similar or is_teaching != self.rendering.is_teaching:
            self.rendering.similar, self.rendering.is_teaching = similar, is_teaching
            self.refresh_marks()

    def set_style(self, opacity: float, only_outlines: bool) -> None:
        self._opacity = opacity
        if only_outlines != self.rendering.only_outlines:
            self.rendering.only_outlines = only_outlines
            self.refresh_marks()
        self.fade()

    def fade(self) -> None:
        """Follow the magnification."""
        power = drawing.magnification(view.um_per_screen_px(self.viewer))
        wanted = round(drawing.fill_opacity(self._opacity, power), 2)
        opacity = 0 if self.rendering.only_outlines else wanted
        if opacity != self.classes.opacity:
            self.classes.opacity = opacity

    def isolate(self, only: Label | None) -> None:
        """Show one class alone, or all but non-tumour, where a veil would hide missed carcinoma."""
        shown = [only] if only else [label for label in CLASSES if label is not Label.NON_TUMOUR]
        if shown != self.rendering.shown:
            self.rendering.shown = shown
            self.classes.colormap = _colormap(class_colours(shown, 1))
            self.refresh_marks()

    def show_pins(self, pins: Sequence[Sequence[Point]]) -> None:
        """Each is one point, or the two ends of a ruler's line."""
        if pins != self.rendering.pins and (pins or self.rendering.pins):
            self.rendering.pins = pins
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


def _new_layers() -> list[Layer]:
    new = partial(Labels, nothing(), multiscale=True, visible=False)
    marks = new(name="Outlines and hatching", colormap=_colormap(mark_colours()), opacity=1)
    return [new(name="Growth patterns"), marks]


def _colormap(colours: dict[int, Any]) -> DirectLabelColormap:
    unlisted: dict[Any, Any] = {None: "transparent", 0: "transparent"}
    return DirectLabelColormap(color_dict=unlisted | colours)
