"""A lesson belongs to a case: each of its slides holds a copy, under the lesson's one id."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence

from napari_lacpattern.progress import Progress
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.history import Edit, History
from napari_lacpattern.review.learning import fit_lesson, prepare
from napari_lacpattern.review.mapper import Lesson
from napari_lacpattern.review.review import Review


class Fit:
    """One fit for all who ask. Learn needs the one that the search for similar areas has begun."""

    def __init__(self, reviews: Sequence[Review], encoder: str | None) -> None:
        self._encoder, self._turn = encoder, threading.Lock()
        self._lesson: Lesson | None = None
        self.basis = encoder, [_basis(review) for review in reviews]

    def lesson(self, reviews: Sequence[Review], progress: Progress) -> Lesson:
        """Its map of the first slide is then in the cache."""
        with self._turn:
            if self._lesson is None:
                lesson = fit_lesson(reviews, progress, self._encoder)
                prepare(reviews[0], lesson, progress)
                self._lesson = lesson
            return self._lesson


def _basis(review: Review) -> object:
    """The counts follow the analysis, which gives a fit its anchors."""
    edits = [edit.id for edit in review.history.edits]
    return review.slide.fingerprint, review.mapper.info, edits, review.totals.counts.tolist()


def histories(case: Case, open: Mapping[str, Review]) -> dict[str, History]:
    """Of the slides that have opened at some time. Those that are not open now cost no reading."""
    return {
        member.key: open[member.key].history
        if member.key in open
        else History(case.workspace.database, member.key)
        for member in case.members
        if member.key != str(member.path)
    }


def newest(history: History) -> Edit | None:
    return next((edit for edit in reversed(history.edits) if edit.target == "model"), None)


def pass_on(case: Case, open: Mapping[str, Review]) -> None:
    """Give what the case has learned to its slides that have learned nothing."""
    found = [(history, newest(history)) for history in histories(case, open).values()]
    # A lesson of version 0.1 has no id, and was meant for its own slide alone.
    learned = [edit for _, edit in found if edit and "id" in edit.details]
    if not learned:
        return
    last = max(learned, key=lambda edit: edit.time)
    for history in (history for history, edit in found if edit is None):
        copy = Lesson.of(last).edit(last.author)
        (history.renew if last.details.get("automatic") else history.add)(copy)
