"""The pathologist's last word: final percentages, the specimen, sizes and other findings."""

from __future__ import annotations

from functools import partial
from typing import Any, get_args

from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLabel

from napari_lacpattern.app.commands import cases
from napari_lacpattern.classes import PATTERNS
from napari_lacpattern.report import wording
from napari_lacpattern.report.findings import MAX_COMMENT, MAX_SITE, STATED, Margins, Presence
from napari_lacpattern.report.report import Report
from napari_lacpattern.report.rules import STEP
from napari_lacpattern.ui.widgets.parts import Panel, column, text
from napari_lacpattern.ui.workbench import Workbench

_TRACE = "<5"
_STEPS = ["0", _TRACE, *map(str, range(STEP, 101, STEP))]


class FindingsForm(Panel):
    edited = Signal()

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._showing = False
        self._shown: dict[str, object] = {}
        self.is_incomplete = False
        """The typed percentages do not total 100, so the report does not have them yet."""
        self.own = QCheckBox("Set the final percentages myself")
        self.own.clicked.connect(self._save_percent)
        self.measured, self.final = {}, {}
        grid = QGridLayout()
        grid.setVerticalSpacing(1)
        for place, title in enumerate(["", "Measured", "Final %"]):
            grid.addWidget(QLabel(title), 0, place, Qt.AlignmentFlag.AlignRight)
        for line, label in enumerate(PATTERNS, 1):
            self.measured[label], self.final[label] = QLabel(), QComboBox()
            self.final[label].addItems(_STEPS)
            self.final[label].setStyleSheet("padding: 0px 8px")
            self.final[label].activated.connect(self._save_percent)
            grid.addWidget(QLabel(label.title), line, 0)
            grid.addWidget(self.measured[label], line, 1, Qt.AlignmentFlag.AlignRight)
            grid.addWidget(self.final[label], line, 2)
        self.total = text(bold=True)

        specimens = [("Not stated", ""), ("Resection", "resection"), ("Biopsy", "biopsy")]
        self.fields: dict[str, Any] = {
            "specimen": ComboBox(label="Specimen", choices=specimens),
            "prior_therapy": CheckBox(text="Prior therapy"),
            "mucinous": CheckBox(text="Mucinous"),
            "total_size_mm": LineEdit(
                label="Total size, mm", tooltip="Gives an estimate of the invasive size"
            ),
            "invasive_size_mm": LineEdit(
                label="Invasive size, mm", tooltip="Type it, or use the Ruler"
            ),
        }
        for name, title in STATED.items():
            if most := {"site": MAX_SITE, "comment": MAX_COMMENT}.get(name):
                self.fields[name] = LineEdit(label=title)
                self.fields[name].native.setMaxLength(most)
                self.fields[name].native.setPlaceholderText("Not stated")
            else:
                answers = get_args(Margins if name == "margins" else Presence)
                choices = [("Not stated", ""), *((each.capitalize(), each) for each in answers)]
                self.fields[name] = ComboBox(label=title, choices=choices)
        for name, field in self.fields.items():
            signal = field.native.editingFinished if isinstance(field, LineEdit) else field.changed
            signal.connect(partial(self._save, name))
        self._form: Any = Container(widgets=list(self.fields.values()))
        self._form.margins = (0, 0, 0, 0)
        self._form.native.layout().setSpacing(2)
        self.setLayout(column(grid, self.own, self.total, self._form.native))

    def show_report(self, report: Report) -> None:
        findings = report.findings
        self.setEnabled(report.signature is None and bool(report.slides))
        self.total.setVisible(self.is_incomplete)
        self.own.setChecked(findings.percent is not None or self.is_incomplete)
        for label in PATTERNS:
            self.measured[label].setText(wording.tenths(report.measured_percent, label))
            self.final[label].setEnabled(self.own.isChecked())
            if not self.is_incomplete:
                step = str(report.percent[label] if report.percent else 0)
                self.final[label].setCurrentText(
                    _TRACE if label in report.present_below_5 else step
                )
        self._showing = True
        for name, field in self.fields.items():
            value = getattr(findings, name)
            if name == "invasive_size_mm" and findings.invasive_line:
                value = report.invasive_size_mm
            if isinstance(field, CheckBox):
                field.value = bool(value)
            elif not (isinstance(field, LineEdit) and field.native.hasFocus()):
                field.value = f"{value:g}" if isinstance(value, float) else value or ""
            self._shown[name] = (
                field.value if not field.native.hasFocus() else self._shown.get(name)
            )
        self._showing = False

    def _save(self, name: str, *_: object) -> None:
        if self._showing:
            return
        value = self.fields[name].value
        if value != self._shown.get(name):
            self._shown[name] = value
            self.send(cases.state, **{name: value if name == "prior_therapy" else value or None})

    def _save_percent(self) -> None:
        typed = {label: box.currentText() for label, box in self.final.items()}
        percent = {label: 0 if step == _TRACE else int(step) for label, step in typed.items()}
        total = sum(percent.values())
        self.is_incomplete = self.own.isChecked() and total != 100
        self.total.setText(f"The total is {total}%. It must be 100%.")
        if not self.own.isChecked():
            self.send(cases.state, percent=None, present_below_5=())
        elif total == 100:
            traces = [label for label, step in typed.items() if step == _TRACE]
            self.send(cases.state, percent=percent, present_below_5=traces)
        self.bench.link.afterwards(self.edited.emit)
