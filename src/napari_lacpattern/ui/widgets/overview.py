"""The whole slide in a corner of the canvas: its map, what has been seen, and where the view is."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from PIL import Image
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QPainter, QPen, QPixmap
from qtpy.QtWidgets import QWidget

from napari_lacpattern.app.state import State
from napari_lacpattern.geometry import Box
from napari_lacpattern.inference.cells import LABEL_BITS
from napari_lacpattern.report.snapshot import tinted
from napari_lacpattern.review.seen import LEAST_POWER
from napari_lacpattern.ui import view
from napari_lacpattern.ui.widgets.parts import Panel, pixmap
from napari_lacpattern.ui.workbench import Workbench

_SIDE_PX = 200
_SEEN_BRIGHTNESS = 0.55
_CROSSHAIR_BELOW_PX = 10


class OverviewPanel(Panel):
    def __init__(self, bench: Workbench, parent: QWidget) -> None:
        super().__init__(bench, parent)
        self.picture = QPixmap()
        self._um_per_px = 1.0
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setToolTip(
            f"Click to go there. You have seen the dark parts at {LEAST_POWER}× or more."
        )
        fields = "overview", "summaries", "shows_map"
        self.watch(self._draw, *fields, when_visible=True)
        self.watch(self._fit, "overview", "shows_overview", "asking")
        bench.layers.moved.connect(self._on_move)

    def _fit(self, state: State) -> None:
        if overview := state.overview:
            height, width = overview.pixels.shape[:2]
            scale = _SIDE_PX / max(height, width)
            self._um_per_px = overview.mpp / scale
            self.setFixedSize(max(1, round(width * scale)), max(1, round(height * scale)))
        self.setVisible(bool(overview and state.shows_overview and not state.asking))

    def _draw(self, state: State) -> None:
        if (overview := state.overview) and (review := state.review):
            pixels, mpp, box = overview.pixels, overview.mpp, Box.of(overview.pixels.shape)
            cells = review.grid.resample(review.cells, box, mpp)
            if state.shows_map:
                pixels = tinted(pixels, cells & LABEL_BITS, 0.5)
            seen = review.seen.grid.resample(review.seen.mask.view(np.uint8), box, mpp)
            dark = cv2.convertScaleAbs(pixels, alpha=_SEEN_BRIGHTNESS)
            self.picture = pixmap(Image.fromarray(cv2.copyTo(dark, seen * (cells > 0), +pixels)))
            self.update()

    def _on_move(self) -> None:
        self.update()

    def paintEvent(self, event: object) -> None:  # noqa: N802
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawPixmap(self.rect(), self.picture)
        painter.setPen(Qt.GlobalColor.gray)
        painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
        left, top, right, bottom = np.divide(view.visible_rect(self.bench.viewer), self._um_per_px)
        shown = QRectF(QPointF(left, top), QPointF(right, bottom))
        if shown.width() < _CROSSHAIR_BELOW_PX:
            x, y = shown.center().x(), shown.center().y()
            painter.drawLine(QPointF(x, 0), QPointF(x, self.height()))
            painter.drawLine(QPointF(0, y), QPointF(self.width(), y))
        shown &= QRectF(self.rect().adjusted(1, 1, -2, -2))
        for colour, width in ((Qt.GlobalColor.white, 3), (Qt.GlobalColor.black, 1)):
            painter.setPen(QPen(colour, width))
            painter.drawRect(shown)

    def mousePressEvent(self, event: Any) -> None:  # noqa: N802
        x = np.clip(event.position().x(), 0, self.width()) * self._um_per_px
        y = np.clip(event.position().y(), 0, self.height()) * self._um_per_px
        view.centre_on(self.bench.viewer, (x, y))

    def mouseMoveEvent(self, event: Any) -> None:  # noqa: N802
        if event.buttons():
            self.mousePressEvent(event)
