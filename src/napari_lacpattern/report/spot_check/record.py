"""A check as it is stored: its plan and its answers, and what follows from them."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from napari_lacpattern.classes import CLASSES, HIGH_GRADE, PATTERNS, TUMOUR_CLASSES, Label
from napari_lacpattern.report.spot_check import statistics
from napari_lacpattern.report.spot_check.plan import Plan, PlannedPoint
from napari_lacpattern.report.spot_check.statistics import Array, Interval
from napari_lacpattern.report.spot_check.summary import NEAR_PERCENT, CheckSummary, Share
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.store import slides, spot_checks

ANSWERS: dict[str, Label | None] = {label.text: label for label in CLASSES} | {"cannot tell": None}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Record:
    row: spot_checks.Row
    plan: Plan
    answers: dict[int, Label | None]
    """By point, oldest first. None is "cannot tell"."""

    @property
    def cannot_tell(self) -> int:
        return sum(answer is None for answer in self.answers.values())

    def in_whole_rounds(self) -> list[tuple[PlannedPoint, Label | None]]:
        size = self.plan.round_size
        done = Counter(number // size for number in self.answers)
        return [
            (self.plan.points[number], answer)
            for number, answer in self.answers.items()
            if done[number // size] == size
        ]

    def counts(self) -> Array:
        counts = np.zeros((len(Label), len(Label)))
        for point, answer in self.in_whole_rounds():
            if answer:
                counts[point.mapped, answer] += 1
        return counts

    def share(self, part: Iterable[Label], whole: Iterable[Label] = PATTERNS) -> Share:
        areas = np.array(self.plan.areas_mm2)
        return as_share(statistics.share(self.counts(), areas, [*part], [*whole]))

    def summary(self) -> CheckSummary | None:
        """None until there is an answer to count."""
        counts, areas = self.counts(), np.array(self.plan.areas_mm2)
        if not (points := int(counts.sum())):
            return None
        right, asked = counts.diagonal(), counts.sum(axis=1)
        tallies = np.column_stack([right, asked - right, 0 * asked])
        high_grade = as_share(statistics.share(counts, areas, HIGH_GRADE))
        grade = int(statistics.settled_grade(counts, areas))
        is_close = NEAR_PERCENT[0] <= high_grade.low and high_grade.high <= NEAR_PERCENT[1]
        is_close |= points >= statistics.ENOUGH_POINTS
        return CheckSummary(
            reader=self.row.reader,
            points=points,
            cannot_tell=self.cannot_tell,
            agreed=int(right.sum()),
            # A class that has had no point yet must not pass for right.
            agreement=as_share(statistics.ratio(tallies, areas, np.eye(3)[2])),
            patterns={p: as_share(statistics.share(counts, areas, [p])) for p in PATTERNS},
            high_grade=high_grade,
            tumour=as_share(statistics.share(counts, areas, TUMOUR_CLASSES, CLASSES)),
            possible_grades=tuple((np.flatnonzero(statistics.grades(counts, areas)) + 1).tolist()),
            settled_grade=grade or None,
            standing="settled" if grade else "too close" if is_close else "open",
        )


def as_share(interval: Interval) -> Share:
    percent, low, high = (round(float(value), 3) for value in interval)
    return Share(percent=percent, low=low, high=high)


def read(workspace: Workspace, rows: Iterable[spot_checks.Row]) -> Iterator[Record]:
    """One that is damaged is named in the log, and left out."""
    for row in rows:
        try:
            plan = Plan.model_validate_json(row.plan)
            stored = spot_checks.answers(workspace.database, row.id)
            answers = {number: ANSWERS[text] for number, text in stored.items()}
            if not set(answers) <= set(range(len(plan.points))):
                raise ValueError("no such point")
        except (ValueError, KeyError):
            log.warning("The spot check %s is damaged, and is left out.", row.id[:8])
        else:
            yield Record(row, plan, answers)


def records_of(workspace: Workspace, keys: Iterable[str]) -> Iterator[Record]:
    """The reader's checks of just these slides, the last answered first.

    A new pixel size changes a slide's map and its weight in the case, and so ends its checks.
    """
    database = workspace.database
    rows = spot_checks.of_slides(database, spot_checks.slides_key(keys), workspace.reader)
    for record in read(workspace, rows):
        now = [(slides.with_key(database, each.key), each.mpp) for each in record.plan.slides]
        if all(slide and slide.mpp in (None, mpp) for slide, mpp in now):
            yield record


def summary_of(workspace: Workspace, keys: Iterable[str]) -> CheckSummary | None:
    """What a report of these slides states. It opens none of them."""
    return next(filter(None, (record.summary() for record in records_of(workspace, keys))), None)
