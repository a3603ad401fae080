"""The legend, which is also the class picker and the live percentages."""

from __future__ import annotations

import math
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel

from napari_lacpattern.app.commands import evidence
from napari_lacpattern.app.state import State
from napari_lacpattern.classes import CLASSES, HIGH_GRADE, PATTERNS
from napari_lacpattern.report import wording
from napari_lacpattern.report.estimate import estimate
from napari_lacpattern.report.report import measured_percent
from napari_lacpattern.ui.widgets.bars import ShareBar
from napari_lacpattern.ui.widgets.parts import (
    Panel,
    checkable,
    column,
    heading,
    short_key,
    swatch,
    text,
)
from napari_lacpattern.ui.workbench import Workbench

_STYLE = """
QPushButton { background: transparent; border: 1px solid transparent; padding: 0px 4px; }
QPushButton:hover { border-color: gray; }
QPushButton:checked { background: rgba(90, 140, 220, 110); }
QPushButton[role="name"] { text-align: left; }
QPushButton[role="amount"] { text-align: right; }
"""
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class Legend(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.names, self.on_slide, self.amounts = {}, {}, {}
        grid = QGridLayout()
        grid.setSpacing(0)
        grid.setColumnStretch(1, 1)
        self._slide_title, self._case_title = heading("This slide"), heading("")
        grid.addWidget(self._slide_title, 0, 2, _RIGHT)
        grid.addWidget(self._case_title, 0, 3, _RIGHT)
        for line, label in enumerate(CLASSES, 1):
            key, title, tip, pick = bench.actions[label]
            self.names[label] = name = self.button(f" {title.replace('pattern ', '')}", pick, tip)
            name.setMinimumWidth(1)
            name.setIcon(swatch(label))
            self.on_slide[label] = QLabel()
            self.amounts[label] = amount = self.button(
                "",
                partial(self.send, evidence.next_focus, label),
                "Show this class alone, and step through its foci, largest first",
            )
            amount.setMinimumWidth(112)
            for button, role in ((name, "name"), (amount, "amount")):
                checkable(button).setProperty("role", role)
            grid.addWidget(QLabel(short_key(key)), line, 0)
            grid.addWidget(name, line, 1)
            grid.addWidget(self.on_slide[label], line, 2, _RIGHT)
            grid.addWidget(amount, line, 3)
        self.bar, self.high_grade, self.summary = ShareBar(), text(), text(bold=True)
        self.setLayout(layout := column(grid, self.bar, self.high_grade, self.summary))
        layout.setSpacing(1)
        self.setStyleSheet(_STYLE)
        self.watch(self._show, "report", "member", "label", "isolated")

    def _show(self, state: State) -> None:
        report, slide = state.report, state.summary
        own = slide.measures.areas_mm2 if slide else {}
        own_percent = measured_percent({label: own.get(label, 0) for label in CLASSES})
        has_others = len(report.slides) > 1
        self._slide_title.setText("This slide" * has_others)
        is_mapping = any(each.outlook or each.provisional_mm2 for each in report.slides)
        early = estimate(report.slides) if is_mapping else None
        whose = "Case" if has_others else "This slide"
        self._case_title.setText(f"{whose}, estimate" if early else whose)
        for label in CLASSES:
            amount, here = f"{report.areas_mm2[label]:.1f} mm²", f"{own.get(label, 0):.1f} mm²"
            if label in PATTERNS and report.proposed_percent:
                step = report.proposed_percent[label] or ("<5" if report.areas_mm2[label] else 0)
                amount = f"({wording.tenths(report.measured_percent, label)})   {step:>2}%"
            if early and label in PATTERNS:
                percent, low, high = early.shares[label]
                amount = f"({math.floor(low)}–{math.ceil(high)})  ≈{percent:.0f}%"
            if label in PATTERNS:
                here = wording.tenths(own_percent, label)
            self.on_slide[label].setText((here if own.get(label) else "–") * has_others)
            self.amounts[label].setText(amount if report.areas_mm2[label] else "–")
            self.amounts[label].setChecked(state.isolated is label)
            self.names[label].setChecked(state.label is label)
        areas, shares = report.areas_mm2, report.measured_percent
        high_grade = f"{sum(shares[label] for label in HIGH_GRADE):.1f}%" if shares else "–"
        if early:
            areas = {label: share.percent for label, share in early.shares.items()}
            high_grade = f"≈{sum(areas[label] for label in HIGH_GRADE):.0f}%"
        self.bar.show_areas(areas)
        self.high_grade.setText(f"High-grade patterns: {high_grade}. The line is at 20%.")
        counted = sum(slide.included for slide in report.slides)
        scope = f" of {counted} slides" if counted > 1 else ""
        result = "see Report" if report.doubts else wording.in_brief(report)
        result = "no grade yet" if early else result
        self.summary.setText(f"{wording.coverage(report.coverage)}{scope} mapped · {result}")
