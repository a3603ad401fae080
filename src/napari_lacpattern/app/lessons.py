"""A lesson belongs to a case: each of its slides holds a copy, under the lesson's one id."""

from __future__ import annotations

from collections.abc import Mapping

from napari_lacpattern.report.case import Case
from napari_lacpattern.review.history import Edit, History
from napari_lacpattern.review.mapper import Lesson
from napari_lacpattern.review.review import Review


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
