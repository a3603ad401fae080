"""Small pieces that all panels are built from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QBoxLayout, QLabel, QLayout, QPushButton, QSizePolicy, QWidget

from napari_lacpattern.classes import Label
from napari_lacpattern.ui.keys import KEYS, USUAL_KEYS
from napari_lacpattern.ui.workbench import Workbench


class Panel(QWidget):
    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self.bench, self.session = bench, bench.session

    def guarded(self, action: Callable[[], Any]) -> Callable[..., None]:
        """A slot that ignores the signal's arguments, and tells the user if it fails."""

        def slot(*_: object) -> None:
            with self.session.tasks.guarded():
                action()

        return slot

    def button(self, title: str, action: Callable[[], Any], tip: str = "") -> QPushButton:
        button = QPushButton(title.replace("&", "&&"))
        button.setToolTip(tip)
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # Keys must go on reaching the canvas.
        button.clicked.connect(self.guarded(action))
        return button

    def command(self, name: str, title: str, tip: str) -> QPushButton:
        """The button for one of the workbench's commands, which shows its key."""
        if name in USUAL_KEYS:
            return self.button(title, self.bench.commands[name], f"{tip} ({USUAL_KEYS[name]})")
        return self.button(with_key(title, KEYS[name]), self.bench.commands[name], tip)


def with_key(title: str, key: str) -> str:
    return f"{title} ({short_key(key)})"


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
