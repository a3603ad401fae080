"""Small pieces that all panels are built from."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QImage, QPixmap
from qtpy.QtWidgets import QBoxLayout, QLabel, QLayout, QPushButton, QSizePolicy, QWidget

from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import State
from napari_lacpattern.classes import Label
from napari_lacpattern.ui.actions import USUAL_KEYS
from napari_lacpattern.ui.workbench import Workbench


class Panel(QWidget):
    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self.bench, self.send = bench, bench.link.send
        self._on_showing: list[Callable[[State], Any]] = []

    @property
    def state(self) -> State:
        return self.bench.link.state

    def watch(self, show: Callable[[State], Any], *fields: str, when_visible: bool = False) -> None:
        """Call `show` now, and whenever one of these fields of the state changes."""

        def if_visible(state: State) -> None:
            if self.isVisible():
                show(state)

        self._on_showing += [show] * when_visible
        self.bench.link.watch(if_visible if when_visible else show, *fields, owner=self)

    def showEvent(self, event: object) -> None:  # noqa: N802
        for show in self._on_showing:
            show(self.state)

    def button(self, title: str, run: Callable[[], Any], tip: str = "") -> QPushButton:
        button = _Button(title.replace("&", "&&"))
        button.setToolTip(tip)
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # Keys must go on reaching the canvas.
        button.clicked.connect(lambda: run())
        return button

    def command(self, title: str, command: Callable[[App], Any], tip: str = "") -> QPushButton:
        return self.button(title, partial(self.send, command), tip)

    def action(self, name: object) -> QPushButton:
        """The button of one of the workbench's actions, which shows its key."""
        key, title, tip, run = self.bench.actions[name]
        if key in USUAL_KEYS:
            return self.button(title, run, f"{tip} ({key})")
        return self.button(f"{title} ({short_key(key)})", run, tip)


class _Button(QPushButton):
    def nextCheckState(self) -> None:  # noqa: N802
        """It is checked by the state, and not by the click that asks for that."""


def checkable(button: QPushButton) -> QPushButton:
    button.setCheckable(True)
    return button


def short_key(key: str) -> str:
    return key.replace("Shift+", "⇧").replace("Page", "Pg").replace("Down", "Dn")


def text(words: str = "", *, bold: bool = False) -> QLabel:
    """A label that wraps, never widens the dock, and never takes a name for markup."""
    label = QLabel(words)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setMinimumWidth(1)
    if bold:
        label.setStyleSheet("font-weight: bold")
    return label


def swatch(label: Label) -> QIcon:
    pixmap = QPixmap(14, 14)
    pixmap.fill(QColor(label.colour))
    return QIcon(pixmap)


def icon(picture: Image.Image) -> QIcon:
    pixels = picture.tobytes()
    image = QImage(pixels, *picture.size, 3 * picture.width, QImage.Format.Format_RGB888)
    return QIcon(QPixmap.fromImage(image))


def row(*items: QWidget | QLayout) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, items)


def column(*items: QWidget | QLayout) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, items)


def stretchy(widget: QWidget) -> QWidget:
    """Take the spare width, and ask for none."""
    widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return widget


def clear(layout: QLayout) -> None:
    while (item := layout.takeAt(0)) is not None:
        if (widget := item.widget()) is not None:
            widget.hide()
            widget.deleteLater()
        elif (inner := item.layout()) is not None:
            clear(inner)


def _box(direction: QBoxLayout.Direction, items: tuple[QWidget | QLayout, ...]) -> QBoxLayout:
    box = QBoxLayout(direction)
    box.setContentsMargins(0, 0, 0, 0)
    box.setSpacing(4)
    for item in items:
        if isinstance(item, QLayout):
            box.addLayout(item)
        else:
            ignored = item.sizePolicy().horizontalPolicy() == QSizePolicy.Policy.Ignored
            box.addWidget(item, int(ignored and direction == QBoxLayout.Direction.LeftToRight))
    return box
