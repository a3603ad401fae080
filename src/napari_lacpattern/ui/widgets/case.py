"""The Case tab: the slides of one tumour, and their pins."""

from __future__ import annotations

import html

from PIL import Image
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QLabel, QLineEdit, QListWidget, QListWidgetItem

from napari_lacpattern.app.commands import cases, readers
from napari_lacpattern.app.state import State
from napari_lacpattern.errors import legible
from napari_lacpattern.report import wording
from napari_lacpattern.report.case import MAX_NAME
from napari_lacpattern.ui.widgets import dialogs
from napari_lacpattern.ui.widgets.parts import Panel, column, icon, row, text
from napari_lacpattern.ui.widgets.pins import PinList
from napari_lacpattern.ui.widgets.reader import reader_title
from napari_lacpattern.ui.workbench import Workbench


class CasePanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.name = QLineEdit()
        self.name.setMaxLength(MAX_NAME)
        self.name.editingFinished.connect(lambda: self.send(cases.rename, self.name.text()))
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
        self.relink = self.button("Find its file…", self._relink, "For a slide that has moved")
        self.reader = self.command("", readers.ask_name, "Whose work is shown and stored")
        self.watch(lambda state: self.reader.setText(reader_title(state)), "reading")
        self.pins = PinList(bench)
        self.setLayout(
            column(
                row(QLabel("Name"), self.name, self.reader),
                text("The ticked slides are pooled as one tumour. Click a slide to see it."),
                self.slides,
                row(self.action("previous_slide"), self.action("next_slide"), self.relink),
                row(
                    self.button("Add slides…", self._add_slides),
                    self.button("Add folder…", self._add_folder),
                    self.command(
                        "Remove", cases.remove, "Take the slide out; its corrections stay"
                    ),
                ),
                self.pins,
            )
        )
        self.watch(self._show, "report", "summaries", "member", "slide", "jobs", when_visible=True)

    def _show(self, state: State) -> None:
        if not self.name.hasFocus():
            self.name.setText(state.report.case)
        if self.slides.count() != len(state.members):
            self.slides.clear()
            self.slides.addItems([""] * len(state.members))
            self._pictures.clear()
        self.relink.setVisible(state.member is not None and state.slide is None and not state.jobs)
        for index, (member, summary) in enumerate(zip(state.members, state.summaries, strict=True)):
            item, slide, picture = self.slides.item(index), summary.measures, summary.thumbnail
            assert item is not None
            detail = slide.problem or f"{slide.tissue_mm2:.1f} mm² of tissue"
            detail += "".join(f"; not read: {part}" for part in slide.left_out)
            item.setText(legible(f"{slide.name}\n{slide.state.capitalize()}: {detail}"))
            tip = map(html.escape, [str(member.path), wording.slide_line(slide)])
            item.setToolTip(legible(f"<p>{'<br>'.join(tip)}"))
            item.setCheckState(Qt.CheckState.Checked if slide.included else Qt.CheckState.Unchecked)
            item.setSelected(state.member is not None and member.key == state.member.key)
            if index not in self._pictures or self._pictures[index] is not picture:
                self._pictures[index] = picture
                item.setIcon(icon(picture or Image.new("RGB", (72, 54), "grey")))

    def _on_click(self, item: QListWidgetItem) -> None:
        state, member = self.state, self.state.members[self.slides.row(item)]
        included = item.checkState() == Qt.CheckState.Checked
        if included != member.included:
            self.send(cases.include, member, included)
        elif not (state.review and state.member and state.member.key == member.key):
            self.send(cases.show, member)

    def _add_slides(self) -> None:
        if paths := dialogs.slides(self, "Add slides"):
            self.send(cases.add, paths)

    def _add_folder(self) -> None:
        if folder := dialogs.existing_folder(self, "Add a folder of slides"):
            self.send(cases.add, [folder])

    def _relink(self) -> None:
        if path := dialogs.existing_file(self, "Where is this slide now?", "All files (*)"):
            self.send(cases.relink, path)
