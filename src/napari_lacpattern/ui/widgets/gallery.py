"""The Gallery tab: pictures of fields, to tick and correct together."""

from __future__ import annotations

import html
from collections.abc import Callable, Sequence
from functools import partial

from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QComboBox, QListWidget, QListWidgetItem

from napari_lacpattern.app.commands import gallery
from napari_lacpattern.app.state import State
from napari_lacpattern.classes import CLASSES, TUMOUR_CLASSES, Label
from napari_lacpattern.errors import legible
from napari_lacpattern.ui.widgets.parts import Panel, column, icon, row, stretchy, swatch, text
from napari_lacpattern.ui.workbench import Workbench

_HOW = "Tick several, and press a class's key or Accept. Click a picture to go there."


class GalleryPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.pattern = self._menu("Show the foci of…", TUMOUR_CLASSES, gallery.of_pattern)
        self.relabel = self._menu("Relabel as…", CLASSES, gallery.pick)
        self.title = text()
        self.pictures = QListWidget()
        self.pictures.setViewMode(QListWidget.ViewMode.IconMode)
        self.pictures.setMovement(QListWidget.Movement.Static)
        self.pictures.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.pictures.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.pictures.setIconSize(QSize(gallery.PICTURE_PX, gallery.PICTURE_PX))
        self.pictures.setGridSize(QSize(gallery.PICTURE_PX + 26, gallery.PICTURE_PX + 42))
        self.pictures.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.pictures.itemClicked.connect(self._on_click)
        self.back, self.on = (
            self.button(title, partial(self.send, gallery.turn, by))
            for title, by in (("Previous page", -1), ("Next page", 1))
        )
        self.tick_all = self.button("Tick all", self._tick_all)
        self.accept = self.action("accept")
        self._shown: object = None
        self.setLayout(
            column(
                row(stretchy(self.pattern), self.action("similar")),
                self.title,
                self.pictures,
                row(self.tick_all, stretchy(self.relabel), self.accept),
                row(self.back, self.on),
            )
        )
        self.watch(self._show, "gallery")

    def _menu(self, title: str, labels: Sequence[Label], command: Callable[..., None]) -> QComboBox:
        menu = QComboBox()
        menu.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        menu.addItem(title)
        for label in labels:
            menu.addItem(swatch(label), label.title)

        def chosen(index: int) -> None:
            menu.setCurrentIndex(0)
            if index:
                self.send(command, labels[index - 1])

        menu.activated.connect(chosen)
        return menu

    def _show(self, state: State) -> None:
        shown = state.gallery
        exhibits, ticked = (shown.exhibits, shown.ticked) if shown else ((), frozenset())
        words = "Choose a pattern, or select something and ask for fields like it."
        if shown:
            page = f", page {shown.page + 1} of {shown.pages}" * (shown.pages > 1)
            words = f"{shown.title}{page}. {_HOW if exhibits else 'There is none.'}"
        self.title.setText(words)
        if exhibits is not self._shown:
            self._shown = exhibits
            self.pictures.clear()
            for exhibit in exhibits:
                item = QListWidgetItem(icon(exhibit.picture), exhibit.caption, self.pictures)
                item.setToolTip(f"<p>{html.escape(legible(exhibit.member.path.name))}")
        for index, item in enumerate(self._items()):
            item.setCheckState(
                Qt.CheckState.Checked if index in ticked else Qt.CheckState.Unchecked
            )
        self.back.setEnabled(bool(shown and shown.page))
        self.on.setEnabled(bool(shown and shown.page + 1 < shown.pages))
        self.tick_all.setEnabled(bool(exhibits))
        self.tick_all.setText("Untick all" if ticked else "Tick all")
        for widget in (self.relabel, self.accept):
            widget.setEnabled(bool(ticked))

    def hideEvent(self, event: object) -> None:  # noqa: N802
        """A key must not relabel fields whose ticks are out of sight."""
        self.send(gallery.tick, frozenset())

    def _items(self) -> list[QListWidgetItem]:
        return [item for n in range(self.pictures.count()) if (item := self.pictures.item(n))]

    def _tick_all(self) -> None:
        has_ticks = self.state.gallery and self.state.gallery.ticked
        self.send(gallery.tick, frozenset(() if has_ticks else range(self.pictures.count())))

    def _on_click(self, item: QListWidgetItem) -> None:
        states = enumerate(each.checkState() for each in self._items())
        ticked = frozenset(n for n, state in states if state == Qt.CheckState.Checked)
        if (shown := self.state.gallery) and ticked == shown.ticked:
            self.send(gallery.go_to, shown.exhibits[self.pictures.row(item)])
        else:
            self.send(gallery.tick, ticked)
