"""The pins and ruler lines of all the slides of the case."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QSizePolicy

from napari_lacpattern.app.commands import marking
from napari_lacpattern.app.state import State
from napari_lacpattern.errors import legible
from napari_lacpattern.report.case import Member
from napari_lacpattern.review.pins import Pin
from napari_lacpattern.ui.widgets.parts import Panel, column, heading, row, stretchy
from napari_lacpattern.ui.workbench import Workbench


class PinList(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._rows: list[tuple[Member, Pin, str]] = []
        self.pins = QListWidget()
        self.pins.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.pins.setWordWrap(True)
        self.pins.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.pins.setMinimumHeight(120)
        self.pins.setStyleSheet(
            "QListWidget::item:selected { background: rgba(90, 140, 220, 110) }"
        )
        self.pins.itemClicked.connect(lambda: self._send(marking.go_to))
        self.pins.currentRowChanged.connect(self._enable)
        self._buttons = [
            self.button("Change…", partial(self._send, marking.change), "Its note and kind"),
            self.button("Delete", partial(self._send, marking.remove), "It can be undone"),
        ]
        title = stretchy(heading("Pins and ruler lines"))
        self.setLayout(column(row(title, *self._buttons), self.pins))
        self.watch(self._show, "summaries", when_visible=True)
        self._enable(-1)

    def _show(self, state: State) -> None:
        rows = [
            (member, pin, legible(f"{pin.title(each.measures.mpp or 1)} ({each.measures.name})"))
            for member, each in zip(state.members, state.summaries, strict=True)
            for pin in each.pins
        ]
        if rows != self._rows:
            self._rows = rows
            self.pins.clear()
            self.pins.addItems([words for _, _, words in rows])

    def _enable(self, index: int) -> None:
        for button in self._buttons:
            button.setEnabled(index >= 0)

    def _send(self, command: Callable[..., Any]) -> None:
        self.send(command, *self._rows[self.pins.currentRow()][:2])
