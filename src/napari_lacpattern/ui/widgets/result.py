"""The Report tab: the result, what is left to decide, signing, and exports."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from magicgui.widgets import LineEdit
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QComboBox

from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress
from napari_lacpattern.report import signing, wording
from napari_lacpattern.report.document import compile_document
from napari_lacpattern.report.exports import EXPORTS, export_for, write_report
from napari_lacpattern.report.exports.text import as_text
from napari_lacpattern.report.report import Report
from napari_lacpattern.ui.widgets import dialogs
from napari_lacpattern.ui.widgets.doubts import DoubtList
from napari_lacpattern.ui.widgets.findings import FindingsForm
from napari_lacpattern.ui.widgets.parts import Panel, column, row, text
from napari_lacpattern.ui.workbench import Workbench

_SIGNER = "signer"


class ResultPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._signed: list[Report] = []
        self._case_id = ""
        self.version = QComboBox()
        self.version.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.version.activated.connect(self._update)
        self.status = text()
        self.headline = text(bold=True)
        self.doubts = DoubtList(bench)
        self.findings = FindingsForm(bench)
        self.findings.edited.connect(self._update)
        self.copy = self.button("Copy text", self._copy, "For the laboratory system")
        self.export = self.button("Export…", self._export, "As PDF, web page, CSV, JSON or text")
        self.sign = self.button("Sign…", self._sign, "Freeze this result under your name")
        layout = column(
            self.version,
            self.status,
            self.headline,
            row(self.copy, self.export, self.sign),
            self.doubts,
            self.findings,
        )
        layout.addStretch()
        self.setLayout(layout)
        self.session.report_changed.connect(self._update)

    @property
    def report(self) -> Report:
        """The version that is on show."""
        index = self.version.currentIndex()
        return self._signed[-index] if index > 0 else self.session.report

    def showEvent(self, event: object) -> None:  # noqa: N802
        self._update()

    def export_to(self, path: Path) -> None:
        case, signature, kind = self.session.case, self.report.signature, export_for(path)

        def write(progress: Progress) -> None:
            if signature:
                document = signing.signed_document(case, signature.version)
            else:
                document = compile_document(case, progress, illustrated=kind.illustrated)
            write_report(document, path)

        said = self.session.said
        self._when_final(
            lambda: self.session.tasks.start(
                "Exporting", write, lambda _: said.emit(f"Wrote {path}")
            )
        )

    def _update(self) -> None:
        if not self.isVisible():
            return
        case = self.session.case
        if (self._case_id, len(self._signed)) != (case.id, signing.versions(case)):
            self._list_versions()
        report = self.report
        changed = self._signed and signing.differs(self._signed[-1], self.session.report)
        note = " The case has changed since it was last signed." if changed else ""
        self.status.setText(f"{wording.status(report)}.{note}")
        lines = wording.headline(report)
        if size := wording.specimen(report).get("Invasive size"):
            lines["Invasive size"] = size
        self.headline.setText("\n".join(f"{name}: {value}" for name, value in lines.items()))
        self.doubts.show_report(report)
        self.findings.show_report(report)
        is_usable = bool(report.slides) and not (
            self.findings.is_incomplete and not report.signature
        )
        for button in (self.copy, self.export, self.sign):
            button.setEnabled(is_usable)
        self.sign.setText("Amend…" if report.signature else "Sign…")

    def _list_versions(self) -> None:
        self._case_id = self.session.case.id
        self._signed = signing.signed_reports(self.session.case)
        self.findings.is_incomplete = False
        self.version.clear()
        self.version.addItem("Draft of an amendment")
        self.version.addItems([f"Signed version {n}" for n in range(len(self._signed), 0, -1)])
        self.version.setCurrentIndex(1 if self._signed else 0)
        self.version.setVisible(bool(self._signed))

    def _when_final(self, action: Callable[[], Any]) -> None:
        """Finish the analysis first, unless the numbers do not depend on it."""
        if self.report.signature or self.report.findings.percent:
            action()
        else:
            self.bench.mapping.analyse_all(then=action)

    def _copy(self) -> None:
        def copy() -> None:
            if clipboard := QApplication.clipboard():
                clipboard.setText(as_text(self.report))
                self.session.said.emit("The report is on the clipboard.")

        self._when_final(copy)

    def _export(self) -> None:
        kinds = {export.title: suffix for suffix, export in EXPORTS.items()}
        if chosen := dialogs.new_file(self, "Export the report", self.report.case, kinds):
            self.export_to(chosen[0])

    def _sign(self) -> None:
        if self.report.signature:
            self.version.setCurrentIndex(0)
            self.session.said.emit("Make your changes and sign again. The signed version stays.")
            return self._update()
        seen, case, workspace = self.report, self.session.case, self.session.workspace
        if unsettled := signing.obstacles(seen):
            raise UserError(f"Before signing: {unsettled[0]}")
        fields = [LineEdit(label="Your name", value=workspace.setting(_SIGNER) or "")]
        fields += [LineEdit(label="Reason for the amendment")] if self._signed else []
        summary = (
            wording.headline(seen) | wording.specimen(seen) | {"Patterns": wording.patterns(seen)}
        )
        words = "\n".join(
            [seen.case, "", *(f"{name}: {value}" for name, value in summary.items()), ""]
        )
        if (answers := dialogs.form(self, "Sign the report", words, fields, "Sign")) is None:
            return None

        def signed(_: object) -> None:
            workspace.set_setting(_SIGNER, answers[0])
            self._update()
            self.bench.editor.asked.emit(
                "Signed.", {"Export…": self._export, "Copy text": self._copy}
            )

        def refused(error: Exception) -> None:
            self.session.refresh_others()
            self.session.tasks.complain(error)

        self.session.tasks.start(
            "Signing",
            lambda progress: signing.sign(case, *answers, seen=seen, progress=progress),
            signed,
            refused,
        )
        return None
