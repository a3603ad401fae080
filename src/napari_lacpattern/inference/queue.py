"""Background threads that analyse what is in view first, and whole slides when asked."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

from psygnal import Signal

from napari_lacpattern.errors import one_line
from napari_lacpattern.geometry import Rect
from napari_lacpattern.inference.analysis import Analysis, Job, Stage, worker_count
from napari_lacpattern.inference.sampling import SAMPLE_BLOCKS
from napari_lacpattern.models.running.devices import give_way


@dataclass
class _Entry:
    analysis: Analysis
    view: Rect | None = None
    whole: bool = False
    only_sample: int | None = None
    running: set[Job] = field(default_factory=set)

    @property
    def is_done(self) -> bool:
        if self.only_sample is None:
            return not self.running and self.analysis.is_done
        return not self.running and not self.analysis.sample(self.only_sample)

    def wants(self, stage: Stage) -> bool:
        is_beyond_sample = stage in (Stage.REST, Stage.REFINING_REST)
        return not is_beyond_sample or (self.whole and self.only_sample is None)


class Queue:
    """The next job is chosen only when a thread is free, so a pan re-orders all that is left."""

    failed = Signal(str)

    def __init__(self) -> None:
        self._entries: dict[Analysis, _Entry] = {}
        self._wake = threading.Condition()
        self._closed = False
        self._threads: list[threading.Thread] = []

    def look_at(self, analysis: Analysis, view: Rect | None) -> None:
        with self._wake:
            self._entry(analysis).view = view

    def analyse_whole(
        self, analysis: Analysis, wanted: bool = True, *, only_sample: int | None = None
    ) -> None:
        """An even sample comes first. `only_sample` gives its number of blocks, and stops there."""
        with self._wake:
            entry = self._entry(analysis)
            entry.whole, entry.only_sample = wanted, only_sample

    def is_analysing_whole(self, analysis: Analysis) -> bool:
        with self._wake:
            return analysis in self._entries and self._entries[analysis].whole

    @property
    def is_working(self) -> bool:
        return any(entry.running for entry in list(self._entries.values()))

    @property
    def is_idle(self) -> bool:
        with self._wake:
            return not any(e.running for e in self._entries.values()) and self._next() is None

    def wait_for(self, analysis: Analysis, timeout: float) -> bool:
        """True once the whole slide or its sample is done, or no longer asked for."""
        with self._wake:
            return self._wake.wait_for(lambda: not self.is_analysing_whole(analysis), timeout)

    def drop(self, analysis: Analysis) -> None:
        """Start nothing more for it. Jobs that are under way still finish."""
        with self._wake:
            self._entries.pop(analysis, None)
            self._wake.notify_all()

    def close(self) -> None:
        with self._wake:
            self._closed = True
            self._entries.clear()
            self._wake.notify_all()
        for thread in self._threads:
            thread.join()

    def _entry(self, analysis: Analysis) -> _Entry:
        # On a CPU a second thread would only wait for the network, with a job that a pan outdates.
        count = 1 if analysis.model.device == "cpu" else worker_count()
        while len(self._threads) < count and not self._closed:
            self._threads.append(threading.Thread(target=self._work, daemon=True))
            self._threads[-1].start()
        self._wake.notify_all()
        return self._entries.setdefault(analysis, _Entry(analysis))

    def _next(self) -> tuple[_Entry, Job] | None:
        choices = []
        for order, entry in enumerate(self._entries.values()):
            if entry.view is None and not entry.whole:
                continue
            sample = (entry.only_sample or SAMPLE_BLOCKS) if entry.whole else 0
            urgent = entry.analysis.most_urgent(entry.view, len(entry.running) + 1, sample)
            for (stage, place), job in urgent:
                if job not in entry.running and entry.wants(stage):
                    choices.append(((stage, entry.view is None, order, place), entry, job))
        return min(choices, key=lambda choice: choice[0])[1:] if choices else None

    def _work(self) -> None:
        give_way()
        while True:
            with self._wake:
                while not self._closed and (choice := self._next()) is None:
                    self._retire_finished()
                    self._wake.wait()
                if self._closed or choice is None:
                    return
                entry, job = choice
                entry.running.add(job)
            try:
                entry.analysis.run(job, in_steps=True)
                entry.analysis.prediction.keep_if_finished()
            except Exception as error:  # With this thread gone, nothing more would be analysed.
                self.failed.emit(one_line(error))
            finally:
                with self._wake:
                    entry.running.discard(job)
                    self._retire_finished()
                    self._wake.notify_all()

    def _retire_finished(self) -> None:
        for entry in self._entries.values():
            if entry.whole and entry.is_done:
                entry.whole = False
                self._wake.notify_all()
