"""The Correct tab: the slides, the classes, the tools, and what to do with a selection."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QGridLayout, QWidget

from napari_lacpattern.app.commands import editing
from napari_lacpattern.app.state import State
from napari_lacpattern.classes import TUMOUR_CLASSES, Label
from napari_lacpattern.ui.tools import Tool
from napari_lacpattern.ui.widgets import dialogs
from napari_lacpattern.ui.widgets.legend import Legend
from napari_lacpattern.ui.widgets.parts import (
    Panel,
    checkable,
    column,
    heading,
    row,
    stretchy,
    swatch,
    text,
)
from napari_lacpattern.ui.widgets.strip import SlideStrip
from napari_lacpattern.ui.workbench import Workbench

_ON_SELECTION = ("accept", "not_this", "revert", "add_tissue", "look_again", "similar")


class CorrectPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.strip, self.legend = SlideStrip(bench), Legend(bench)
        self.tools = {tool: checkable(self.action(tool)) for tool in Tool}
        self.on_selection = [*map(self.action, _ON_SELECTION)]
        self.other = self.button(
            "Other model…", self._try_other_model, "Preview another model here"
        )
        self.only = QComboBox()
        self.only.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.only.activated.connect(lambda n: self.send(editing.restrict, self._scopes[n]))
        self.undo, self.redo = (self.action(name, titled=False) for name in ("undo", "redo"))
        self.similar, self.accept_similar = text(), self.action("accept_similar")
        tools = _grid(4, *self.tools.values())
        tools.addLayout(row(stretchy(self.undo), stretchy(self.redo)), 1, 3)
        self._selected = QWidget()
        scope = row(heading("Selection"), stretchy(self.only), self.other)
        self._selected.setLayout(column(scope, _grid(3, *self.on_selection)))
        self._on_slide = QWidget()
        self._on_slide.setLayout(
            column(
                self.legend,
                tools,
                row(self.action("check"), self.action("learn")),
                row(self.similar, self.accept_similar),
                self._selected,
            )
        )
        self.setLayout(layout := column(self.strip, self._on_slide))
        layout.addStretch()
        self.watch(self._show_similar, "similar", "selection")
        self.watch(self._show_selection, "selection")
        self.watch(self._show_history, "review", "can_undo", "can_redo")
        bench.tools.chosen.connect(self._show_tool)
        self._show_tool()

    def _show_tool(self) -> None:
        for tool, button in self.tools.items():
            button.setChecked(self.bench.tools.tool is tool)

    def _show_similar(self, state: State) -> None:
        if found := state.similar:
            areas = f"{found.count} similar area{'s' * (found.count > 1)}"
            self.similar.setText(f"{areas}, {found.mm2:.2g} mm², may be {found.label.text}.")
        for widget in (self.similar, self.accept_similar):  # A laptop has no room for both.
            widget.setVisible(found is not None and state.selection is None)

    def _show_history(self, state: State) -> None:
        self._on_slide.setEnabled(state.review is not None)
        self.undo.setEnabled(state.can_undo)
        self.redo.setEnabled(state.can_redo)

    def _show_selection(self, state: State) -> None:
        selection = state.selection
        self._selected.setVisible(selection is not None)
        classes = selection.classes if selection else ()
        self._scopes: list[tuple[Label, ...]] = [(), TUMOUR_CLASSES, *((c,) for c in classes)]
        self.only.clear()
        self.only.addItems(["Relabel all of it", "Relabel only its tumour"])
        for label in classes:
            self.only.addItem(swatch(label), f"Relabel only its {label.text}")
        self.only.setCurrentIndex(self._scopes.index(selection.only) if selection else 0)

    def _try_other_model(self) -> None:
        if folder := dialogs.existing_folder(self, "Model folder"):
            self.send(editing.look_again, str(folder))


def _grid(across: int, *widgets: QWidget) -> QGridLayout:
    grid = QGridLayout()
    grid.setSpacing(3)
    for index, widget in enumerate(widgets):
        grid.addWidget(stretchy(widget), *divmod(index, across))
        grid.setColumnStretch(index % across, 1)
    return grid
