"""The Case tab: the slides of one tumour."""

from __future__ import annotations

import html
from collections.abc import Sequence
from pathlib import Path

from magicgui.widgets import ComboBox
from PIL import Image
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QLabel, QLineEdit, QListWidget, QListWidgetItem

from napari_lacpattern.errors import UserError
from napari_lacpattern.report import wording
from napari_lacpattern.report.case import MAX_NAME, Case
from napari_lacpattern.report.signing import versions
from napari_lacpattern.ui.widgets import dialogs
from napari_lacpattern.ui.widgets.parts import Panel, column, row, text
from napari_lacpattern.ui.workbench import Workbench


class CasePanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.name = QLineEdit()
        self.name.setMaxLength(MAX_NAME)
        self.name.editingFinished.connect(self.guarded(self._rename))
        self.slides = QListWidget()
        self.slides.setIconSize(QSize(72, 54))
        self.slides.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.slides.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.slides.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.slides.setStyleSheet(
            "QListWidget::item:selected { background: rgba(90, 140, 220, 110) }"
        )
        self.slides.itemClicked.connect(self._on_click)
        self._pictures: dict[int, Image.Image | None] = {}
        self.add = self.button(
            "Add slides…", lambda: self.add_paths(dialogs.slides(self, "Add slides"))
        )
        self.setLayout(
            column(
                row(QLabel("Name"), self.name, self.button("Other cases…", self._open_other)),
                text("The ticked slides are pooled as one tumour. Click a slide to see it."),
                self.slides,
                row(
                    self.command("previous_slide", "Previous", "Show the previous slide"),
                    self.command("next_slide", "Next", "Show the next slide"),
                ),
                row(
                    self.add,
                    self.button("Add folder…", self._add_folder),
                    self.button("Remove", self._remove, "Take the slide out; its corrections stay"),
                ),
            )
        )
        self.session.report_changed.connect(self._update)
        self.session.slide_changed.connect(self._update)
        self._update()

    def add_paths(self, paths: Sequence[Path]) -> None:
        case = self.session.case

        def added(_: None) -> None:
            if not case.name and case.members:
                case.rename(case.members[0].path.stem)
            self.session.case_edited()

        if paths:
            self.session.tasks.start("Adding slides", lambda _: case.add(paths), added)

    def _update(self) -> None:
        session = self.session
        if not self.name.hasFocus():
            self.name.setText(session.case.name)
        if self.slides.count() != len(session.report.slides):
            self.slides.clear()
            self.slides.addItems([""] * len(session.report.slides))
            self._pictures.clear()
        for index, (member, slide) in enumerate(
            zip(session.case.members, session.report.slides, strict=False)
        ):
            item = self.slides.item(index)
            assert item is not None
            detail = slide.problem or f"{slide.tissue_mm2:.1f} mm² of tissue"
            item.setText(f"{slide.name}\n{slide.state.capitalize()}: {detail}")
            item.setToolTip(
                f"<p>{html.escape(str(member.path))}<br>{html.escape(wording.slide_line(slide))}"
            )
            item.setCheckState(Qt.CheckState.Checked if slide.included else Qt.CheckState.Unchecked)
            item.setSelected(session.member is not None and member.key == session.member.key)
            picture = session.summaries[member].thumbnail
            if index not in self._pictures or self._pictures[index] is not picture:
                self._pictures[index] = picture
                item.setIcon(_icon(picture or Image.new("RGB", (72, 54), "grey")))

    def _on_click(self, item: QListWidgetItem) -> None:
        session, member = self.session, self.session.case.members[self.slides.row(item)]
        included = item.checkState() == Qt.CheckState.Checked
        with session.tasks.guarded():
            if included != member.included:
                session.case.include(member.key, included)
                session.case_edited()
            elif not (session.review and session.member and session.member.key == member.key):
                session.show(member)

    def _rename(self) -> None:
        if self.name.text() != self.session.case.name:
            self.session.case.rename(self.name.text())
            self.session.redraw()

    def _add_folder(self) -> None:
        if folder := dialogs.existing_folder(self, "Add a folder of slides"):
            self.add_paths([folder])

    def _remove(self) -> None:
        if self.session.member:
            self.session.case.remove(self.session.member.key)
            self.session.case_edited()

    def _open_other(self) -> None:
        cases = Case.all(self.session.workspace)
        if not cases:
            raise UserError("There are no saved cases yet")
        choices = [
            (f"{n}. {c.name}: {len(c.members)} slides{', signed' * bool(versions(c))}", c)
            for n, c in enumerate(cases, 1)
        ]
        field = ComboBox(label="Case", choices=choices)
        if chosen := dialogs.form(self, "Open a case", "Newest first.", [field], "Open"):
            self.session.open_case(chosen[0])


def _icon(picture: Image.Image) -> QIcon:
    pixels = picture.tobytes()
    image = QImage(pixels, *picture.size, 3 * picture.width, QImage.Format.Format_RGB888)
    return QIcon(QPixmap.fromImage(image))
