"""The window's end of an `App`: commands go to its thread, and its state comes back to ours."""

from __future__ import annotations

import atexit
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal
from superqt.utils import QSignalThrottler, ensure_main_thread

from napari_lacpattern.app.commands import cases
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import State
from napari_lacpattern.geometry import Box

_PROGRESS_MS = 200
_IN_STEP_MS = 2000


class Link(QObject):
    """On the UI thread, `state` is one consistent picture until control returns to Qt."""

    changed = Signal(State, State)
    """The state before, and now."""
    cells_changed = Signal(list)
    window_gone = Signal()
    """Python's exit may delete this object before the window, and then nothing is called."""

    def __init__(self, app: App) -> None:
        super().__init__()
        self.app, self.send = app, app.send
        self.state = self._latest = app.state
        self._stale: deque[Box] = deque()
        self._watches: dict[object, tuple[Callable[[State], Any], tuple[str, ...]]] = {}
        """Not Qt's connections: each slot would wait its turn for the interpreter."""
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
        self._watches[key := object()] = show, fields
        if owner is not None:
            owner.destroyed.connect(lambda: self._watches.pop(key, None))
        show(self.state)

    def afterwards(self, then: Callable[[], Any]) -> None:
        """Call `then` here, once the commands sent so far have run and their results show."""
        self.send(lambda app: _later(partial(self._catch_up, then)))

    def close(self) -> None:
        self._in_step.stop()
        self._watches.clear()
        self.blockSignals(True)
        atexit.unregister(self.app.close)
        self.app.close()

    def _on_changed(self, state: State) -> None:
        self._latest = state
        _later(self._catch_up)

    def _on_progressed(self, state: State) -> None:
        self._latest = state
        _later(self._soon.throttle)

    def _on_cells(self, box: Box) -> None:
        self._stale.append(box)

    def _catch_up(self, then: Callable[[], Any] = lambda: None) -> None:
        before, now = self.state, self._latest
        if before is not now:
            self.state = now
            fields = {name for name, old in vars(before).items() if old is not vars(now)[name]}
            for key, (show, watched) in list(self._watches.items()):
                if key in self._watches and fields.intersection(watched):
                    show(self.state)
            self.changed.emit(before, now)
        if self._stale:
            self.cells_changed.emit([self._stale.popleft() for _ in range(len(self._stale))])
        then()


@ensure_main_thread
def _later(then: Callable[[], Any]) -> None:
    then()
