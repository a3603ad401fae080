"""What lies on and around the canvas: the toolbar, the overview, pins' flags and the status."""

from __future__ import annotations

import html
from functools import partial
from typing import Any

from qtpy.QtCore import QEvent, QObject, QPoint, QRect, Qt, QTimer
from qtpy.QtWidgets import QMainWindow, QOpenGLWidget, QPushButton, QToolBar

from napari_lacpattern.app.commands import marking
from napari_lacpattern.app.state import State
from napari_lacpattern.geometry import Point
from napari_lacpattern.ui import view
from napari_lacpattern.ui.widgets.microscope import MicroscopeBar
from napari_lacpattern.ui.widgets.overview import OverviewPanel
from napari_lacpattern.ui.workbench import Workbench

_MARGIN_PX, _FLAG_PX = 8, 220
_FLAG = """QPushButton {
    background: rgba(255, 255, 255, 215); color: black; border: 1px solid black; padding: 1px 4px;
}"""


class Stage(QObject):
    """It lasts as long as the window, as the map does."""

    def __init__(self, window: QMainWindow, bench: Workbench) -> None:
        super().__init__(window)
        centre, status = window.centralWidget(), window.statusBar()
        assert centre is not None and status is not None
        self._bench, self._centre, self._status = bench, centre, status
        self._canvas = centre.findChildren(QOpenGLWidget)[0]
        self.flags: list[tuple[QPushButton, Point]] = []
        self._pins: object = None
        self.bar = MicroscopeBar(bench)
        self._toolbar = QToolBar("Magnification and map")
        self._toolbar.setObjectName("lacpattern microscope")
        self._toolbar.setMovable(False)
        self._toolbar.addWidget(self.bar)
        window.addToolBar(self._toolbar)
        self.overview = OverviewPanel(bench, self._centre)
        self._canvas.installEventFilter(self)
        self._status.messageChanged.connect(self._on_message)
        bench.layers.moved.connect(self._place_flags)
        bench.layers.activated.connect(self._show_status)
        watch = partial(bench.link.watch, owner=self)
        watch(lambda _: self._show_status(), "pointer", "review")
        watch(lambda _: self._place_overview(), "overview")
        watch(self._show_flags, "summaries", "review", "shows_map")

    def eventFilter(self, canvas: Any, event: Any) -> bool:  # noqa: N802
        if event.type() in (QEvent.Type.Resize, QEvent.Type.Move):
            self._place_overview()
        elif event.type() == QEvent.Type.Show:  # A message hides only what is on show by then.
            QTimer.singleShot(0, self._status.clearMessage)
        return False

    @property
    def _frame(self) -> QRect:
        return QRect(self._canvas.mapTo(self._centre, QPoint()), self._canvas.size())

    def _place_overview(self) -> None:
        corner = self._frame.topRight()
        self.overview.move(corner + QPoint(-self.overview.width() - _MARGIN_PX, _MARGIN_PX))

    def _on_message(self, words: str) -> None:
        if not words:  # Menus clear it.
            self._show_status()

    def _show_status(self) -> None:
        """A message hides napari's own status, which gives a layer's raw values."""
        words = (self._bench.link.state.pointer or " ") * self._bench.layers.is_ours_active
        if words != self._status.currentMessage():
            self._status.setUpdatesEnabled(False)  # Or it would repaint the window there and then.
            self._status.showMessage(words)
            self._status.setUpdatesEnabled(True)

    def _show_flags(self, state: State) -> None:
        review, member, summary = state.review, state.member, state.summary
        pins = summary.pins if summary and review and state.shows_map else ()
        if (review, pins) == self._pins:
            return
        for flag, _ in self.flags:
            flag.hide()
            flag.deleteLater()
        self._pins, self.flags = (review, pins), []
        for pin in pins:
            assert review and member
            mpp, flag = review.slide.require_mpp(), QPushButton(self._centre)
            title = pin.title(mpp)
            short = flag.fontMetrics().elidedText(title, Qt.TextElideMode.ElideRight, _FLAG_PX)
            flag.setText(short.replace("&", "&&"))
            flag.setToolTip(f"<p>{html.escape(title)}")
            flag.setStyleSheet(_FLAG)
            flag.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            change = partial(self._bench.link.send, marking.change, member, pin)
            flag.clicked.connect(lambda _=None, change=change: change())
            flag.adjustSize()
            flag.stackUnder(self.overview)
            self.flags.append((flag, pin.points(mpp)[-1]))
        self._place_flags()

    def _place_flags(self) -> None:
        frame = self._frame
        for flag, point in self.flags:
            x, y = view.on_canvas(self._bench.viewer, point)
            if is_in_view := 0 <= x < frame.width() and 0 <= y < frame.height():
                left = min(round(x) + _MARGIN_PX, frame.width() - flag.width())
                top = max(round(y) - _MARGIN_PX - flag.height(), 0)
                flag.move(frame.topLeft() + QPoint(left, top))
            flag.setVisible(is_in_view)
