"""A line at the top of the dock. It asks for the reader's name, or says that a read is special."""

from __future__ import annotations

from napari_lacpattern.app.commands import readers
from napari_lacpattern.app.state import State
from napari_lacpattern.review.workspace import UNNAMED
from napari_lacpattern.ui.widgets.parts import Panel, row, stretchy, text
from napari_lacpattern.ui.workbench import Workbench

_BLIND = {"readers": "Blind to other readers", "model": "Blind to other readers and the model"}


class ReaderLine(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.words = text()
        self.give = self.command("Give your name…", readers.ask_name, "Your work will carry it")
        self.decline = self.command("No name", readers.stay_unnamed, "You are not asked again")
        self.leave = self.command("", readers.end_consensus, "The consensus stays as it is")
        self.setLayout(row(stretchy(self.words), self.give, self.decline, self.leave))
        self.watch(self._show, "reading")

    def _show(self, state: State) -> None:
        reading, words = state.reading, ""
        if reading.own_reader is not None:
            words = f"Consensus of {reading.reader}"
        elif reading.blindness:
            words = f"{_BLIND[reading.blindness]} until you sign"
        elif reading.asks_name:
            words = "Who is reading?"
        self.words.setText(words)
        self.leave.setText(f"Back to {(reading.own_reader or UNNAMED)[:16].replace('&', '&&')}")
        self.leave.setVisible(reading.own_reader is not None)
        for button in (self.give, self.decline):
            button.setVisible(reading.asks_name)
        if self.parent():  # With none, showing it would open a window.
            self.setVisible(bool(words))
        elif not words:
            self.hide()


def reader_title(state: State) -> str:
    """For a button."""
    return f"Reader: {(state.reading.reader or UNNAMED)[:20].replace('&', '&&')}…"
