"""The slide, its pixel size, and the model that maps it."""

from __future__ import annotations

from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QLineEdit, QWidget
from superqt import QElidingLabel

from napari_lacpattern.models.hub import DEFAULT_MODEL
from napari_lacpattern.ui.mapping import DEMO_MODEL, NO_MODEL
from napari_lacpattern.ui.widgets import dialogs
from napari_lacpattern.ui.widgets.parts import Panel, column, row, stretchy, text
from napari_lacpattern.ui.workbench import Workbench

_FOLDER, _HUB = "<folder>", "<hub>"


class HeaderPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.name = QElidingLabel()
        self.name.setTextFormat(Qt.TextFormat.PlainText)
        self.name.setStyleSheet("font-weight: bold")
        self.pixel_size = self.button("", self._ask_pixel_size, "Correct the slide's pixel size")
        self.open = self.button("Open…", self._open, "Open a slide, or all slides of one tumour")

        self.why = text()
        self.typed_mpp = QLineEdit()
        self.typed_mpp.setPlaceholderText("µm per pixel: about 0.25 at 40×, 0.5 at 20×")
        self.typed_mpp.returnPressed.connect(self.guarded(self._set_pixel_size))
        self.question = QWidget()
        self.question.setLayout(
            column(self.why, row(self.typed_mpp, self.button("Set", self._set_pixel_size)))
        )

        self.model = QComboBox()
        self.model.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.model.setToolTip("The model that maps the slides of this case. Corrections stay.")
        self.model.activated.connect(self.guarded(self._choose_model))
        self.analyse = self.button(
            "", bench.mapping.analyse_all, "Also map the tissue that you have not looked at"
        )
        self.setLayout(
            column(
                row(stretchy(self.name), self.pixel_size, self.open),
                self.question,
                row(stretchy(self.model), self.analyse),
            )
        )
        for signal in (
            self.session.slide_changed,
            self.session.case_changed,
            bench.mapping.changed,
        ):
            signal.connect(self._update)
        self.session.report_changed.connect(self._offer_analysis)
        self._update()

    def _update(self) -> None:
        session, review = self.session, self.session.review
        self.name.setText(session.member.path.name if session.member else "No slide is open")
        self.pixel_size.setVisible(review is not None)
        self.pixel_size.setText(f"{review.slide.mpp:.3g} µm/px" if review else "")
        self.question.setVisible(session.needs_pixel_size is not None)
        self.why.setText(f"Areas need the pixel size, and {session.needs_pixel_size}. What is it?")
        analysis = self.bench.mapping.analysis
        self.analyse.setText(
            f"Analyse whole {'case' if len(session.case.members) > 1 else 'slide'}"
        )
        self._offer_analysis()
        self.model.setEnabled(review is not None)
        self.model.clear()
        if review and (info := review.mapper.info):
            device = f" · {analysis.model.device.upper()}" if analysis else ""
            self.model.addItem(f"{info.name}{device}", None)
        self.model.addItem("No model: teach one", NO_MODEL)
        self.model.addItem("Published lung model", DEFAULT_MODEL)
        if review and review.slide.is_synthetic:
            self.model.addItem("Demo model, for drawn slides only", DEMO_MODEL)
        self.model.addItem("Model folder…", _FOLDER)
        self.model.addItem("Hugging Face model…", _HUB)

    def _offer_analysis(self) -> None:
        is_left = any(
            s.state in ("not analysed", "provisional") for s in self.session.report.slides
        )
        self.analyse.setEnabled(self.bench.mapping.analysis is not None and is_left)

    def _choose_model(self) -> None:
        source = self.model.currentData()
        self._update()
        if source == _FOLDER:
            source = (folder := dialogs.existing_folder(self, "Model folder")) and str(folder)
        elif source == _HUB:
            source = dialogs.typed(
                self, "Hugging Face model", "Its id. A model can run code: name only one you trust."
            )
        if source is not None:
            self.bench.mapping.choose(source)

    def _open(self) -> None:
        paths: list[Path] = dialogs.slides(self, "Open a slide, or all slides of one tumour")
        if paths:
            self.session.open(paths)

    def _ask_pixel_size(self) -> None:
        now = f"{self.session.require_review().slide.mpp:g}"
        if mpp := dialogs.typed(
            self, "Pixel size", "µm per pixel. Corrections stay in place.", now
        ):
            self.session.set_pixel_size(mpp)

    def _set_pixel_size(self) -> None:
        self.session.set_pixel_size(self.typed_mpp.text())
        self.typed_mpp.clear()
