"""Small pieces that all panels are built from."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from napari.resources import get_colorized_svg, get_icon_path
from PIL import Image
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QColor, QIcon, QImage, QPalette, QPixmap
from qtpy.QtWidgets import QBoxLayout, QLabel, QLayout, QPushButton, QSizePolicy, QWidget

from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import State
from napari_lacpattern.classes import Label
from napari_lacpattern.ui.tools import Tool
from napari_lacpattern.ui.workbench import Workbench

_ICONS = {
    Tool.SELECT: "select",
    Tool.LASSO: "polygon_lasso",
    Tool.BRUSH: "paint",
    Tool.POLYGON: "polygon",
    Tool.ERASER: "erase",
    Tool.RULER: "line",
    Tool.PIN: "add",
    "undo": "long_left_arrow",
    "redo": "long_right_arrow",
    "fit": "home",
    "overview": "pop_out",
    "unseen": "right_arrow",
    "hide": "visibility_off",
    "outlines": "ellipse",
    "uncertainty": "help",
    "picture": "new_image",
}


class Panel(QWidget):
    def __init__(self, bench: Workbench, parent: QWidget | None = None) -> None:
        super().__init__(parent)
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

    def on_each(self, field: str, act: Callable[[Any], Any]) -> None:
        self.bench.link.on_each(field, act, self)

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

    def action(self, name: object, *, titled: bool = True) -> QPushButton:
        """The button of one of the workbench's actions. It shows its icon, or else its key."""
        key, title, tip, run = self.bench.actions[name]
        shown = title if name in _ICONS or "Control" in key else f"{title} ({short_key(key)})"
        button = self.button(shown * titled, run, f"{tip} ({short_key(key)})")
        if name in _ICONS:
            button.setProperty("drawing", _ICONS[name])
        return button


class _Button(QPushButton):
    def nextCheckState(self) -> None:  # noqa: N802
        """It is checked by the state, and not by the click that asks for that."""

    def showEvent(self, event: object) -> None:  # noqa: N802
        self._colour_icon()

    def changeEvent(self, event: Any) -> None:  # noqa: N802
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange:
            self._colour_icon()

    def _colour_icon(self) -> None:
        """It is one of napari's, in the colour that the theme gives the text."""
        if name := self.property("drawing"):
            colour = self.palette().color(QPalette.ColorGroup.Active, QPalette.ColorRole.ButtonText)
            self.setIcon(_drawing(name, colour.name()))


@cache
def _drawing(name: str, colour: str) -> QIcon:
    picture = QPixmap()
    picture.loadFromData(get_colorized_svg(get_icon_path(name), colour).encode())
    return QIcon(picture)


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


def heading(words: str) -> QLabel:
    label = QLabel(words)
    label.setStyleSheet("color: #85898f; font-weight: bold")
    return label


def swatch(label: Label) -> QIcon:
    square = QPixmap(14, 14)
    square.fill(QColor(label.colour))
    return QIcon(square)


def blank(widget: QWidget, width: int, height: int) -> QPixmap:
    """A clear picture to paint on, as fine as the widget's screen."""
    scale = widget.devicePixelRatioF()
    picture = QPixmap(round(width * scale), round(height * scale))
    picture.setDevicePixelRatio(scale)
    picture.fill(Qt.GlobalColor.transparent)
    return picture


def pixmap(picture: Image.Image) -> QPixmap:
    pixels = picture.tobytes()
    image = QImage(pixels, *picture.size, 3 * picture.width, QImage.Format.Format_RGB888)
    return QPixmap.fromImage(image)


def icon(picture: Image.Image) -> QIcon:
    return QIcon(pixmap(picture))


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
