"""Work off the UI thread, with progress, Cancel, and errors as sentences."""

from __future__ import annotations

import atexit
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from psygnal import EmitLoopError
from qtpy.QtCore import QObject, Qt, Signal

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.progress import Progress

Result = TypeVar("Result")

log = logging.getLogger(__name__)

_EXIT_WAIT_S = 5


class _Cancelled(BaseException):
    """Not an Exception, so that code which survives a bad block or slide does not swallow it."""


@dataclass(eq=False)
class Task:
    title: str
    """Empty for work that is too short, or too routine, to show."""
    done: int = 0
    total: int = 0
    cancelled: bool = False
    _first: tuple[float, int] = field(default_factory=lambda: (time.monotonic(), 0))

    def report(self, title: str, done: int, total: int) -> None:
        if self.cancelled:
            raise _Cancelled
        if (title, total) != (self.title, self.total):
            self._first = time.monotonic(), done
        self.title, self.done, self.total = title, done, total

    def cancel(self) -> None:
        self.cancelled = True

    @property
    def seconds_left(self) -> float | None:
        since, start = self._first
        elapsed = time.monotonic() - since
        if self.done <= start or elapsed < 1:
            return None
        return elapsed * (self.total - self.done) / (self.done - start)


class Tasks(QObject):
    """Threads of its own, as napari's pool has one a core, which long analyses would fill."""

    failed = Signal(str)
    _called = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._threads: dict[Task, threading.Thread] = {}
        self._called.connect(self._call, Qt.ConnectionType.QueuedConnection)
        atexit.register(self.close)

    @property
    def running(self) -> list[Task]:
        return [task for task in self._threads if not task.cancelled]

    def start(
        self,
        title: str,
        work: Callable[[Progress], Result],
        then: Callable[[Result], Any] = lambda result: None,
        otherwise: Callable[[Exception], Any] | None = None,
    ) -> Task:
        """Run `work`, and then on the UI thread `then` or `otherwise`, unless it was cancelled."""
        task = Task(title)

        def finish(callback: Callable[[Any], Any], value: object) -> None:
            if self._threads.pop(task, None) and not task.cancelled:
                callback(value)

        def run() -> None:
            outcome: tuple[Callable[[Any], Any], object]
            try:
                outcome = then, work(task.report)
            except _Cancelled:
                outcome = then, None
            except Exception as error:
                outcome = otherwise or self.complain, error
            self.on_ui_thread(lambda: finish(*outcome))

        self._threads[task] = threading.Thread(target=run, daemon=True)
        self._threads[task].start()
        return task

    def on_ui_thread(self, callback: Callable[[], Any]) -> None:
        self._called.emit(callback)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Around what the user asked for: a failure becomes a message, never a traceback."""
        try:
            yield
        except Exception as error:
            self.complain(error)

    def complain(self, error: BaseException) -> None:
        while isinstance(error, EmitLoopError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, UserError):
            self.failed.emit(str(error))
        else:
            log.error("unexpected error", exc_info=error)
            self.failed.emit(f"Something went wrong: {one_line(error)}")

    def close(self) -> None:
        """A thread that is inside a library when Python exits can crash it, so wait a little."""
        atexit.unregister(self.close)
        threads, self._threads = self._threads, {}
        for task in threads:
            task.cancel()
        deadline = time.monotonic() + _EXIT_WAIT_S
        for thread in threads.values():
            thread.join(max(0, deadline - time.monotonic()))

    def _call(self, callback: Callable[[], Any]) -> None:
        with self.guarded():
            callback()
