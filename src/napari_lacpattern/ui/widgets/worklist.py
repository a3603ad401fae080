"""The worklist. It lies over the canvas, since the dock is too narrow for a table."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QItemSelection, QItemSelectionModel, Qt, QTimer
from qtpy.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QHeaderView,
    QLineEdit,
    QMainWindow,
    QOpenGLWidget,
)

from napari_lacpattern.app.commands import comparing, handover, readers, study, worklist
from napari_lacpattern.app.listing import FolderQuestion, Proposed
from napari_lacpattern.app.state import State
from napari_lacpattern.errors import legible
from napari_lacpattern.study.worklist import Item
from napari_lacpattern.ui.widgets import dialogs
from napari_lacpattern.ui.widgets.agreement import AgreementWindow
from napari_lacpattern.ui.widgets.parts import Panel, column, row, stretchy, text
from napari_lacpattern.ui.widgets.reader import reader_title
from napari_lacpattern.ui.widgets.tables import COLUMNS, CaseTable, ProposalTable, table_view
from napari_lacpattern.ui.workbench import Workbench

_WIDTHS_PX = {"name": 170, "state": 160, "grade": 64, "readers": 140, "date": 130}
_EMPTY = "No cases yet. Add a folder of slides, or drop slides or a packed case here."


class WorklistPage(Panel):
    """It lasts as long as the window."""

    def __init__(self, bench: Workbench, window: QMainWindow) -> None:
        centre: Any = window.centralWidget()
        super().__init__(bench, centre)
        self._canvas = centre.findChild(QOpenGLWidget)
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.setAcceptDrops(True)
        self.search = QLineEdit()
        self.search.setPlaceholderText("Search by case, slide, reader or state")
        self.search.textChanged.connect(lambda words: self.send(worklist.narrow, search=words))
        self.search.returnPressed.connect(lambda: self.send(worklist.open_first))
        self.archived = QCheckBox("Archived")
        self.archived.toggled.connect(lambda on: self.send(worklist.narrow, archived=on))
        self.reader = self.command("", readers.ask_name, "Whose work is shown and stored")
        self.back = self.command("Back to the slide", worklist.hide)
        self.cases = CaseTable()
        self.table = self._table()
        self.count = text()
        self.archive = self.button("Archive", self._archive, "Nothing is deleted")
        self._for_one = [
            self.button("Open", self._open),
            self._on_case("Read blind…", readers.ask_to_read_blind, "Hide others' work"),
            self._on_case("Compare…", comparing.ask_for_differences, "Where two maps differ"),
            self._on_case("Pack…", handover.ask_to_pack, "One file to send, without the slides"),
            self.button("Rename…", lambda: self.send(worklist.ask_to_rename, self.chosen[0])),
        ]
        for_all = row(
            self.button("Add folder…", self._add_folder, "It proposes the folder's cases"),
            self.button("Study…", self._study, "From a sheet of cases to a table of results"),
            self.command("Agreement…", comparing.ask_for_agreement, "Of two readers"),
            self.button("Unpack…", self._unpack, "A case that was sent to you"),
            self.button("Find moved slides…", self._relink, "By their pixels, in a folder"),
            stretchy(text()),
            self.reader,
        )
        finding = row(stretchy(self.search), self.archived, self.back)
        acting = row(*self._for_one, self.archive, stretchy(self.count))
        self.count.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.empty = text(_EMPTY, bold=True)
        layout = column(for_all, finding, self.empty, self.table, acting)
        layout.setContentsMargins(8, 6, 8, 6)
        self.setLayout(layout)
        self.setGeometry(centre.rect())
        centre.installEventFilter(self)
        self.watch(self._show_cases, "worklist", "analysing", "query")
        self.watch(lambda state: self.reader.setText(reader_title(state)), "reading")
        self.watch(lambda state: self.back.setVisible(state.member is not None), "member")
        self.watch(self._show, "shows_worklist")
        self.on_each("compared", lambda compared: AgreementWindow(self, compared).show())
        self.on_each("proposed", lambda it: QTimer.singleShot(0, partial(self._confirm, it)))
        self.on_each("folder_question", lambda it: QTimer.singleShot(0, partial(self._ask, it)))

    @property
    def chosen(self) -> list[Item]:
        return [self.cases.rows[at.row()] for at in self.table.selectionModel().selectedRows()]

    def eventFilter(self, centre: Any, event: Any) -> bool:  # noqa: N802
        if event.type() == QEvent.Type.Resize:
            self.setGeometry(centre.rect())
        return False

    def keyPressEvent(self, event: Any) -> None:  # noqa: N802
        """No key goes on to the slide, which cannot be seen."""
        if event.key() == Qt.Key.Key_Escape and self.state.member:
            self.send(worklist.hide)

    def dragEnterEvent(self, event: Any) -> None:  # noqa: N802
        event.setAccepted(event.mimeData().hasUrls())

    def dropEvent(self, event: Any) -> None:  # noqa: N802
        urls = event.mimeData().urls()
        self.send(handover.take, [Path(url.toLocalFile()) for url in urls if url.isLocalFile()])

    def _table(self) -> Any:
        table, fields = table_view(self.cases), list(COLUMNS)
        header = table.horizontalHeader()
        for name, width in _WIDTHS_PX.items():
            header.resizeSection(fields.index(name), width)
        header.setSectionResizeMode(fields.index("slides"), QHeaderView.ResizeMode.Stretch)
        header.setSortIndicator(fields.index("date"), Qt.SortOrder.DescendingOrder)
        header.setSortIndicatorShown(True)
        header.sortIndicatorChanged.connect(
            lambda place, way: self.send(
                worklist.narrow, order=fields[place], descending=way == Qt.SortOrder.DescendingOrder
            )
        )
        table.activated.connect(lambda _: self._open())
        table.selectionModel().selectionChanged.connect(lambda *_: self._offer())
        return table

    def _on_case(self, title: str, command: Callable[..., Any], tip: str) -> Any:
        return self.button(title, lambda: self.send(command, self.chosen[0].id), tip)

    def _show(self, state: State) -> None:
        had_focus = self.isVisible()
        self.setVisible(state.shows_worklist)
        if state.shows_worklist:
            self.raise_()
            self.search.setFocus()
        elif had_focus:
            self._canvas.setFocus()

    def _show_cases(self, state: State) -> None:
        """The same cases stay chosen, wherever they now are in the list."""
        items, ids = state.worklist or (), {item.id for item in self.chosen}
        self.cases.show(items, state.analysing)
        lines = [number for number, item in enumerate(items) if item.id in ids]
        selection, how = QItemSelection(), QItemSelectionModel.SelectionFlag
        for number in lines or range(min(len(items), 1)):
            selection.select(self.cases.index(number, 0), self.cases.index(number, 0))
        self.table.selectionModel().select(selection, how.Select | how.Rows)
        self.table.setAutoScroll(False)
        self.table.selectionModel().setCurrentIndex(
            self.cases.index(lines[0] if lines else 0, 0), how.NoUpdate
        )
        self.table.setAutoScroll(True)
        is_narrowed = state.query.search or state.query.archived
        self.empty.setVisible(state.worklist == () and not is_narrowed)
        self.count.setText(f"{len(items):,} case{'s' * (len(items) != 1)}")
        self.archive.setText("Restore" if state.query.archived else "Archive")
        self._offer()

    def _offer(self) -> None:
        count = len(self.chosen)
        self.archive.setEnabled(count > 0)
        for button in self._for_one:
            button.setEnabled(count == 1)

    def _ask(self, question: FolderQuestion) -> None:
        if folder := dialogs.existing_folder(self, question.title):
            self.send(lambda app: question.then(folder))

    def _confirm(self, proposed: Proposed) -> None:
        dialog, model = QDialog(self), ProposalTable(proposed.cases)
        dialog.setWindowTitle("Add cases")
        view = table_view(model)
        view.horizontalHeader().resizeSection(0, 200)
        view.horizontalHeader().setStretchLastSection(True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton("Add", QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.accepted.connect(dialog.accept)
        buttons.rejected.connect(dialog.reject)
        words = (
            f"{legible(proposed.folder.name)} seems to hold these cases. Each is pooled as one "
            "tumour. Double-click a name to change it; rows with one name become one case."
        )
        layout = column(text(words), view, buttons)
        layout.setContentsMargins(12, 12, 12, 12)
        dialog.setLayout(layout)
        dialog.resize(720, 480)
        if dialog.exec() and (confirmed := model.confirmed):
            self.send(worklist.add, confirmed)
        dialog.deleteLater()

    def _open(self) -> None:
        if chosen := self.chosen:
            self.send(worklist.open_item, chosen[0])

    def _archive(self) -> None:
        self.send(worklist.archive, self.chosen, not self.state.query.archived)

    def _add_folder(self) -> None:
        if folder := dialogs.existing_folder(self, "Add a folder of cases"):
            self.send(worklist.propose, folder)

    def _study(self) -> None:
        if sheet := dialogs.existing_file(self, "The study's sheet", "Sheets (*.csv *.xlsx)"):
            self.send(study.plan, sheet)

    def _unpack(self) -> None:
        if file := dialogs.existing_file(self, "Unpack a case", "Packed cases (*.zip)"):
            self.send(handover.unpack, file)

    def _relink(self) -> None:
        if folder := dialogs.existing_folder(self, "Where are the slides now?"):
            self.send(handover.relink, folder)
