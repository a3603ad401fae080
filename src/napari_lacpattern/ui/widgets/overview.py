"""The whole slide in a corner of the canvas: its map, what has been seen, and where the view is."""

from __future__ import annotations

from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QImage, QPainter, QPen, QPixmap, qRgba
from qtpy.QtWidgets import QLabel, QWidget

from napari_lacpattern.app.state import State
from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.geometry import Box, Bytes
from napari_lacpattern.inference.cells import LABEL_BITS
from napari_lacpattern.review.seen import LEAST_POWER
from napari_lacpattern.ui import view
from napari_lacpattern.ui.widgets.parts import Panel, blank, column, pixmap
from napari_lacpattern.ui.workbench import Workbench

_SIDE_PX = 200
_TINTS = [
    qRgba(*Label(value).rgb, 128) if value in CLASSES and value != Label.NON_TUMOUR else 0
    for value in (np.arange(256) & LABEL_BITS).tolist()
]
_SHADES = [0] + [qRgba(0, 0, 0, 115)] * 255
_CROSSHAIR_BELOW_PX = 10


class OverviewPanel(Panel):
    def __init__(self, bench: Workbench, parent: QWidget) -> None:
        super().__init__(bench, parent)
        self.picture = self._bare = QPixmap()
        self._um_per_px, self._label = 1.0, QLabel()
        self._label.setStyleSheet("padding: 0px; margin: 0px; border: none")
        self.setLayout(column(self._label))
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setToolTip(
            f"Click to go there. You have seen the dark parts at {LEAST_POWER}× or more."
        )
        fields = "overview", "review", "summaries", "shows_map"
        self.watch(self._fit, "overview", "shows_overview", "asking")
        self.watch(self._draw, *fields, when_visible=True)
        bench.layers.moved.connect(self._show_view)

    def _fit(self, state: State) -> None:
        if overview := state.overview:
            self._bare = pixmap(overview.picture)
            width, height = overview.picture.size
            scale = _SIDE_PX / max(height, width)
            self.setFixedSize(max(1, round(width * scale)), max(1, round(height * scale)))
        self.setVisible(bool(overview and state.shows_overview and not state.asking))

    def _draw(self, state: State) -> None:
        """It follows every change to the map, so the colours are left to a table."""
        if (overview := state.overview) and (review := state.review):
            side_um, box = max(review.slide.extent), Box.of(overview.picture.size[::-1])
            mpp, self._um_per_px = side_um / max(box.shape), side_um / _SIDE_PX
            cells = review.grid.resample(review.cells, box, mpp)
            seen = review.seen.grid.resample(review.seen.mask.view(np.uint8), box, mpp)
            self.picture = self._bare.copy()
            with QPainter(self.picture) as painter:
                if state.shows_map:
                    painter.drawImage(0, 0, _indexed(cells, _TINTS))
                painter.drawImage(0, 0, _indexed(cells * seen, _SHADES))
            self._show_view()

    def _show_view(self) -> None:
        """As a picture, since a `paintEvent` would wait for the interpreter in each frame."""
        if self.isVisible():
            framed = blank(self, self.width(), self.height())
            with QPainter(framed) as painter:
                self._paint(painter)
            self._label.setPixmap(framed)

    def _paint(self, painter: QPainter) -> None:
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


def _indexed(values: Bytes, colours: list[int]) -> QImage:
    height, width = values.shape
    image = QImage(values.tobytes(), width, height, width, QImage.Format.Format_Indexed8).copy()
    image.setColorTable(colours)
    return image
