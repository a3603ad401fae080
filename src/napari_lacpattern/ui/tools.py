"""The mouse on the canvas: each tool turns a gesture into a patch."""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import Enum
from functools import partial
from typing import Any

import numpy as np
from napari.components.overlays import BrushCircleOverlay
from psygnal import Signal
from superqt.utils import qthrottled

from napari_lacpattern.app.commands import editing, evidence, marking
from napari_lacpattern.app.state import State
from napari_lacpattern.geometry import Point
from napari_lacpattern.review import pins
from napari_lacpattern.ui import view
from napari_lacpattern.ui.layers import Layers

_HOVER_MS = 30
_CLICK_PX = 5
_BRUSH_PX = (8, 200)


class Tool(Enum):
    SELECT = "Select"
    LASSO = "Lasso"
    BRUSH = "Brush"
    POLYGON = "Polygon"
    ERASER = "Eraser"
    RULER = "Ruler"
    PIN = "Pin"


class Tools:
    chosen = Signal()
    measuring = Signal(str)

    def __init__(self, layers: Layers) -> None:
        self._layers, self._link, self._viewer = layers, layers.link, layers.viewer
        self._hover = qthrottled(lambda point: self._link.send(evidence.hover, point), _HOVER_MS)
        self.tool = Tool.SELECT
        self.brush_px = 40
        """Its width on the screen, at any zoom."""
        self._panning = False
        self._pointer_px: Point | None = None
        self._outline: list[Point] = []
        self._napari_double_clicks = list(self._viewer.mouse_double_click_callbacks)
        self._viewer.mouse_drag_callbacks.append(self._on_drag)
        self._viewer.mouse_move_callbacks.append(self._on_move)
        # napari resets the cursor and panning whenever another layer becomes active.
        self._viewer.layers.selection.events.active.connect(self._apply, position="last")
        self._link.watch(self._on_slide, "review")
        layers.moved.connect(self._on_view_moved)

    def use(self, tool: Tool) -> None:
        self.tool = tool
        self.cancel()
        if tool not in (Tool.SELECT, Tool.LASSO):
            self._link.send(editing.select, None)
        self._apply()
        self.chosen.emit()

    def resize_brush(self, width_px: float) -> None:
        self.brush_px = round(np.clip(width_px, *_BRUSH_PX))
        self._apply()

    def hold_to_pan(self) -> Iterator[None]:
        self._panning = True
        self._apply()
        yield
        self._panning = False
        self._apply()

    def close_outline(self) -> None:
        outline, review = self._outline, self._link.state.review
        self.cancel()
        if review and len(outline) >= 3:
            patch = review.grid.polygon(outline)
            if self.tool is Tool.LASSO:
                self._link.send(editing.lasso, review, patch)
            else:
                self._link.send(editing.paint, review, patch)

    def cancel(self) -> None:
        self._outline = []
        self._draw([])

    def close(self) -> None:
        self.use(Tool.SELECT)
        self._viewer.mouse_drag_callbacks.remove(self._on_drag)
        self._viewer.mouse_move_callbacks.remove(self._on_move)
        self._viewer.layers.selection.events.active.disconnect(self._apply)

    @property
    def _draws(self) -> bool:
        return self.tool is not Tool.SELECT and not self._panning and bool(self._layers.overlay)

    def _on_slide(self, state: State) -> None:
        if state.review:
            self._build_brush_circle()
        self._hover.cancel()
        self.cancel()
        self._apply()

    def _build_brush_circle(self) -> None:
        """napari does so when the circle is first shown, which would stall the first stroke."""
        for overlay in self._viewer.canvas.overlays.values():
            if isinstance(overlay, BrushCircleOverlay):
                overlay.box = False  # It is a dot at the centre, which stays when the circle goes.
        cursor = self._viewer.cursor
        before = cursor.style, cursor.size, cursor.scaled
        cursor.scaled, cursor.size, cursor.style = False, self.brush_px, "circle"
        cursor.style, cursor.size, cursor.scaled = before

    def _apply(self) -> None:
        viewer, has_tip = self._viewer, self.tool in (Tool.BRUSH, Tool.ERASER)
        viewer.scene.camera.mouse_pan = not self._draws
        viewer.cursor.scaled = not (self._draws and has_tip)
        viewer.cursor.size = self.brush_px
        viewer.cursor.style = "standard" if not self._draws else "circle" if has_tip else "cross"
        viewer.mouse_double_click_callbacks[:] = (
            [self._on_double_click] if self._draws else self._napari_double_clicks
        )

    def _on_move(self, viewer: Any, event: Any) -> None:
        self._pointer_px = event.pos
        if not event.is_dragging:
            self._hover(view.to_point(event.position))
            if self._outline:
                self._draw([*self._outline, view.to_point(event.position)])

    def _on_view_moved(self) -> None:
        """A key may have moved other tissue under the pointer."""
        if self._pointer_px is not None:
            seen, um = view.visible_rect(self._viewer), view.um_per_screen_px(self._viewer)
            x, y = self._pointer_px
            self._hover((seen.left + float(x) * um, seen.top + float(y) * um))

    def _on_double_click(self, viewer: Any, event: Any) -> None:
        self.close_outline()

    def _on_drag(self, viewer: Any, event: Any) -> Iterator[None]:
        """napari calls this at the press, and resumes it at each move and at the release."""
        if self._layers.overlay is None or "Alt" in event.modifiers:
            return
        if self._draws and event.button != 1:
            yield from self._pan(event)
        elif self._draws:
            self._layers.show_map(True)
            gestures = {
                Tool.BRUSH: self._brush,
                Tool.ERASER: self._brush,
                Tool.RULER: self._ruler,
                Tool.PIN: self._click,
            }
            yield from gestures.get(self.tool, self._trace)(event)
            self._hover(view.to_point(event.position))
        elif event.button == 1 and not self._panning:
            yield from self._click(event)

    def _click(self, event: Any) -> Iterator[None]:
        start, point = np.array(event.pos), view.to_point(event.position)
        review = self._link.state.review
        yield
        while event.type == "mouse_move":
            if math.dist(start, event.pos) > _CLICK_PX:
                return
            yield
        if math.dist(start, event.pos) > _CLICK_PX:
            return
        if self.tool is not Tool.PIN:
            self._link.send(editing.select_region, point)
        elif review:
            self._link.send(marking.pin, review, point)

    def _pan(self, event: Any) -> Iterator[None]:
        camera = self._viewer.scene.camera
        start, centre = np.array(event.pos), np.array(view.to_point(camera.center))
        yield
        while event.type == "mouse_move":
            x, y = centre - (event.pos - start) * view.um_per_screen_px(self._viewer)
            view.centre_on(self._viewer, (x, y))
            yield

    def _path(self, event: Any, points: list[Point]) -> Iterator[None]:
        """Add the pointer's positions to `points`, yielding after each but the release."""
        points.append(view.to_point(event.position))
        yield
        while True:
            points.append(view.to_point(event.position))
            if event.type != "mouse_move":
                return
            yield

    def _brush(self, event: Any) -> Iterator[None]:
        overlay = self._layers.overlay
        assert overlay is not None
        erases, points = self.tool is Tool.ERASER, list[Point]()
        radius = self.brush_px / 2 * view.um_per_screen_px(self._viewer)
        stroke = overlay.review.grid.stroke
        try:
            for _ in self._path(event, points):
                label = None if erases else self._link.state.label
                overlay.rendering.stroke = stroke(points, radius), label
                overlay.refresh_marks()
                yield
            self._link.send(editing.paint, overlay.review, stroke(points, radius), erase=erases)
        finally:
            # It stays on show until it has been applied, which a slow disk can delay.
            self._link.afterwards(partial(overlay.end_stroke, overlay.rendering.stroke))

    def _trace(self, event: Any) -> Iterator[None]:
        """One drag is a whole outline. Clicks add corners, until the outline is closed."""
        near = _CLICK_PX * 2 * view.um_per_screen_px(self._viewer)
        points: list[Point] = []
        for _ in self._path(event, points):
            self._draw(self._outline + points)
            yield
        dragged = max(math.dist(points[0], point) for point in points) > near
        is_first = not self._outline
        self._outline += points if dragged else points[:1]
        is_back = len(self._outline) > 3 and math.dist(self._outline[0], points[-1]) < near
        if is_back or (dragged and is_first):
            self.close_outline()

    def _ruler(self, event: Any) -> Iterator[None]:
        review, points = self._link.state.review, list[Point]()
        for _ in self._path(event, points):
            self._draw([points[0], points[-1]])
            self.measuring.emit(pins.length(points[0], points[-1]))
            yield
        self._draw([])
        start, end = points[0], points[-1]
        if review and math.dist(start, end) > _CLICK_PX * view.um_per_screen_px(self._viewer):
            self._link.send(marking.measure, review, start, end)

    def _draw(self, points: list[Point]) -> None:
        if self._layers.overlay:
            self._layers.overlay.draw_line(points)
