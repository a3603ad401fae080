"""The pathologist's last word on the percentages, beside the measured ones."""

from __future__ import annotations

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLabel

from napari_lacpattern.app.commands import cases
from napari_lacpattern.classes import PATTERNS
from napari_lacpattern.report import wording
from napari_lacpattern.report.report import Report
from napari_lacpattern.report.rules import STEP
from napari_lacpattern.ui.widgets.parts import Panel, column, text
from napari_lacpattern.ui.workbench import Workbench

_TRACE = "<5"
_STEPS = ["0", _TRACE, *map(str, range(STEP, 101, STEP))]


class PercentagesForm(Panel):
    edited = Signal()

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.is_incomplete = False
        """The typed percentages do not total 100, so the report does not have them yet."""
        self.own = QCheckBox("Set the final percentages myself")
        self.own.clicked.connect(self._save)
        self.measured, self.final = {}, {}
        grid = QGridLayout()
        grid.setVerticalSpacing(1)
        for place, title in enumerate(["", "Measured", "Final %"]):
            grid.addWidget(QLabel(title), 0, place, Qt.AlignmentFlag.AlignRight)
        for line, label in enumerate(PATTERNS, 1):
            self.measured[label], self.final[label] = QLabel(), QComboBox()
            self.final[label].addItems(_STEPS)
            self.final[label].setStyleSheet("padding: 0px 8px")
            self.final[label].activated.connect(self._save)
            grid.addWidget(QLabel(label.title), line, 0)
            grid.addWidget(self.measured[label], line, 1, Qt.AlignmentFlag.AlignRight)
            grid.addWidget(self.final[label], line, 2)
        self.total = text(bold=True)
        self.setLayout(column(grid, self.own, self.total))

    def show_report(self, report: Report) -> None:
        self.setEnabled(report.signature is None and bool(report.slides))
        self.total.setVisible(self.is_incomplete)
        self.own.setChecked(report.findings.percent is not None or self.is_incomplete)
        for label in PATTERNS:
            self.measured[label].setText(wording.tenths(report.measured_percent, label))
            self.final[label].setEnabled(self.own.isChecked())
            if not self.is_incomplete:
                step = str(report.percent[label] if report.percent else 0)
                self.final[label].setCurrentText(
                    _TRACE if label in report.present_below_5 else step
                )

    def _save(self) -> None:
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
