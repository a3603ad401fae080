"""The Report tab: the result, what is left to decide, signing, and exports."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QComboBox, QWidget

from napari_lacpattern.app.commands import reporting
from napari_lacpattern.app.state import Copied, State
from napari_lacpattern.report import signing, wording
from napari_lacpattern.report.report import Report
from napari_lacpattern.ui.widgets.doubts import DoubtList
from napari_lacpattern.ui.widgets.findings import FindingsForm, specimen_fields
from napari_lacpattern.ui.widgets.parts import Panel, column, row, text
from napari_lacpattern.ui.widgets.percentages import PercentagesForm
from napari_lacpattern.ui.widgets.spot_check import SpotCheckPanel
from napari_lacpattern.ui.workbench import Workbench


class ResultPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.version = QComboBox()
        self.version.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.version.activated.connect(lambda: self._show(self.state))
        self.status = text()
        self.headline = text(bold=True)
        self.doubts = DoubtList(bench)
        self.specimen = FindingsForm(bench, specimen_fields())
        self.percentages = PercentagesForm(bench)
        self.percentages.edited.connect(lambda: self._show(self.state))
        self.copy = self.button(
            "Copy text",
            lambda: self.send(reporting.copy_text, self.signed()),
            "For the laboratory system",
        )
        self.export = self.button(
            "Export…",
            lambda: self.send(reporting.ask_to_export, self.signed()),
            "As PDF, web page, CSV, JSON or text",
        )
        self.sign = self.button("Sign…", self._sign, "Freeze this result under your name")
        self.spot_check = SpotCheckPanel(bench)
        buttons = row(self.copy, self.export, self.sign)
        self._above = QWidget()
        self._above.setLayout(
            column(self.version, self.status, self.headline, buttons, self.doubts)
        )
        layout = column(self._above, self.spot_check, self.percentages, self.specimen)
        layout.addStretch()
        self.setLayout(layout)
        self.watch(self._list_versions, "signed")
        self.watch(lambda _: setattr(self.percentages, "is_incomplete", False), "members")
        self.watch(self._show, "report", "signed", "asking", when_visible=True)
        self.on_each("copied", _copy)

    def signed(self) -> Report | None:
        """The signed version that is on show."""
        index = self.version.currentIndex()
        return self.state.signed[-index] if index > 0 else None

    def _list_versions(self, state: State) -> None:
        titles = [f"Signed version {r.signature.version}" for r in state.signed if r.signature]
        self.version.clear()
        self.version.addItems(["Draft of an amendment", *reversed(titles)])
        self.version.setCurrentIndex(1 if titles else 0)
        self.version.setVisible(bool(titles))

    def _show(self, state: State) -> None:
        report = self.signed() or state.report
        changed = state.signed and signing.differs(state.signed[-1], state.report)
        note = " The case has changed since it was last signed." if changed else ""
        self.status.setText(f"{wording.status(report)}.{note}")
        lines = wording.headline(report)
        if size := wording.specimen(report).get("Invasive size"):
            lines["Invasive size"] = size
        self.headline.setText("\n".join(f"{name}: {value}" for name, value in lines.items()))
        for panel in (self.doubts, self.percentages, self.specimen, self.spot_check):
            panel.show_report(report)
        for part in (self._above, self.percentages, self.specimen):
            part.setVisible(state.asking is None)
        is_usable = bool(report.slides) and not (
            self.percentages.is_incomplete and not self.signed()
        )
        for button in (self.copy, self.export, self.sign):
            button.setEnabled(is_usable)
        self.sign.setText("Amend…" if report.signature else "Sign…")

    def _sign(self) -> None:
        if self.signed():
            self.version.setCurrentIndex(0)
            self.send(
                lambda app: app.say("Make your changes and sign again. The signed one stays.")
            )
            self._show(self.state)
        else:
            self.send(reporting.ask_to_sign)


def _copy(copied: Copied) -> None:
    if board := QApplication.clipboard():
        board.setText(copied.text)
