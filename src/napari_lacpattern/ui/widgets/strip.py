"""The slides of the case, side by side."""

from __future__ import annotations

import html

from qtpy.QtCore import QRectF, QSize, Qt
from qtpy.QtGui import QIcon, QPainter
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_lacpattern.app.commands import cases
from napari_lacpattern.app.reviews import Summary
from napari_lacpattern.app.state import State
from napari_lacpattern.errors import legible
from napari_lacpattern.report import wording
from napari_lacpattern.ui.widgets.bars import draw_shares
from napari_lacpattern.ui.widgets.parts import Panel, blank, column, icon, stretchy
from napari_lacpattern.ui.workbench import Workbench

_WIDTH, _HEIGHT, _BAR = 58, 44, 6
_STYLE = """
QListWidget { background: transparent; }
QListWidget::item { padding: 0px; border: 2px solid transparent; }
QListWidget::item:selected { border-color: rgb(90, 140, 220); background: transparent; }
QScrollBar { height: 8px; }
"""


class SlideStrip(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.slides = QListWidget()
        self.slides.setFlow(QListWidget.Flow.LeftToRight)
        self.slides.setIconSize(QSize(_WIDTH, _HEIGHT))
        self.slides.setFixedHeight(_HEIGHT + 16)
        self.slides.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.slides.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.slides.setStyleSheet(_STYLE)
        self.slides.itemClicked.connect(self._on_click)
        self.setLayout(column(self.slides))
        stretchy(self)
        self._drawn: dict[int, Summary] = {}
        self.watch(self._show, "summaries")
        self.watch(self._mark, "member", "members")

    def _show(self, state: State) -> None:
        self.setHidden(len(state.members) < 2)
        if self.slides.count() != len(state.summaries):
            self.slides.clear()
            self.slides.addItems([""] * len(state.summaries))
            self._drawn.clear()
        for index, summary in enumerate(state.summaries):
            if self._drawn.get(index) is not summary and (item := self.slides.item(index)):
                self._drawn[index] = summary
                item.setIcon(self._picture(index + 1, summary))
                lines = [summary.measures.name, wording.slide_line(summary.measures)]
                item.setToolTip(legible(f"<p>{'<br>'.join(map(html.escape, lines))}"))

    def _mark(self, state: State) -> None:
        keys = [member.key for member in state.members]
        is_there = state.member and state.member.key in keys
        self.slides.setCurrentRow(keys.index(state.member.key) if state.member and is_there else -1)

    def _picture(self, number: int, summary: Summary) -> QIcon:
        slide, pixmap = summary.measures, blank(self, _WIDTH, _HEIGHT)
        pixmap.fill(Qt.GlobalColor.white if summary.thumbnail else Qt.GlobalColor.lightGray)
        painter = QPainter(pixmap)
        painter.setOpacity(1 if slide.included else 0.3)
        if summary.thumbnail:
            icon(summary.thumbnail).paint(painter, 0, 0, _WIDTH, _HEIGHT - _BAR)
        draw_shares(painter, QRectF(0, _HEIGHT - _BAR, _WIDTH, _BAR), slide.areas_mm2)
        painter.setPen(Qt.GlobalColor.black)
        painter.drawText(2, 12, f"{number}{' !' * bool(slide.problem)}")
        painter.end()
        picture = QIcon(pixmap)
        picture.addPixmap(pixmap, QIcon.Mode.Selected)  # Or Qt would tint the colours.
        return picture

    def _on_click(self, item: QListWidgetItem) -> None:
        state, member = self.state, self.state.members[self.slides.row(item)]
        if not (state.review and state.member and state.member.key == member.key):
            self.send(cases.show, member)
