"""Choosing a model: the list beside the slide's name, and the offer on a user's first slide."""

from __future__ import annotations

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QWidget

from napari_lacpattern.app.choice import DEMO_MODEL, NO_MODEL
from napari_lacpattern.app.commands import learning, models
from napari_lacpattern.app.state import State
from napari_lacpattern.models.fetching.hub import DEFAULT_MODEL
from napari_lacpattern.models.fetching.zenodo import ANORAK
from napari_lacpattern.ui.tools import Tool
from napari_lacpattern.ui.widgets import dialogs
from napari_lacpattern.ui.widgets.parts import Panel, column, row, text
from napari_lacpattern.ui.workbench import Workbench

_FILE, _FOLDER, _HUB = "<file>", "<folder>", "<hub>"
_TITLES = {
    NO_MODEL: "No model: teach one",
    ANORAK: "ANORAK: all six patterns",
    DEFAULT_MODEL: "Stony Brook's: four patterns",
    _FILE: "Model file…",
    _FOLDER: "Model folder…",
    _HUB: "Hugging Face model…",
}
_OFFERS = {
    (ANORAK,): (
        "Recommended. It outlines glands and papillae. You see its licence and size before it is "
        "downloaded. We checked our copy of its network with made-up weights, and have never run "
        "the real ones."
    ),
    (DEFAULT_MODEL,): (
        "It cannot find papillary or cribriform. This downloads it from Hugging Face (CC BY 4.0). "
        "We checked its format with another network, and have never run it."
    ),
    (_FILE, _FOLDER): (
        "ANORAK's .h5 file, a model of yours, or one of WSInfer's. We check only that it loads."
    ),
    (NO_MODEL,): (
        "Paint a few strokes of each class. We measured this on real tissue only for tumour "
        "against non-tumour."
    ),
}


def choose(parent: QWidget, bench: Workbench, source: str | None) -> None:
    if source == _FILE:
        kinds = "ANORAK's checkpoint (*.h5 *.hdf5)"
        source = str(dialogs.existing_file(parent, "Model file", kinds) or "") or None
    elif source == _FOLDER:
        source = str(dialogs.existing_folder(parent, "Model folder") or "") or None
    elif source == _HUB:
        question = "Its id. A model can run code: name only one you trust."
        source = dialogs.typed(parent, "Hugging Face model", question)
    elif source == NO_MODEL:
        bench.tools.use(Tool.BRUSH)
    if source is not None:
        bench.link.send(models.choose, source)


class ModelList(QComboBox):
    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench = bench
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setToolTip("The model that maps the slides of this case. Corrections stay.")
        self.activated.connect(self._choose)
        bench.link.watch(self._show, "review", "model", "device", "taught", owner=self)

    def _show(self, state: State) -> None:
        self.setEnabled(state.review is not None)
        self.clear()
        if state.model:
            self.addItem(" · ".join(filter(None, [state.model.name, state.device.upper()])), None)
        for source, title in _TITLES.items():
            self.addItem(title, source)
        for taught in state.taught:
            if taught.case != state.report.case:
                self.addItem(f"Taught on {taught.case}", taught.slide)
        if state.review and state.review.slide.is_synthetic:
            self.addItem("Demo model, for drawn slides only", DEMO_MODEL)

    def _choose(self) -> None:
        source = self.currentData()
        self.setCurrentIndex(0)
        if taught := next((t for t in self._bench.link.state.taught if t.slide == source), None):
            self._bench.link.send(learning.use_taught, taught)
        else:
            choose(self, self._bench, source)


class ModelOffer(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        layout = column(text("Which model should map your slides?", bold=True))
        for sources, words in _OFFERS.items():
            layout.addSpacing(10)
            buttons = [self.button(_TITLES[s], partial(choose, self, bench, s)) for s in sources]
            layout.addLayout(column(row(*buttons), text(words)))
        layout.addSpacing(10)
        layout.addWidget(text("None has been checked against pathologists' labels of patterns."))
        layout.addStretch()
        self.setLayout(layout)
