"""Shares, drawn as bars."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from qtpy.QtCore import QEvent, QRectF
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QLabel

from napari_lacpattern.classes import HIGH_GRADE, PATTERNS, Label
from napari_lacpattern.ui.widgets.parts import blank

_WIDTH, _HEIGHT = 360, 22
_GRADE_3_SHARE = 0.2
_TRACK = QColor(128, 128, 128, 70)
_ORDER = (*HIGH_GRADE, *(label for label in PATTERNS if label not in HIGH_GRADE))


def draw_shares(painter: QPainter, within: QRectF, areas: Mapping[Label, float]) -> None:
    """The high-grade patterns come first, so that their sum can be read off."""
    painter.fillRect(within, _TRACK)
    left, total = within.left(), sum(areas.get(label, 0) for label in PATTERNS)
    for label in filter(areas.get, _ORDER):
        width = within.width() * areas[label] / total
        painter.fillRect(QRectF(left, within.top(), width, within.height()), QColor(label.colour))
        left += width


class ShareBar(QLabel):
    """The patterns, stacked. A rule below spans the high-grade ones, and a line crosses at 20%.

    It is a picture, as a `paintEvent` would wait for the interpreter in the middle of each frame.
    """

    def __init__(self) -> None:
        super().__init__()
        self.areas: Mapping[Label, float] = {}
        self.setFixedHeight(_HEIGHT)
        self.setMinimumWidth(1)
        self.setScaledContents(True)
        self.setToolTip("Solid, micropapillary and cribriform come first. From 20%, it is grade 3.")

    def show_areas(self, areas: Mapping[Label, float]) -> None:
        if areas != self.areas:
            self.areas = areas
            self._draw()

    def changeEvent(self, event: Any) -> None:  # noqa: N802
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange:
            self._draw()

    def _draw(self) -> None:
        picture = blank(self, _WIDTH, _HEIGHT)
        with QPainter(picture) as painter:
            draw_shares(painter, QRectF(0, 3, _WIDTH, 12), self.areas)
            if total := sum(self.areas.get(label, 0) for label in PATTERNS):
                ink = self.palette().color(self.foregroundRole())
                high_grade = sum(self.areas.get(label, 0) for label in HIGH_GRADE) / total
                painter.fillRect(QRectF(0, 17, _WIDTH * high_grade, 3), ink)
                painter.fillRect(QRectF(_WIDTH * _GRADE_3_SHARE - 1, 0, 2, _HEIGHT), ink)
        self.setPixmap(picture)
