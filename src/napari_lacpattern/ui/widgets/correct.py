"""The Correct tab: classes, tools, what to do with a selection, and how the map is shown."""

from __future__ import annotations

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QGridLayout, QLabel, QSlider, QWidget
from superqt import QElidingLabel

from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Point
from napari_lacpattern.review.totals import classes_in
from napari_lacpattern.ui.keys import TOOL_KEYS
from napari_lacpattern.ui.widgets import dialogs
from napari_lacpattern.ui.widgets.legend import Legend
from napari_lacpattern.ui.widgets.parts import Panel, column, row, stretchy, swatch, with_key
from napari_lacpattern.ui.workbench import Workbench

_ON_SELECTION = {
    "accept": ("Accept", "The map is right here: keep it as training data"),
    "not_this": ("Not this", "Take the model's next most likely class"),
    "revert": ("Revert", "Remove the corrections here"),
    "add_tissue": ("Add tissue", "Count this as tissue, though it was taken for glass"),
    "look_again": ("Look again", "Run the model here in all eight orientations, as a preview"),
}
_DISPLAY = {
    "hide": ("Hide map", "See the bare slide"),
    "outline": ("Outlines", "Draw only the borders of regions"),
    "uncertainty": ("Uncertainty", "Darken where the vote was close"),
}


class CorrectPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.legend = Legend(bench)
        self.pointer = QElidingLabel(" ")
        self.tools = {
            tool: self.button(with_key(tool.value, key), partial(bench.tools.use, tool))
            for tool, key in TOOL_KEYS.items()
        }
        self.buttons = {
            name: self.command(name, *words) for name, words in (_ON_SELECTION | _DISPLAY).items()
        }
        self.other_model = self.button(
            "Other model…", self._try_other_model, "Run another model here, as a preview"
        )
        self.only = QComboBox()
        self.only.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.only.activated.connect(self._set_only)
        self.opacity = QSlider(Qt.Orientation.Horizontal)
        self.opacity.setRange(5, 100)
        self.opacity.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.opacity.valueChanged.connect(self._set_opacity)
        self.undo = self.command("undo", "Undo", "Take back the last change")
        self.redo = self.command("redo", "Redo", "Make it again")
        self.check = self.command(
            "check", "Next to check", "Go to the area most likely to change the grade or subtype"
        )
        self.learn = self.command(
            "learn", "Learn from my corrections", "Re-map the slide by them. This can be undone."
        )
        for button in (*self.tools.values(), *map(self.buttons.__getitem__, _DISPLAY)):
            button.setCheckable(True)
            button.clicked.connect(self._update)
        layout = column(
            self.legend,
            stretchy(self.pointer),
            _in_threes(*self.tools.values()),
            _in_threes(*map(self.buttons.__getitem__, _ON_SELECTION), self.other_model),
            row(stretchy(self.only), self.undo, self.redo),
            row(self.check, self.learn),
            _in_threes(*map(self.buttons.__getitem__, _DISPLAY)),
            row(QLabel("Opacity"), self.opacity),
        )
        for gap in (6, 5, 3):
            layout.insertSpacing(gap, 4)
        layout.addStretch()
        self.setLayout(layout)
        bench.tools.hovered.connect(self._on_hover)
        bench.editor.changed.connect(self._list_selected_classes)
        for signal in (
            bench.tools.chosen,
            bench.editor.changed,
            bench.evidence.changed,
            bench.display_changed,
            self.session.report_changed,
        ):
            signal.connect(self._update)
        self._list_selected_classes()
        self._update()

    def _update(self) -> None:
        bench, overlay, review = self.bench, self.session.overlay, self.session.review
        self.setEnabled(review is not None)
        for tool, button in self.tools.items():
            button.setChecked(bench.tools.tool is tool)
        for widget in (*map(self.buttons.__getitem__, _ON_SELECTION), self.other_model, self.only):
            widget.setEnabled(bench.editor.selection is not None)
        self.buttons["hide"].setChecked(overlay is not None and not overlay.visible)
        self.buttons["outline"].setChecked(bench.outlines)
        self.buttons["uncertainty"].setChecked(bench.evidence.shows_uncertainty)
        self.opacity.setValue(round(100 * bench.opacity))
        self.undo.setEnabled(bool(review and review.history.next_undo))
        self.redo.setEnabled(bool(review and review.history.next_redo))

    def _list_selected_classes(self) -> None:
        selection, review = self.bench.editor.selection, self.session.review
        self.only.clear()
        self.only.addItem("Relabel all of the selection", 0)
        if selection and review:
            for label in classes_in(review.labels(selection.box) * selection.mask):
                self.only.addItem(swatch(label), f"Relabel only its {label.text}", label.value)

    def _set_only(self) -> None:
        self.bench.editor.only = Label(self.only.currentData()) or None

    def _set_opacity(self, percent: int) -> None:
        if percent != round(100 * self.bench.opacity):
            self.bench.set_display(percent / 100, outlines=False)

    def _on_hover(self, point: Point) -> None:
        self.pointer.setText(self.bench.evidence.describe(point) or " ")

    def _try_other_model(self) -> None:
        if folder := dialogs.existing_folder(self, "Model folder"):
            self.bench.editor.look_again(str(folder))


def _in_threes(*widgets: QWidget) -> QGridLayout:
    grid = QGridLayout()
    grid.setSpacing(3)
    for index, widget in enumerate(widgets):
        grid.addWidget(stretchy(widget), *divmod(index, 3))
    return grid
