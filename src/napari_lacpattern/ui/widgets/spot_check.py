"""The spot check: its question and answers, and its estimates beside the map's figures."""

from __future__ import annotations

from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QFontDatabase
from qtpy.QtWidgets import QDialog, QGridLayout, QLabel, QPlainTextEdit, QWidget

from napari_lacpattern.app.commands import spot_check
from napari_lacpattern.app.state import Asking, Figures
from napari_lacpattern.classes import CLASSES, PATTERNS, Label
from napari_lacpattern.report import wording
from napari_lacpattern.report.report import Report
from napari_lacpattern.ui.tools import Tool
from napari_lacpattern.ui.widgets.parts import Panel, column, row, short_key, stretchy, swatch, text
from napari_lacpattern.ui.workbench import Workbench

_SHORT = {Label.TUMOUR: "Pattern unclear"}


class SpotCheckPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.question = text(bold=True)
        self.asking = _holding(self.question, self._answers())
        self.table = QGridLayout()
        self.table.setVerticalSpacing(0)
        self._cells = [[QLabel() for _ in range(3)] for _ in range(len(PATTERNS) + 2)]
        for line, cells in enumerate(self._cells):
            for place, cell in enumerate(cells):
                cell.setAlignment(
                    Qt.AlignmentFlag.AlignRight if place else Qt.AlignmentFlag.AlignLeft
                )
                self.table.addWidget(cell, line, place)
        for cell in self._cells[-1]:
            cell.setStyleSheet("font-weight: bold")
        self.estimates = _holding(self.table)
        self.standing = text()
        self.begin = self.command("", spot_check.start, "Name the pattern at random points")
        validation = self.command(
            "Validation…", spot_check.show_validation, "How each model did in all spot checks"
        )
        self.starting = _holding(row(stretchy(self.begin), validation))
        results = [
            self.command("Adopt estimates", spot_check.adopt, "Make them the final percentages"),
            self.command("Correct the map", spot_check.correct, "Where it differs from an answer"),
            self.command("Start afresh", partial(spot_check.start, afresh=True), "With new points"),
        ]
        self.results = _holding(row(*map(stretchy, results)))
        self.setLayout(
            column(self.starting, self.asking, self.standing, self.estimates, self.results)
        )
        self.on_each("asking", self._on_point)
        self.on_each("validation", self._show_figures)

    def show_report(self, report: Report) -> None:
        asking, check, is_draft = self.state.asking, report.spot_check, not report.signature
        # Until a new check has an answer to count, the report still has the one before.
        rows = [] if asking and asking.answered == asking.uncounted else wording.check_rows(report)
        heads = ["", "Estimate (95% interval)", "Map"]
        for cells, values in zip(self._cells, [heads, *rows], strict=False):
            for cell, value in zip(cells, values, strict=True):
                cell.setText(value)
        # The agreement would tell what the map said at the last point.
        lines = [wording.check_points(check)] if check else report.suggestions
        if asking:
            self.question.setText(asking.spot.question)
            lines = [_progress(asking)]
        self.standing.setText(
            " ".join([*lines, wording.check_standing(report) * bool(rows)]).strip()
        )
        self.standing.setVisible(bool(lines))
        self.begin.setText("Resume spot check" if check else "Spot check")
        self.begin.setEnabled(bool(report.slides))
        self.asking.setVisible(bool(asking))
        self.estimates.setVisible(bool(rows))
        self.starting.setVisible(not asking and is_draft)
        self.results.setVisible(bool(rows) and not asking and is_draft)

    def hideEvent(self, event: Any) -> None:  # noqa: N802
        """On another tab, nothing would show that the class keys answer."""
        if self.state.asking and not event.spontaneous():
            self.send(spot_check.stop)

    def _answers(self) -> QGridLayout:
        grid, actions = QGridLayout(), self.bench.actions
        grid.setSpacing(3)
        for place in (0, 1):
            grid.setColumnStretch(place, 1)
        titles: dict[object, str] = {c: _SHORT.get(c, c.title) for c in CLASSES}
        for index, (name, title) in enumerate((titles | {"not_this": "Cannot tell"}).items()):
            button = self.button(f"{title} ({short_key(actions[name].key)})", actions[name].run)
            if isinstance(name, Label):
                button.setIcon(swatch(name))
            grid.addWidget(stretchy(button), *divmod(index, 2))
        back = self.button("Back", actions["undo"].run, f"Answer again ({actions['undo'].key})")
        stop = self.button("Stop", actions["cancel"].run, "It can be resumed (Escape)")
        grid.addWidget(
            stretchy(_holding(row(stretchy(back), stretchy(stop)))), *divmod(index + 1, 2)
        )
        return grid

    def _on_point(self, asking: Asking) -> None:
        if self.bench.tools.tool is not Tool.SELECT:
            self.bench.tools.use(Tool.SELECT)
        if not self.isVisible():  # The user left the tab while the points were being drawn.
            self.send(spot_check.stop)

    def _show_figures(self, validation: Figures) -> None:
        figures = QPlainTextEdit(validation.text)
        figures.setReadOnly(True)
        figures.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        family = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont).family()
        figures.setStyleSheet(f"font-family: '{family}'")
        dialog = QDialog(self)
        dialog.setWindowTitle("This laboratory's validation")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setLayout(column(figures))
        dialog.resize(1100, 520)
        dialog.show()


def _progress(asking: Asking) -> str:
    unsure = f"; {asking.cannot_tell} could not be told" * bool(asking.cannot_tell)
    size = asking.check.round_size
    update = f" The estimates follow after {size - asking.uncounted} more." * (size > 1)
    return f"Point {asking.answered + 1}{unsure}.{update}"


def _holding(*items: Any) -> QWidget:
    widget = QWidget()
    widget.setLayout(column(*items))
    return widget
