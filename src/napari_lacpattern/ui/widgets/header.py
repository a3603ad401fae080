"""The slide, its pixel size, and the model that maps it."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLineEdit, QWidget
from superqt import QElidingLabel

from napari_lacpattern.app.commands import cases, models, worklist
from napari_lacpattern.app.state import State
from napari_lacpattern.errors import legible
from napari_lacpattern.ui.widgets import dialogs
from napari_lacpattern.ui.widgets.models import ModelList
from napari_lacpattern.ui.widgets.parts import Panel, column, row, stretchy, text
from napari_lacpattern.ui.workbench import Workbench


class HeaderPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.name = QElidingLabel()
        self.name.setTextFormat(Qt.TextFormat.PlainText)
        self.name.setStyleSheet("font-weight: bold")
        self.pixel_size = self.button("", self._ask_pixel_size, "Correct the slide's pixel size")
        self.open = self.button("Open…", self._open, "Open a slide, or all slides of one tumour")
        self.worklist = self.command("Worklist", worklist.show, "All cases of this workspace")

        self.why = text()
        self.typed_mpp = QLineEdit()
        self.typed_mpp.setPlaceholderText("µm per pixel: about 0.25 at 40×, 0.5 at 20×")
        self.typed_mpp.returnPressed.connect(self._set_pixel_size)
        self.question = QWidget()
        self.question.setLayout(
            column(self.why, row(self.typed_mpp, self.button("Set", self._set_pixel_size)))
        )

        self.model = ModelList(bench)
        self.analyse = self.command("", models.analyse_all, "Also map what you have not looked at")
        self.setLayout(
            column(
                row(stretchy(self.name), self.pixel_size, self.open, self.worklist),
                self.question,
                row(stretchy(self.model), self.analyse),
            )
        )
        self.watch(self._show_slide, "member", "review", "needs_pixel_size")
        self.watch(self._offer_analysis, "report", "model")

    def _show_slide(self, state: State) -> None:
        self.name.setText(legible(state.member.path.name) if state.member else "No slide is open")
        self.pixel_size.setVisible(state.review is not None)
        self.pixel_size.setText(f"{state.review.slide.mpp:.3g} µm/px" if state.review else "")
        self.question.setVisible(state.needs_pixel_size is not None)
        self.why.setText(f"Areas need the pixel size, and {state.needs_pixel_size}. What is it?")

    def _offer_analysis(self, state: State) -> None:
        is_left = any(s.state in ("not analysed", "provisional") for s in state.report.slides)
        self.analyse.setText(f"Analyse whole {'case' if len(state.members) > 1 else 'slide'}")
        self.analyse.setEnabled(state.model is not None and is_left)

    def _open(self) -> None:
        if paths := dialogs.slides(self, "Open a slide, or all slides of one tumour"):
            self.send(cases.open_slides, paths)

    def _ask_pixel_size(self) -> None:
        now = f"{self.state.review.slide.mpp:g}" if self.state.review else ""
        question = "µm per pixel. Corrections stay in place."
        if mpp := dialogs.typed(self, "Pixel size", question, now):
            self.send(cases.set_pixel_size, mpp)

    def _set_pixel_size(self) -> None:
        self.send(cases.set_pixel_size, self.typed_mpp.text())
        self.typed_mpp.clear()
