"""The Correct tab: classes, tools, what to do with a selection, and how the map is shown."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QGridLayout, QLabel, QSlider, QWidget
from superqt import QElidingLabel

from napari_lacpattern.app.commands import editing, evidence
from napari_lacpattern.app.state import State
from napari_lacpattern.classes import TUMOUR_CLASSES, Label
from napari_lacpattern.ui.tools import Tool
from napari_lacpattern.ui.widgets import dialogs
from napari_lacpattern.ui.widgets.legend import Legend
from napari_lacpattern.ui.widgets.parts import Panel, checkable, column, row, stretchy, swatch, text
from napari_lacpattern.ui.workbench import Workbench

_ON_SELECTION = ("accept", "not_this", "revert", "add_tissue", "look_again", "similar")


class CorrectPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.legend = Legend(bench)
        self.pointer = QElidingLabel(" ")
        self.tools = {tool: checkable(self.action(tool)) for tool in Tool}
        self.display = [checkable(self.action(n)) for n in ("hide", "outlines", "uncertainty")]
        self.on_selection = [*map(self.action, _ON_SELECTION)]
        self.other = self.button(
            "Other model…", self._try_other_model, "Preview another model here"
        )
        self.only = QComboBox()
        self.only.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.only.activated.connect(lambda n: self.send(editing.restrict, self._scopes[n]))
        self.opacity = QSlider(Qt.Orientation.Horizontal)
        self.opacity.setRange(5, 100)
        self.opacity.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.opacity.actionTriggered.connect(self._set_opacity)
        self.undo, self.redo = self.action("undo"), self.action("redo")
        self.similar, self.accept_similar = text(), self.action("accept_similar")
        layout = column(
            self.legend,
            row(self.similar, self.accept_similar),
            stretchy(self.pointer),
            _in_threes(*self.tools.values()),
            _in_threes(*self.on_selection),
            row(stretchy(self.only), self.other, self.undo, self.redo),
            row(self.action("check"), self.action("learn")),
            _in_threes(*self.display),
            row(QLabel("Opacity"), self.opacity),
        )
        for gap in (7, 6, 4):
            layout.insertSpacing(gap, 4)
        layout.addStretch()
        self.setLayout(layout)
        self.watch(lambda state: self.pointer.setText(state.pointer or " "), "pointer")
        self.watch(self._show_similar, "similar")
        self.watch(self._show_selection, "selection")
        self.watch(self._show_history, "review", "can_undo", "can_redo")
        self.watch(self._show_display, "shows_map", "outlines", "shows_uncertainty", "opacity")
        bench.tools.chosen.connect(self._show_tool)
        self._show_tool()

    def _show_tool(self) -> None:
        for tool, button in self.tools.items():
            button.setChecked(self.bench.tools.tool is tool)

    def _show_similar(self, state: State) -> None:
        if found := state.similar:
            areas = f"{found.count} similar area{'s' * (found.count > 1)}"
            self.similar.setText(f"{areas}, {found.mm2:.2g} mm², may be {found.label.text}.")
        for widget in (self.similar, self.accept_similar):
            widget.setVisible(found is not None)

    def _show_history(self, state: State) -> None:
        self.setEnabled(state.review is not None)
        self.undo.setEnabled(state.can_undo)
        self.redo.setEnabled(state.can_redo)

    def _show_display(self, state: State) -> None:
        checked = not state.shows_map, state.outlines, state.shows_uncertainty
        for button, is_checked in zip(self.display, checked, strict=True):
            button.setChecked(is_checked)
        if not self.opacity.isSliderDown():
            self.opacity.setValue(round(100 * state.opacity))

    def _show_selection(self, state: State) -> None:
        selection = state.selection
        for widget in (*self.on_selection, self.only, self.other):
            widget.setEnabled(selection is not None)
        classes = selection.classes if selection else ()
        self._scopes: list[tuple[Label, ...]] = [(), TUMOUR_CLASSES, *((c,) for c in classes)]
        self.only.clear()
        self.only.addItems(["Relabel all of its tissue", "Relabel only the tumour in it"])
        for label in classes:
            self.only.addItem(swatch(label), f"Relabel only its {label.text}")
        self.only.setCurrentIndex(self._scopes.index(selection.only) if selection else 0)

    def _set_opacity(self) -> None:
        self.send(evidence.display, opacity=self.opacity.sliderPosition() / 100, outlines=False)

    def _try_other_model(self) -> None:
        if folder := dialogs.existing_folder(self, "Model folder"):
            self.send(editing.look_again, str(folder))


def _in_threes(*widgets: QWidget) -> QGridLayout:
    grid = QGridLayout()
    grid.setSpacing(3)
    for index, widget in enumerate(widgets):
        grid.addWidget(stretchy(widget), *divmod(index, 3))
    return grid
