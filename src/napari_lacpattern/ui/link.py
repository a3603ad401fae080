"""The window's end of an `App`: commands go to its thread, and its state comes back to ours."""

from __future__ import annotations

import atexit
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Qt, QTimer, Signal
from superqt.utils import QSignalThrottler

from napari_lacpattern.app.commands import cases
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import State
from napari_lacpattern.geometry import Box

_PROGRESS_MS = 200
_IN_STEP_MS = 2000


class Link(QObject):
    """On the UI thread, `state` is one consistent picture until control returns to Qt."""

    cells_changed = Signal(list)
    window_gone = Signal()
    """Python's exit may delete this object before the window, and then nothing is called."""
    _due = Signal(object)
    """Has the UI thread call a function. superqt's `ensure_main_thread` would make a QObject on
    the owner's thread for each call, and PySide6 crashes on those."""

    def __init__(self, app: App) -> None:
        super().__init__()
        self.app, self.send = app, app.send
        self.state = self._latest = app.state
        self._stale: deque[Box] = deque()
        self._watches: dict[object, tuple[Callable[[State], Any], tuple[str, ...]]] = {}
        """Not Qt's connections: each slot would wait its turn for the interpreter."""
        self._due.connect(self._call, Qt.ConnectionType.QueuedConnection)
        self._soon = QSignalThrottler(parent=self)
        self._soon.setTimeout(_PROGRESS_MS)
        self._soon.triggered.connect(lambda: self._catch_up())
        self._in_step = QTimer(self)
        self._in_step.timeout.connect(lambda: app.send(cases.keep_in_step))
        self._in_step.start(_IN_STEP_MS)
        app.changed.connect(self._on_changed)
        app.progressed.connect(self._on_progressed)
        app.cells_changed.connect(self._on_cells)
        atexit.register(app.close)

    @property
    def is_behind(self) -> bool:
        return self._latest is not self.state or bool(self._stale)

    def watch(
        self, show: Callable[[State], Any], *fields: str, owner: QObject | None = None
    ) -> None:
        """Call `show` now, and whenever one of these fields changes, for as long as `owner` is."""
        self._add(show, fields, owner)
        show(self.state)

    def on_each(self, field: str, act: Callable[[Any], Any], owner: QObject) -> None:
        """Call `act` with each new value of a field that asks for something to be done once."""
        self._add(lambda state: (value := vars(state)[field]) and act(value), (field,), owner)

    def afterwards(self, then: Callable[[], Any]) -> None:
        """Call `then` here, once the commands sent so far have run and their results show."""
        self.send(lambda app: self._due.emit(partial(self._catch_up, then)))

    def close(self) -> None:
        self._in_step.stop()
        self._watches.clear()
        self.blockSignals(True)
        atexit.unregister(self.app.close)
        self.app.close()

    def _add(
        self, show: Callable[[State], Any], fields: tuple[str, ...], owner: QObject | None
    ) -> None:
        self._watches[key := object()] = show, fields
        if owner is not None:
            owner.destroyed.connect(lambda: self._watches.pop(key, None))

    def _call(self, function: Callable[[], Any]) -> None:
        function()

    def _on_changed(self, state: State) -> None:
        if state is not self._latest or self._stale:
            self._latest = state
            self._due.emit(self._catch_up)

    def _on_progressed(self, state: State) -> None:
        self._latest = state
        self._due.emit(self._soon.throttle)

    def _on_cells(self, box: Box) -> None:
        self._stale.append(box)

    def _catch_up(self, then: Callable[[], Any] = lambda: None) -> None:
        before, now = self.state, self._latest
        self.state = now
        fields = {name for name, old in vars(before).items() if old is not vars(now)[name]}
        for key, (show, watched) in list(self._watches.items()):
            if key in self._watches and fields.intersection(watched):
                try:
                    show(self.state)
                except Exception:  # The other panels must not go on showing old numbers.
                    sys.excepthook(*sys.exc_info())
        if self._stale:
            self.cells_changed.emit([self._stale.popleft() for _ in range(len(self._stale))])
        then()
