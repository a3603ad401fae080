"""The tables of the worklist: its cases, and those that a folder would add."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import QAbstractTableModel, Qt
from qtpy.QtWidgets import QAbstractItemView, QTableView

from napari_lacpattern.errors import legible
from napari_lacpattern.study.sheet import Listed
from napari_lacpattern.study.worklist import Item

COLUMNS = {
    "name": "Case",
    "slides": "Slides",
    "state": "State",
    "grade": "Grade",
    "readers": "Readers",
    "date": "Date",
}
_Role = Qt.ItemDataRole


class _Table(QAbstractTableModel):
    titles: Sequence[str] = ()
    rows: Sequence[Any] = ()

    def rowCount(self, parent: Any = None) -> int:  # noqa: N802
        return len(self.rows)

    def columnCount(self, parent: Any = None) -> int:  # noqa: N802
        return len(self.titles)

    def headerData(self, section: int, orientation: Any, role: int = 0) -> Any:  # noqa: N802
        is_title = role == _Role.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.titles[section] if is_title else None


class CaseTable(_Table):
    titles = tuple(COLUMNS.values())
    analysing: str | None = None

    def show(self, items: Sequence[Item], analysing: str | None) -> None:
        self.beginResetModel()
        self.rows, self.analysing = items, analysing
        self.endResetModel()

    def data(self, index: Any, role: int = 0) -> Any:
        if role not in (_Role.DisplayRole, _Role.ToolTipRole):
            return None
        item = self.rows[index.row()]
        state = "analysing" if item.id == self.analysing else item.state
        cells = (
            item.name,
            _slides(item.slides),
            state.capitalize() + ", blind" * item.is_blind,
            str(item.grade or ""),
            ", ".join(item.readers),
            f"{item.date:%Y-%m-%d %H:%M}",
        )
        words = legible(cells[index.column()])
        return words if role == _Role.DisplayRole else words and f"<p>{html.escape(words)}"


class ProposalTable(_Table):
    """Each case can be unticked or renamed."""

    titles = ("Case", "Slides")

    def __init__(self, cases: Sequence[Listed]) -> None:
        super().__init__()
        self.rows, self._ticked = cases, [True] * len(cases)
        self._names = [legible(each.name) for each in cases]

    @property
    def confirmed(self) -> list[Listed]:
        """Rows that were given one name are one case."""
        found: dict[str, Listed] = {}
        for each, name, is_ticked in zip(self.rows, self._names, self._ticked, strict=True):
            if is_ticked:
                found.setdefault(name.casefold(), Listed(name)).slides.update(each.slides)
        return list(found.values())

    def flags(self, index: Any) -> Any:
        changing = Qt.ItemFlag.ItemIsUserCheckable | Qt.ItemFlag.ItemIsEditable
        return super().flags(index) if index.column() else super().flags(index) | changing

    def data(self, index: Any, role: int = 0) -> Any:
        number = index.row()
        if role == _Role.CheckStateRole and not index.column():
            return Qt.CheckState.Checked if self._ticked[number] else Qt.CheckState.Unchecked
        if role not in (_Role.DisplayRole, _Role.EditRole):
            return None
        slides = [path.name for path in self.rows[number].slides]
        return legible(_slides(slides)) if index.column() else self._names[number]

    def setData(self, index: Any, value: Any, role: int = 0) -> bool:  # noqa: N802
        if role == _Role.CheckStateRole:
            self._ticked[index.row()] = Qt.CheckState(value) == Qt.CheckState.Checked
        elif value.strip():
            self._names[index.row()] = value.strip()
        self.dataChanged.emit(index, index)
        return True


def table_view(model: QAbstractTableModel) -> Any:
    view: Any = QTableView()
    view.setModel(model)
    view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    view.setShowGrid(False)
    view.setWordWrap(False)
    view.setTabKeyNavigation(False)
    view.verticalHeader().hide()
    view.verticalHeader().setDefaultSectionSize(view.fontMetrics().height() + 10)
    view.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    view.horizontalHeader().setHighlightSections(False)
    view.setStyleSheet("QTableView::item:selected { background: rgba(90, 140, 220, 110) }")
    return view


def _slides(names: Sequence[str]) -> str:
    return f"{len(names)}: " * (len(names) > 1) + ", ".join(names)
