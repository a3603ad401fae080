"""The dock. It only builds the panels and puts them together."""

from __future__ import annotations

from functools import partial
from typing import Any

import napari
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import (
    QComboBox,
    QFrame,
    QMainWindow,
    QMessageBox,
    QScrollArea,
    QTabWidget,
    QWidget,
)

from napari_lacpattern.app.commands import cases
from napari_lacpattern.app.state import Form, Gallery, State
from napari_lacpattern.ui.tools import Tool
from napari_lacpattern.ui.widgets import dialogs
from napari_lacpattern.ui.widgets.activity import ActivityPanel
from napari_lacpattern.ui.widgets.case import CasePanel
from napari_lacpattern.ui.widgets.correct import CorrectPanel
from napari_lacpattern.ui.widgets.findings import FindingsPanel
from napari_lacpattern.ui.widgets.gallery import GalleryPanel
from napari_lacpattern.ui.widgets.header import HeaderPanel
from napari_lacpattern.ui.widgets.models import ModelOffer
from napari_lacpattern.ui.widgets.parts import column
from napari_lacpattern.ui.widgets.reader import ReaderLine
from napari_lacpattern.ui.widgets.result import ResultPanel
from napari_lacpattern.ui.widgets.stage import Stage
from napari_lacpattern.ui.widgets.training import TrainingPanel
from napari_lacpattern.ui.workbench import Workbench

WIDTH_PX = 388


class ReviewDock(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.bench = bench = Workbench.of(napari_viewer)
        self.offer = ModelOffer(bench)
        self.reader = ReaderLine(bench)
        self.header = HeaderPanel(bench)
        self.correct = CorrectPanel(bench)
        self.gallery = GalleryPanel(bench)
        self.case = CasePanel(bench)
        self.result = ResultPanel(bench)
        self.findings = FindingsPanel(bench, self.result.signed)
        self.files = TrainingPanel(bench)
        self.activity = ActivityPanel(bench)
        self.tabs = QTabWidget()
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        panels = {
            "Correct": self.correct,
            "Gallery": self.gallery,
            "Case": self.case,
            "Findings": self.findings,
            "Report": self.result,
            "Training": self.files,
        }
        for title, panel in panels.items():
            self.tabs.addTab(_scrolling(panel), title)
        layout = column(column(self.reader, self.header), self.offer, self.tabs, self.activity)
        layout.setContentsMargins(4, 0, 4, 0)
        layout.setStretch(1, 1)
        layout.setStretch(2, 1)
        self.setLayout(layout)
        self.setMinimumWidth(WIDTH_PX)
        for box in self.findChildren(QComboBox):
            box.installEventFilter(self)
        self.setStyleSheet("QPushButton { padding: 3px 4px; } QTabWidget::pane { padding: 4px; }")
        bench.link.watch(self._show_offer, "offers_models", owner=self)
        bench.link.watch(self._show_worklist, "shows_worklist", owner=self)
        self._search: object = None
        bench.link.on_each("gallery", self._show_gallery, self)
        # A dialog waits until the other panels are up to date.
        bench.link.on_each(
            "form", lambda form: QTimer.singleShot(0, partial(self._ask, form)), self
        )

    def _show_worklist(self, state: State) -> None:
        """What would change a slide that cannot be seen is turned off meanwhile."""
        for part in (self.tabs, self.offer, self.header.model):
            part.setEnabled(not state.shows_worklist)
        if state.shows_worklist and isinstance(window := self.main_window, QMainWindow):
            from napari_lacpattern.ui.widgets.worklist import WorklistPage  # A slide need not wait.

            if not window.findChild(WorklistPage):
                WorklistPage(self.bench, window)

    def _show_offer(self, state: State) -> None:
        self.offer.setVisible(state.offers_models)
        self.tabs.setVisible(not state.offers_models)

    def _show_gallery(self, gallery: Gallery) -> None:
        if gallery.turn_to is not self._search:
            self._search = gallery.turn_to
            self.tabs.setCurrentIndex(1)

    def _ask(self, form: Form) -> None:
        if (answers := dialogs.fill_in(self, form)) is not None:
            self.bench.link.send(cases.submit, form, answers)

    @property
    def main_window(self) -> QWidget:
        return self.window() or self

    def eventFilter(self, box: Any, event: Any) -> bool:  # noqa: N802
        """Scrolling past a list must not change the model, the specimen or a percentage."""
        if is_wheel := bool(event.type() == QEvent.Type.Wheel):
            event.ignore()
        return is_wheel

    def showEvent(self, event: object) -> None:  # noqa: N802
        window = self.main_window
        if isinstance(window, QMainWindow) and not window.findChild(_WindowGuard):
            _WindowGuard(window, self.bench)
            Stage(window, self.bench)
        self._show_worklist(self.bench.link.state)

    def hideEvent(self, event: object) -> None:  # noqa: N802
        """With the dock gone, nothing would show that a click paints."""
        if self.bench.tools.tool is not Tool.SELECT:
            self.bench.tools.use(Tool.SELECT)


class _WindowGuard(QObject):
    """Asks before a window with unsaved corrections closes, and stops its work when it is gone."""

    def __init__(self, window: QWidget, bench: Workbench) -> None:
        super().__init__(window)
        self._link = bench.link
        window.installEventFilter(self)
        window.destroyed.connect(bench.link.window_gone)

    def eventFilter(self, window: Any, event: Any) -> bool:  # noqa: N802
        if event.type() != QEvent.Type.Close or not self._link.state.unsaved:
            return False
        buttons = QMessageBox.StandardButton
        question = "Some corrections could not be saved. If you close now, they are lost."
        answer = QMessageBox.warning(
            None, "Not saved", question, buttons.Discard | buttons.Cancel, buttons.Cancel
        )
        event.setAccepted(answer == buttons.Discard)
        return bool(answer != buttons.Discard)


def _scrolling(panel: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(panel)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return area
