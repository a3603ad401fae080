"""One `Review` for each slide that is in use, and the numbers of all the slides of the case."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from PIL import Image

from napari_lacpattern.app.jobs import Jobs, Run, Scope
from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.errors import UserError, legible
from napari_lacpattern.geometry import Box
from napari_lacpattern.inference.cells import State
from napari_lacpattern.models.loader import Loader
from napari_lacpattern.progress import Progress, tracked
from napari_lacpattern.report.case import Member
from napari_lacpattern.report.measures import SlideMeasures, measure
from napari_lacpattern.report.pictures import Overview, overview_of
from napari_lacpattern.review.pins import Pin, pins_of
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace

_READING = "reading"
_SPARE_CELLS = 30_000_000  # Three slides of 200 mm² stay open, for galleries and teaching.


class Summary(NamedTuple):
    measures: SlideMeasures
    overview: Overview | None = None
    damage: tuple[str, ...] = ()
    corrected: tuple[Label, ...] = ()
    """The classes of its corrections."""
    pins: tuple[Pin, ...] = ()

    @property
    def thumbnail(self) -> Image.Image | None:
        return self.overview.thumbnail if self.overview else None


class Reviews:
    """A review stays open while it is on screen or a job holds it, so nobody edits a copy, and
    after that while there is room."""

    def __init__(
        self,
        workspace: Workspace,
        jobs: Jobs,
        loader: Loader,
        on_owner: Run,
        cells_changed: Callable[[Review, Box], None],
    ) -> None:
        self._workspace, self._jobs, self._loader = workspace, jobs, loader
        self._on_owner, self._cells_changed = on_owner, cells_changed
        self.open: dict[str, Review] = {}
        self._summaries: dict[str, Summary] = {}
        self._current: set[str] = set()
        """The slides whose summary is up to date."""

    def summary(self, member: Member) -> Summary:
        if known := self._summaries.get(member.key):
            if known.measures.included != member.included:
                measures = known.measures.model_copy(update={"included": member.included})
                self._summaries[member.key] = known = known._replace(measures=measures)
            return known
        name, problem = legible(member.path.name), "it is still being read"
        fields = {"fingerprint": member.key, "included": member.included, "problem": problem}
        return Summary(
            SlideMeasures.model_validate({"name": name, "state": "not analysed"} | fields)
        )

    def is_read(self, member: Member) -> bool:
        return member.key in self._current

    def request(
        self,
        members: Sequence[Member],
        then: Callable[[list[Review]], Any],
        title: str = "",
        *,
        scope: Scope = Scope.CASE,
        lane: str | None = None,
        holds: Sequence[Review] = (),
    ) -> None:
        """Call `then` with the reviews of those that open. The others are noted as failed."""
        held = {member.key: self.open[member.key] for member in members if member.key in self.open}
        closed = [member for member in members if member.key not in held]

        def read(progress: Progress) -> list[Review | UserError]:
            found: list[Review | UserError] = []
            for member in tracked(closed, title, progress):
                try:
                    found.append(member.open(self._workspace))
                except UserError as error:
                    found.append(error)
            return found

        def take(found: list[Review | UserError]) -> None:
            for member, review in zip(closed, found, strict=True):
                if isinstance(review, UserError):
                    self.note_failure(member, review)
                elif not self.adopt(member, review):
                    return self.request(members, then, title, scope=scope, lane=lane, holds=holds)
            then([self.open[member.key] for member in members if member.key in self.open])
            return None

        if closed:
            self._jobs.start(
                title, read, take, scope=scope, lane=lane, holds=[*held.values(), *holds]
            )
        else:
            take([])

    def adopt(self, member: Member, review: Review) -> Review | None:
        """The slide's one review. None if its model or pixel size changed while this was read."""
        if member.key in self.open:
            return self.open[member.key]
        if not review.is_up_to_date:
            return None
        review.history.sync()
        review.mapper.loader = self._loader
        review.take_votes_through(self._on_owner)
        review.changed.connect(partial(self._on_change, member.key))
        review.history.toggled.connect(lambda: self._current.discard(member.key))
        self.open[member.key] = review
        self._current.discard(member.key)
        return review

    def note_failure(self, member: Member, error: UserError) -> None:
        self._summaries[member.key] = Summary(member.failure(error))
        self._current.add(member.key)

    def outdate(self, *keys: str) -> None:
        """Have these slides, or all, measured again. Their old numbers show meanwhile."""
        self._current -= set(keys or self._current)

    def forget(self) -> None:
        self.open, self._summaries, self._current = {}, {}, set()

    def follow(self, members: Sequence[Member], shown: Member | None) -> None:
        """Measure what has changed, close what nobody uses, and read the next other slide."""
        for key, review in self.open.items():
            if key not in self._current:
                self._measure(key, review)
        held = [thing for job in self._jobs.running for thing in job.holds]
        room, keys = _SPARE_CELLS, {member.key for member in members}
        for key, review in reversed(list(self.open.items())):
            room -= review.cells.size
            if (room < 0 or key not in keys) and not (
                review in held or (shown and key == shown.key)
            ):
                del self.open[key]
        unread = [m for m in members if not self.is_read(m) and not (shown and m.key == shown.key)]
        if unread and not self._jobs.is_busy(_READING):
            self.request(unread[:1], lambda reviews: None, lane=_READING)

    def _measure(self, key: str, review: Review) -> None:
        before = self._summaries.get(key)
        overview = before.overview if before else None
        measures = measure(review, with_model_areas=False, with_outlook=True)
        by_label = review.totals.counts[State.DRAWN :].reshape(-1, 16).sum(axis=0)
        corrected = tuple(label for label in CLASSES if by_label[label])
        self._summaries[key] = Summary(
            measures, overview, tuple(review.damage), corrected, pins_of(review)
        )
        self._current.add(key)

        def keep(overview: Overview) -> None:
            self._summaries[key] = self._summaries[key]._replace(overview=overview)

        if before is None or before.measures.problem:
            self._jobs.start("", lambda _: overview_of(review), keep)

    def _on_change(self, key: str, box: Box) -> None:
        self._current.discard(key)
        if review := self.open.get(key):
            self._cells_changed(review, box)
