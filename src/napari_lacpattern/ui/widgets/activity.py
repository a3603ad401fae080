"""The foot of the dock: what to do next, what has happened, and what is under way."""

from __future__ import annotations

from functools import partial

from napari.settings import get_settings
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QProgressBar

from napari_lacpattern.app.commands import cases
from napari_lacpattern.app.jobs import Job
from napari_lacpattern.app.state import State
from napari_lacpattern.ui.tools import Tool
from napari_lacpattern.ui.widgets.parts import Panel, clear, column, row, stretchy, text
from napari_lacpattern.ui.workbench import Workbench

_TICK_MS = 250
_PROBLEM = "background: #8a2a1c; color: white; padding: 4px; border-radius: 3px"
_PAN = " Right-drag, or hold Space, to move."
_TEACH = (
    "There is no model yet. Choose one above, or teach one: with the Brush, paint a few strokes "
    "of each class that you see, non-tumour too. The map follows each stroke."
)
_HINTS = {
    Tool.SELECT: "Click a wrong region, then pick its class. Drag to move, scroll to zoom.",
    Tool.LASSO: "Draw around an area, then pick its class or an action." + _PAN,
    Tool.BRUSH: "Paint with the marked class. The , and . keys size the brush." + _PAN,
    Tool.POLYGON: "Draw around an area, or click its corners and double-click." + _PAN,
    Tool.ERASER: "Wipe corrections away, so that the model's map shows again." + _PAN,
    Tool.RULER: "Drag to measure. The line is kept, and listed on the Case tab." + _PAN,
    Tool.PIN: "Click to leave a pin with a note." + _PAN,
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
        self._offered: object = None
        self.watch(self._show, "message", "member", "review", "selection", "model", "jobs")
        self.watch(self._show, "shows_worklist", "worklist")
        self.watch(lambda state: self.unsaved.setVisible(state.unsaved), "unsaved")
        bench.tools.chosen.connect(self._on_tool)
        bench.tools.measuring.connect(self._on_ruler)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._tick)
        self._timer.start(_TICK_MS)
        self._tick()

    def _show(self, state: State) -> None:
        message = state.message
        self.message.setText(message.text if message else self._hint(state))
        if self.message.styleSheet() != (style := _PROBLEM * bool(message and message.is_problem)):
            self.message.setStyleSheet(style)
        if (answers := message.answers if message else None) is not self._offered:
            self._offered = answers
            clear(self.answers)
            for title in answers or ():
                self.answers.addWidget(
                    self.button(title, partial(self.send, cases.answer, answers, title))
                )
        self.cancel.setEnabled(self._shown_job() is not None)

    def _on_tool(self) -> None:
        self._show(self.state)

    def _on_ruler(self, length: str) -> None:
        self.message.setText(length)

    def _hint(self, state: State) -> str:
        if state.shows_worklist and state.worklist:
            return "Double-click a case to open it."
        if state.review is None:
            return "" if state.member else "Open a slide, or drop one on the window."
        if state.selection:
            return "Pick its class, or an action. Escape deselects."
        if state.model is None and state.reading.blindness != "model":
            return _TEACH * (not state.offers_models and self._shown_job() is None)
        return _HINTS[self.bench.tools.tool]

    def _shown_job(self) -> Job | None:
        return next((job for job in reversed(self.state.jobs) if job.title), None)

    def _cancel(self) -> None:
        if job := self._shown_job():
            self.send(cases.cancel, job)

    def _tick(self) -> None:
        self.smoother.setVisible(not get_settings().experimental.async_)
        job = self._shown_job()
        value = 1000 * job.done // job.total if job and job.total else 0
        if value != self.bar.value():
            self.bar.setUpdatesEnabled(False)  # Or it would repaint the window there and then.
            self.bar.setValue(value)
            self.bar.setUpdatesEnabled(True)
        idle = "Analysing the view" * self.bench.link.app.is_analysing
        self.bar.setFormat(f"{job.title}…{_time_left(job)}" if job else idle)


def _time_left(job: Job) -> str:
    seconds = job.seconds_left
    if seconds is None:
        return ""
    return f" {seconds / 60:.0f} min left" if seconds > 90 else f" {seconds:.0f} s left"
