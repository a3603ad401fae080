"""Background work. A worker computes and returns a value, and the owner applies it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeVar

from napari_lacpattern.models.running.devices import give_way
from napari_lacpattern.progress import Progress

Result = TypeVar("Result")

Run = Callable[[Callable[[], None]], object]
"""Has a function called, now or later, on some thread."""

_EXIT_WAIT_S = 5


class Scope(IntEnum):
    """What a job lasts no longer than."""

    SLIDE = 1
    CASE = 2
    WINDOW = 3


class _Cancelled(BaseException):
    """Not an Exception, so that code which survives a bad block or slide does not swallow it."""


@dataclass(eq=False)
class Job:
    title: str
    """Empty for work that is too short, or too routine, to show."""
    scope: Scope
    lane: str | None
    holds: Collection[object]
    done: int = 0
    total: int = 0
    cancelled: bool = False
    _first: tuple[float, int] = field(default_factory=lambda: (time.monotonic(), 0))

    def report(self, title: str, done: int, total: int) -> None:
        if self.cancelled:
            raise _Cancelled
        if (title, total) != (self.title, self.total):
            self._first = time.monotonic(), done
        self.title, self.done, self.total = self.title and title, done, total

    @property
    def seconds_left(self) -> float | None:
        since, start = self._first
        elapsed = time.monotonic() - since
        if self.done <= start or elapsed < 1:
            return None
        return elapsed * (self.total - self.done) / (self.done - start)


class Jobs:
    def __init__(
        self, on_owner: Run, on_worker: Run | None, complain: Callable[[Exception], None]
    ) -> None:
        self.running: list[Job] = []
        self._on_owner, self._on_worker = on_owner, on_worker or self._on_new_thread
        self._complain = complain
        self._threads: list[threading.Thread] = []

    def start(
        self,
        title: str,
        work: Callable[[Progress], Result],
        then: Callable[[Result], Any] = lambda result: None,
        otherwise: Callable[[Exception], Any] | None = None,
        *,
        scope: Scope = Scope.CASE,
        lane: str | None = None,
        holds: Collection[object] = (),
    ) -> None:
        """Run `work`, and then on the owner's thread `then` or `otherwise`.

        In a `lane` only the last request counts. The reviews that it `holds` stay open meanwhile.
        """
        if lane:
            self.cancel_lane(lane)
        self.running.append(job := Job(title, scope, lane, holds))

        def finish(callback: Callable[[Any], Any], value: object) -> None:
            if job in self.running:  # This is the one place where a stale result is dropped.
                self.running.remove(job)
                callback(value)

        def run() -> None:
            outcome: tuple[Callable[[Any], Any], object]
            try:
                outcome = then, work(job.report)
            except _Cancelled:
                return
            except Exception as error:
                outcome = otherwise or self._complain, error
            self._on_owner(lambda: finish(*outcome))

        self._on_worker(run)

    def is_busy(self, lane: str) -> bool:
        return any(job.lane == lane for job in self.running)

    def cancel(self, *jobs: Job) -> None:
        for job in jobs:
            job.cancelled = True
        self.running = [job for job in self.running if not job.cancelled]

    def cancel_lane(self, *lanes: str) -> None:
        self.cancel(*(job for job in self.running if job.lane in lanes))

    def leave(self, scope: Scope) -> None:
        self.cancel(*(job for job in self.running if job.scope <= scope))

    def close(self) -> None:
        """A thread that is inside a library when Python exits can crash it, so wait a little."""
        self.leave(Scope.WINDOW)
        deadline = time.monotonic() + _EXIT_WAIT_S
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _on_new_thread(self, run: Callable[[], None]) -> None:
        """A pool would make short jobs wait behind long ones, and Python's exit behind all."""

        def in_the_background() -> None:
            give_way()
            run()

        thread = threading.Thread(target=in_the_background, daemon=True)
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()
