"""The legend, which is also the class picker and the live percentages."""

from __future__ import annotations

from functools import partial

from qtpy.QtWidgets import QGridLayout, QLabel

from napari_lacpattern.app.commands import evidence
from napari_lacpattern.app.state import State
from napari_lacpattern.classes import CLASSES, PATTERNS
from napari_lacpattern.report import wording
from napari_lacpattern.ui.widgets.parts import Panel, checkable, column, short_key, swatch, text
from napari_lacpattern.ui.workbench import Workbench

_STYLE = """
QPushButton { background: transparent; border: 1px solid transparent; padding: 1px 4px; }
QPushButton:hover { border-color: gray; }
QPushButton:checked { background: rgba(90, 140, 220, 110); }
QPushButton[role="name"] { text-align: left; }
QPushButton[role="amount"] { text-align: right; }
"""


class Legend(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.names, self.amounts = {}, {}
        grid = QGridLayout()
        grid.setSpacing(0)
        grid.setColumnStretch(1, 1)
        for line, label in enumerate(CLASSES):
            key, title, tip, pick = bench.actions[label]
            self.names[label] = name = self.button(f" {title}", pick, tip)
            name.setIcon(swatch(label))
            self.amounts[label] = amount = self.button(
                "",
                partial(self.send, evidence.next_focus, label),
                "Show this class alone, and step through its foci, largest first",
            )
            amount.setMinimumWidth(110)
            for button, role in ((name, "name"), (amount, "amount")):
                checkable(button).setProperty("role", role)
            grid.addWidget(QLabel(short_key(key)), line, 0)
            grid.addWidget(name, line, 1)
            grid.addWidget(amount, line, 2)
        self.summary = text(bold=True)
        self.setLayout(column(grid, self.summary))
        self.setStyleSheet(_STYLE)
        self.watch(self._show, "report", "label", "isolated")

    def _show(self, state: State) -> None:
        report = state.report
        for label in CLASSES:
            amount = f"{report.areas_mm2[label]:.1f} mm²"
            if label in PATTERNS and report.proposed_percent:
                step = report.proposed_percent[label] or ("<5" if report.areas_mm2[label] else 0)
                amount = f"({wording.tenths(report.measured_percent, label)})   {step:>2}%"
            self.amounts[label].setText(amount if report.areas_mm2[label] else "–")
            self.amounts[label].setChecked(state.isolated is label)
            self.names[label].setChecked(state.label is label)
        counted = sum(slide.included for slide in report.slides)
        scope = f" of {counted} slides" if counted > 1 else ""
        result = "see Report" if report.doubts else wording.in_brief(report)
        self.summary.setText(f"{wording.coverage(report.coverage)}{scope} mapped · {result}")
