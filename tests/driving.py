"""Driving a real napari window with mouse and key events."""

import time

import napari
import numpy as np
from qtpy.QtCore import QEvent, QPointF, Qt, QTimer
from qtpy.QtGui import QEnterEvent, QKeySequence, QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QPushButton

from napari_lacpattern.app.analyser import WHOLE
from napari_lacpattern.app.commands import models
from napari_lacpattern.geometry import Rect
from napari_lacpattern.ui import view
from napari_lacpattern.ui.widgets.stage import Stage
from napari_lacpattern.ui.window import view as open_window

LEFT, RIGHT, NONE = (Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton, Qt.MouseButton.NoButton)


class Driver:
    """Positions are µm on the slide."""

    def __init__(self, workspace, slides=(), model=None, size=(1366, 768)):
        self.viewer = napari.Viewer()
        self.viewer.window.resize(*size)
        self.dock = open_window(slides, workspace=workspace, model=model, viewer=self.viewer)
        self.bench, self.workspace = self.dock.bench, workspace
        self.link = self.bench.link
        self.canvas = self.viewer.window._qt_viewer.canvas.native
        self.errors = []
        self.link.watch(self._note_problem, "message")

    def _note_problem(self, state):
        if state.message and state.message.is_problem:
            self.errors.append(state.message.text)

    @property
    def state(self):
        return self.link.state

    @property
    def review(self):
        return self.state.review

    @property
    def overlay(self):
        return self.bench.layers.overlay

    @property
    def stage(self):
        return self.dock.main_window.findChild(Stage)

    @property
    def status(self):
        return self.dock.main_window.statusBar().currentMessage()

    def send(self, command, *arguments, **options):
        self.link.send(command, *arguments, **options)
        self.catch_up()

    def use_model(self, model):
        self.send(models.choose, str(model))

    def map_only_the_view(self):
        """As after Cancel. The sample of a small slide would be all of it."""
        self.send(lambda app: app.analyser.stop(WHOLE, None))

    def catch_up(self):
        """Until what has been sent is done, and is on show."""
        done = []
        self.link.afterwards(lambda: done.append(True))
        self.wait(lambda: done)

    @property
    def message(self):
        return self.dock.activity.message.text()

    def wait(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            assert not any(error.startswith("Something went wrong") for error in self.errors)
            assert time.monotonic() < deadline, f"timed out; the window says {self.message!r}"
            self.pause(0.001)

    def pause(self, seconds):
        """Unlike QTest.qWait, this lets other threads have the interpreter."""
        end = time.monotonic() + seconds
        while True:
            QApplication.processEvents()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            if time.monotonic() >= end:
                return
            time.sleep(0.001)

    def settle(self):
        """Until nothing has been under way for a moment."""
        for _ in range(2):
            self.catch_up()
            self.wait(lambda: not self.state.jobs and self.link.app.analyser.queue.is_idle)
            self.pause(0.03)
        self.catch_up()

    def look_at(self, centre, width_um=1000):
        x, y = centre
        view.go_to(self.viewer, Rect(x - width_um / 2, y - 1, x + width_um / 2, y + 1), margin=1)
        self.pause(0.05)

    def on_screen(self, point):
        camera = self.viewer.scene.camera
        offset = (np.array(point) - camera.center[:0:-1]) * camera.zoom
        return QPointF(*(offset + np.array([self.canvas.width(), self.canvas.height()]) / 2))

    def mouse(self, kind, point, button=NONE, held=NONE):
        at = point if isinstance(point, QPointF) else self.on_screen(point)
        at_global = QPointF(self.canvas.mapToGlobal(at.toPoint()))
        event = QMouseEvent(kind, at, at_global, button, held, Qt.KeyboardModifier.NoModifier)
        QApplication.sendEvent(self.canvas, event)

    def cross_edge(self, kind):
        """Have the pointer enter or leave the canvas."""
        at = QPointF(1, 1)
        event = QEnterEvent(at, at, at) if kind == QEvent.Type.Enter else QEvent(kind)
        QApplication.sendEvent(self.canvas, event)
        self.pause(0.02)

    def hover(self, point):
        self.mouse(QEvent.Type.MouseMove, point)
        self.pause(0.04)
        self.catch_up()

    def press_and_move(self, points, button=LEFT):
        pixels = [self.on_screen(point) for point in points]
        self.mouse(QEvent.Type.MouseButtonPress, pixels[0], button, button)
        for at in pixels[1:]:
            self.pause(0.02)  # vispy and napari drop moves that come closer together.
            self.mouse(QEvent.Type.MouseMove, at, NONE, button)
            self.pause(0.02)
        return lambda: self.mouse(QEvent.Type.MouseButtonRelease, pixels[-1], button)

    def drag(self, *points, button=LEFT):
        self.press_and_move(points, button)()
        self.pause(0.02)
        self.catch_up()

    def click(self, point):
        self.drag(point)

    def double_click(self, point):
        self.click(point)
        self.mouse(QEvent.Type.MouseButtonDblClick, point, LEFT, LEFT)
        self.mouse(QEvent.Type.MouseButtonRelease, point, LEFT)
        self.catch_up()

    def around(self, centre, half):
        x, y = centre
        corners = [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -0.9)]
        self.drag(*[(x + dx * half, y + dy * half) for dx, dy in corners])

    def press(self, keys):
        combination = QKeySequence(keys)[0]
        QTest.keyClick(self.canvas, combination.key(), combination.keyboardModifiers())

    def key(self, keys):
        self.press(keys)
        self.catch_up()

    def push(self, button):
        """Click a button, or the visible one whose text starts so."""
        if isinstance(button, str):
            self.pause(0.01)
            found = [b for b in self.dock.main_window.findChildren(QPushButton) if b.isVisible()]
            button = next(b for b in found if b.text().strip().startswith(button))
        assert button.isEnabled()
        QTest.mouseClick(button, LEFT)
        self.catch_up()

    def choose(self, box, text):
        index = box.findText(text, Qt.MatchFlag.MatchStartsWith)
        assert index >= 0 and box.isEnabled()
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(index, 0))
        QTest.keyClick(box.view(), Qt.Key.Key_Enter)
        self.catch_up()

    def tab(self, title):
        bar = self.dock.tabs.tabBar()
        index = [bar.tabText(i) for i in range(bar.count())].index(title)
        QTest.mouseClick(bar, LEFT, pos=bar.tabRect(index).center())
        self.pause(0.01)

    def answer(self, *fillers):
        """Have each of `fillers` fill in one of the next dialogs, which is then accepted."""
        waiting = list(fillers)

        def poll():
            dialog = QApplication.activeModalWidget()
            if dialog is not None and dialog.isVisible():
                waiting.pop(0)(dialog)
                QTimer.singleShot(0, dialog.accept)
            if waiting:
                QTimer.singleShot(100, poll)

        QTimer.singleShot(50, poll)

    def screenshot(self, path):
        self.pause(0.3)
        self.viewer.screenshot(str(path), canvas_only=False, flash=False)

    def close(self):
        if self.canvas is not None:
            self.canvas = None
            self.bench.close()
            self.viewer.close()
            self.pause(0.01)


def file_named(path):
    """Fills in a file dialog."""

    def fill(dialog):
        from qtpy.QtWidgets import QLineEdit

        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))

    return fill
