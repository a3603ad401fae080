"""The Training tab: corrections in and out, their record, and new models."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QListWidget

from napari_lacpattern.annotations.formats import READ_SUFFIXES
from napari_lacpattern.app.commands import files, learning
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import State
from napari_lacpattern.errors import legible
from napari_lacpattern.ui.widgets import dialogs
from napari_lacpattern.ui.widgets.parts import Panel, column, row
from napari_lacpattern.ui.workbench import Workbench


def _plan_training(app: App) -> None:
    from napari_lacpattern.app.commands import training  # The first picture need not wait for it.

    training.plan(app)


class TrainingPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.history = QListWidget()
        self.history.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.history.setWordWrap(True)
        save = self.command(
            "Save for training…",
            files.ask_to_save_for_training,
            "Write this case's corrections as a data set, with no names in it",
        )
        train = self.command(
            "Train a model from my reviewed slides…",
            _plan_training,
            "Train on the corrections of every slide in the workspace, and compare with this model",
        )
        self.keep = self.command(
            "Save what was learned as a model…", learning.ask_to_save_model, "As a folder to share"
        )
        kinds = "QuPath, ImageScope or ASAP"
        exchange = row(
            self.button("Import annotations…", self._import, f"From {kinds}"),
            self.command("Export corrections…", files.ask_to_export, f"For {kinds}"),
        )
        title = QLabel("Changes to this slide, newest first")
        self.setLayout(column(save, train, self.keep, exchange, title, self.history))
        self.watch(self._show, "edits", "has_learned", when_visible=True)

    def _show(self, state: State) -> None:
        self.keep.setEnabled(state.has_learned)
        self.history.clear()
        lines = [f"{e.time[:16].replace('T', ' ')}  {e.author}: {e.action}" for e in state.edits]
        self.history.addItems(list(map(legible, reversed(lines))))

    def _import(self) -> None:
        kinds = f"Annotations ({' '.join(f'*{suffix}' for suffix in sorted(READ_SUFFIXES))})"
        if path := dialogs.existing_file(self, "Import annotations", kinds):
            self.send(files.import_annotations, path)
