"""The foot of the dock: what to do next, what has happened, and what is under way."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from napari.settings import get_settings
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QProgressBar

from napari_lacpattern.models.hub import DEFAULT_MODEL
from napari_lacpattern.ui.tasks import Task
from napari_lacpattern.ui.tools import Tool
from napari_lacpattern.ui.widgets.parts import Panel, clear, column, row, stretchy, text
from napari_lacpattern.ui.workbench import Workbench

_TICK_MS = 250
_PROBLEM = "background: #8a2a1c; color: white; padding: 4px; border-radius: 3px"
_PAN = " Right-drag, or hold Space, to move."
_HINTS = {
    Tool.SELECT: "Click a wrong region, then pick its class. Drag to move, scroll to zoom.",
    Tool.LASSO: "Draw around an area, then pick its class or an action." + _PAN,
    Tool.BRUSH: "Paint with the marked class. The , and . keys size the brush." + _PAN,
    Tool.POLYGON: "Draw around an area, or click its corners and double-click." + _PAN,
    Tool.ERASER: "Wipe corrections away, so that the model's map shows again." + _PAN,
    Tool.RULER: "Drag across the invasive part to measure it." + _PAN,
}


class ActivityPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.message = text()
        self.unsaved = text(
            "Your latest changes are not saved. Keep this window open, and free some disk space "
            "or restore access to the workspace: they will then be saved."
        )
        self.unsaved.setStyleSheet(_PROBLEM)
        self.answers = row()
        # Always there, so that the panels above do not jump; never "busy", which hides its text.
        self.bar = QProgressBar()
        self.bar.setRange(0, 1000)
        self.cancel = self.button("Cancel", self._cancel)
        self.smoother = self.button(
            "Make panning smoother",
            lambda: setattr(get_settings().experimental, "async_", True),
            "Turns on napari's preference Experimental > Render Layers Asynchronously, so that the "
            "window never waits for the slide's file. napari keeps it for all its windows.",
        )
        progress = row(stretchy(self.bar), self.cancel)
        self.setLayout(column(self.unsaved, self.message, self.answers, self.smoother, progress))
        self._is_hint = True
        self.session.said.connect(self.say)
        self.session.tasks.failed.connect(self.complain)
        bench.editor.asked.connect(self.say)
        bench.mapping.not_served.connect(self._offer_teaching)
        for signal in (bench.tools.chosen, self.session.slide_changed):
            signal.connect(self.say)
        bench.mapping.changed.connect(self._update_hint)
        bench.editor.changed.connect(self._on_selection)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._tick)
        self._timer.start(_TICK_MS)
        self.say()
        self._tick()

    def say(self, words: str = "", answers: Mapping[str, Callable[[], Any]] | None = None) -> None:
        """With no words, say what the next step is."""
        self._is_hint = not words
        self.message.setText(words or self._hint())
        if self.message.styleSheet():
            self.message.setStyleSheet("")
        clear(self.answers)
        for title, action in (answers or {}).items():
            self.answers.addWidget(self.button(title, partial(self._answer, action)))

    def complain(self, words: str) -> None:
        if words != self.message.text():
            self.say(words, {"OK": lambda: None})
            self.message.setStyleSheet(_PROBLEM)
        self._tick()

    def _offer_teaching(self, source: str) -> None:
        model = "The published lung model" if source == DEFAULT_MODEL else source
        self.say(
            f"{model} could not be downloaded from Hugging Face. Choose a model folder in the "
            "list above, or teach a model with a few strokes.",
            {"Teach a model": partial(self.bench.tools.use, Tool.BRUSH)},
        )

    def _answer(self, action: Callable[[], Any]) -> None:
        self.say()
        action()

    def _on_selection(self) -> None:
        """What was said about a selection goes with it, unless it waits for an answer."""
        if self._is_hint or not (self.bench.editor.selection or self.answers.count()):
            self.say()

    def _update_hint(self) -> None:
        if self._is_hint:
            self.message.setText(self._hint())

    def _hint(self) -> str:
        review, tool = self.session.review, self.bench.tools.tool
        if review is None:
            return "" if self.session.member else "Open a slide, or drop one on the window."
        if self.bench.editor.selection:
            return "Pick the selection's class in the list, or an action. Escape deselects."
        if review.mapper.info is None and not self.bench.mapping.is_loading:
            return (
                "There is no model yet. Choose one above, or teach one: with the Brush, paint a "
                "few strokes of each class that you see, non-tumour too, then choose Learn."
            )
        return _HINTS[tool]

    def _shown_task(self) -> Task | None:
        return next((task for task in reversed(self.session.tasks.running) if task.title), None)

    def _cancel(self) -> None:
        if task := self._shown_task():
            self.bench.mapping.cancel(task)
        self._tick()

    def _tick(self) -> None:
        self.unsaved.setVisible(self.session.workspace.database.has_unsaved)
        self.smoother.setVisible(not get_settings().experimental.async_)
        task = self._shown_task()
        self.cancel.setEnabled(task is not None)
        value = 1000 * task.done // task.total if task and task.total else 0
        if value != self.bar.value():
            self.bar.setUpdatesEnabled(False)  # Or it would repaint the window there and then.
            self.bar.setValue(value)
            self.bar.setUpdatesEnabled(True)
        idle = "Analysing the view" if self.bench.mapping.queue.is_working else ""
        self.bar.setFormat(f"{task.title}…{_time_left(task)}" if task else idle)


def _time_left(task: Task) -> str:
    seconds = task.seconds_left
    if seconds is None:
        return ""
    return f" {seconds / 60:.0f} min left" if seconds > 90 else f" {seconds:.0f} s left"
