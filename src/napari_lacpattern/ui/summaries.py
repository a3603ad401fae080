"""The numbers and thumbnails of a case's slides, so that only one of them need be open."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image
from qtpy.QtCore import QObject, Signal

from napari_lacpattern.errors import UserError
from napari_lacpattern.report.case import Member
from napari_lacpattern.report.measures import SlideMeasures, measure
from napari_lacpattern.report.pictures import thumbnail
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.ui.tasks import Task, Tasks


class Summary(NamedTuple):
    measures: SlideMeasures
    thumbnail: Image.Image | None = None

    @classmethod
    def of(cls, review: Review) -> Summary:
        return cls(measure(review), thumbnail(review))


class Summaries(QObject):
    changed = Signal()

    def __init__(self, workspace: Workspace, tasks: Tasks) -> None:
        super().__init__()
        self._workspace, self._tasks = workspace, tasks
        self._known: dict[str, Summary] = {}
        self._current: set[str] = set()
        self._reading: Task | None = None

    def __getitem__(self, member: Member) -> Summary:
        unread = SlideMeasures(
            name=member.path.name,
            fingerprint=member.key,
            state="not analysed",
            problem="it is still being read",
        )
        return self._known.get(member.key, Summary(unread))

    def note(self, member: Member, summary: Summary) -> None:
        self._known[member.key] = summary
        self._current.add(member.key)
        self.changed.emit()

    def forget(self) -> None:
        self._known, self._current = {}, set()

    def outdate(self) -> None:
        """Have `read` go over all again. The old numbers show meanwhile."""
        self._current = set()

    def read(self, members: Sequence[Member]) -> None:
        """Open those that are not current, one at a time, in the background."""
        if self._reading:
            self._reading.cancel()
        if member := next((m for m in members if m.key not in self._current), None):

            def then(summary: Summary) -> None:
                self.note(member, summary)
                self.read(members)

            self._reading = self._tasks.start("", lambda _: self._summarise(member), then)

    def _summarise(self, member: Member) -> Summary:
        try:
            with member.open(self._workspace) as review:
                return Summary.of(review)
        except UserError as error:
            return Summary(member.failure(error))
