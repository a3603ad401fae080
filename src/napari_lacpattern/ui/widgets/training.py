"""The Training tab: corrections in and out, their record, and new models."""

from __future__ import annotations

import html
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QListWidget

from napari_lacpattern.annotations.dataset import write_dataset
from napari_lacpattern.annotations.formats import FORMATS, SUFFIXES
from napari_lacpattern.annotations.mapping import UnknownLabelsError
from napari_lacpattern.annotations.transfer import export_annotations, import_annotations
from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress
from napari_lacpattern.review.learning import save_model
from napari_lacpattern.review.reviewed import reviewed_slides
from napari_lacpattern.training.comparison import Comparison, Plan
from napari_lacpattern.training.fields import slide_field
from napari_lacpattern.training.recipes import RECIPES, Options
from napari_lacpattern.ui.widgets import dialogs
from napari_lacpattern.ui.widgets.parts import Panel, column, row
from napari_lacpattern.ui.workbench import Workbench

_MAX_TO_MAP = 20
_UNCHOSEN, _SKIP = -1, 0


class TrainingPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.history = QListWidget()
        self.history.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.history.setWordWrap(True)
        self.save = self.button(
            "Save for training…",
            self._save_for_training,
            "Write this case's corrections as a data set and as QuPath GeoJSON",
        )
        self.train = self.button(
            "Train a model from my reviewed slides…",
            self._train,
            "Train on the corrections of every slide in the workspace, and compare with this model",
        )
        self.keep = self.button(
            "Save what was learned as a model…", self._save_model, "To use it on other slides"
        )
        kinds = "QuPath, ImageScope or ASAP"
        self.setLayout(
            column(
                self.save,
                self.train,
                self.keep,
                row(
                    self.button("Import annotations…", self._import, f"From {kinds}"),
                    self.button("Export corrections…", self._export, f"For {kinds}"),
                ),
                QLabel("Changes to this slide, newest first"),
                self.history,
            )
        )
        self._listed: list[Any] = []
        self.session.report_changed.connect(self._update)

    def showEvent(self, event: object) -> None:  # noqa: N802
        self._update()

    def import_annotations(
        self, path: Path, chosen: Mapping[str, Label | None] | None = None
    ) -> None:
        session = self.session

        def failed(error: Exception) -> None:
            unknown = error.labels if isinstance(error, UnknownLabelsError) else []
            if 0 < len(unknown) <= _MAX_TO_MAP and review is session.review:
                self._ask_for_classes(path, unknown)
            else:
                session.tasks.complain(error)

        with session.tasks.guarded():
            review = session.require_review()

            def done(imported: object) -> None:
                if review is not session.review:
                    session.refresh_others()
                session.said.emit(f"{review.slide.path.name}: {imported}")

            session.tasks.start(
                "Importing", lambda _: import_annotations(review, path, chosen), done, failed
            )

    def _update(self) -> None:
        review = self.session.review
        self.keep.setEnabled(bool(review and review.mapper.info != review.mapper.base_info))
        edits = review.history.edits if review else []
        if self.isVisible() and edits != self._listed:
            self._listed = edits
            self.history.clear()
            self.history.addItems(
                [
                    f"{e.time[:16].replace('T', ' ')}  {e.author}: {e.action}"
                    for e in reversed(edits)
                ]
            )

    def _ask_for_classes(self, path: Path, labels: list[str]) -> None:
        choices = [
            ("Choose…", _UNCHOSEN),
            *((c.title, c.value) for c in CLASSES),
            ("Skip it", _SKIP),
        ]
        fields = [
            ComboBox(
                label=f"<span>{html.escape(label[:60]) or '(no label)'}</span>", choices=choices
            )
            for label in labels
        ]
        words = f"{path.name} has labels that name no class. What are they?"
        if answers := dialogs.form(self, "Import annotations", words, fields, "Import"):
            if _UNCHOSEN in answers:
                raise UserError(f"{path.name}: not imported; each label needs a class, or Skip")
            classes = [Label(answer) or None for answer in answers]
            self.import_annotations(path, dict(zip(labels, classes, strict=True)))

    def _import(self) -> None:
        kinds = f"Annotations ({' '.join(f'*{suffix}' for suffix in sorted(SUFFIXES))})"
        if path := dialogs.existing_file(self, "Import annotations", kinds):
            self.import_annotations(path)

    def _export(self) -> None:
        review = self.session.require_review()
        kinds = {format.title: format.suffix for format in FORMATS.values()}
        if chosen := dialogs.new_file(self, "Export corrections", review.slide.path.stem, kinds):
            path, title = chosen
            name = next(name for name, format in FORMATS.items() if format.title == title)
            self._write(path, lambda _: export_annotations(review, path, name))

    def _save_for_training(self) -> None:
        case = self.session.case
        members = [member for member in case.members if member.included]
        if folder := dialogs.new_folder(self, "Save for training", f"{case.name} training"):
            reviews = (member.open(case.workspace) for member in members)
            self._write(folder, lambda progress: write_dataset(folder, reviews, progress=progress))

    def _save_model(self) -> None:
        review = self.session.require_review()
        if folder := dialogs.new_folder(self, "Save the model", "my model"):
            self._write(folder, lambda _: save_model(review, folder))

    def _write(self, path: Path, work: Any) -> None:
        self.session.tasks.start("Saving", work, lambda _: self.session.said.emit(f"Wrote {path}"))

    def _train(self) -> None:
        workspace, review = self.session.workspace, self.session.review
        synthetic = bool(review and review.slide.is_synthetic)
        self.session.tasks.start(
            "Finding reviewed slides",
            lambda progress: reviewed_slides(workspace, synthetic=synthetic, progress=progress),
            lambda slides: self._train_on(*slides),
        )

    def _train_on(self, found: list[Path], left_out: list[Path]) -> None:
        workspace, review = self.session.workspace, self.session.review
        if not found:
            raise UserError("No slide has corrections yet; correct or accept some tissue first")
        words = f"Slides with corrections: {len(found)}."
        if left_out:
            words += f" Left out, as they cannot be opened: {', '.join(p.name for p in left_out)}."
        field = ComboBox(
            label="Recipe", choices=[(f"{n}: {r.summary}", n) for n, r in RECIPES.items()]
        )
        answers = dialogs.form(self, "Train a model", words, [field], "Choose a folder…")
        if not answers or not (folder := dialogs.new_folder(self, "Save the model", "my model")):
            return
        options = Options(recipe=answers[0], device=self.bench.mapping.device)

        def work(progress: Progress) -> Comparison:
            fields = [slide_field(workspace, path) for path in found]
            current = review.mapper.base() if review else None
            return Plan.of(fields, current, options, progress).run(folder, options, progress)

        def offer(comparison: Comparison) -> None:
            switch = {"Use the new model": lambda: self.bench.mapping.choose(str(folder))}
            self.bench.editor.asked.emit(comparison.as_text(), switch | {"Not now": lambda: None})

        self.session.tasks.start("Training", work, offer)
