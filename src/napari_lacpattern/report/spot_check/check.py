"""A spot check of a case, from its first point to what is done with its result."""

from __future__ import annotations

import uuid
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_lacpattern.classes import CLASSES, PATTERNS, TUMOUR_CLASSES, Label, find_class
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Patch, Point
from napari_lacpattern.inference.analysis import in_parallel
from napari_lacpattern.inference.cells import State
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.report.case import Case, Member
from napari_lacpattern.report.spot_check.plan import Survey, make_plan, survey
from napari_lacpattern.report.spot_check.record import ANSWERS, Record, records_of
from napari_lacpattern.report.spot_check.summary import CheckSummary, Share
from napari_lacpattern.review.review import Review
from napari_lacpattern.store import spot_checks

_TERRITORY = "In which pattern's territory is the point? Its stroma and spaces count with it."
QUESTIONS = {
    "territory": _TERRITORY,
    "unknown": _TERRITORY,
    "structures": "On which pattern's gland, papilla or sheet is the point? "
    "Stroma and spaces between them are non-tumour.",
    "cells": "On which pattern's tumour cells is the point? Lumina and stroma are non-tumour.",
}
_TEXTS = {answer: text for text, answer in ANSWERS.items()}
_TERRITORY_RADIUS_UM, _STRUCTURE_RADIUS_UM = 48, 16


class Spot(NamedTuple):
    """It holds nothing of what the map says."""

    slide: Path
    position: Point
    question: str
    key: str
    """Its slide's fingerprint."""
    number: int


class SpotCheck:
    """Resumes the reader's check of the case's included slides that has this seed, or draws one.

    With a `seed` of None, it resumes whichever was answered last. Only drawing opens slides.
    A new check `by_slide` keeps to one slide for several points, and counts in whole rounds.
    """

    def __init__(
        self,
        case: Case,
        seed: int | None = 0,
        *,
        by_slide: bool = False,
        progress: Progress = silent,
    ) -> None:
        case.recognise()
        self.case, self._database = case, case.workspace.database
        self._members = {member.key: member for member in case.members if member.included}
        stored = records_of(case.workspace, self._members)
        found = next((each for each in stored if seed in (None, each.plan.seed)), None)
        self._record = found or self._draw(int(seed or 0), by_slide, progress)

    @staticmethod
    def unused_seed(case: Case) -> int:
        stored = records_of(case.workspace, [m.key for m in case.members if m.included])
        return max((each.plan.seed for each in stored), default=-1) + 1

    @property
    def keys(self) -> set[str]:
        return set(self._members)

    @property
    def answered(self) -> int:
        return len(self._record.answers)

    @property
    def uncounted(self) -> int:
        """The answers that wait for the end of their round."""
        return self.answered - len(self._record.in_whole_rounds())

    @property
    def cannot_tell(self) -> int:
        return self._record.cannot_tell

    @property
    def round_size(self) -> int:
        return self._record.plan.round_size

    def mpp_of(self, spot: Spot) -> float:
        """The pixel size for which the spot's position holds."""
        plan = self._record.plan
        return plan.slides[plan.points[spot.number].slide].mpp

    def next(self) -> Spot | None:
        """The first point with no answer, or None once all of them have one."""
        numbers = range(len(self._record.plan.points))
        return next((self._spot(n) for n in numbers if n not in self._record.answers), None)

    def answer(self, spot: Spot, label: Label | str | None) -> None:
        """None is "cannot tell". It replaces any earlier answer, and is saved at once."""
        answer = find_class(label) if isinstance(label, str) else label
        if label is not None and answer not in CLASSES:
            raise UserError(f"{label!r} is not a class; for 'cannot tell', answer None")
        if not (isinstance(spot, Spot) and spot[1:] == self._spot(spot.number)[1:]):
            raise UserError("That point is not one of this spot check")
        row, answers = self._record.row, self._record.answers
        first = [] if answers else [spot_checks.adding(row)]
        answers.pop(spot.number, None)
        answers[spot.number] = answer = answer and Label(answer)
        self._database.save(*first, spot_checks.answering(row.id, spot.number, _TEXTS[answer]))

    def back(self) -> Spot | None:
        """Take back the last answer, and return its point."""
        if not self._record.answers:
            return None
        number, _ = self._record.answers.popitem()
        self._database.save(spot_checks.taking_back(self._record.row.id, number))
        return self._spot(number)

    def estimate(self) -> dict[Label, Share]:
        """Each pattern's share of the six, and each other class's share of the tissue.

        `Label.TUMOUR` stands for tumour of any kind.
        """
        parts = {label: TUMOUR_CLASSES if label is Label.TUMOUR else [label] for label in CLASSES}
        return {
            label: self._record.share(part, PATTERNS if label in PATTERNS else CLASSES)
            for label, part in parts.items()
        }

    def summary(self) -> CheckSummary | None:
        """With the high-grade share, and whether the grade is settled. None with no answers."""
        return self._record.summary()

    def adopt(self) -> None:
        """Make the estimates the case's final percentages."""
        self.case.state(**as_findings(self.summary()))

    def correct(self, review: Review | None = None) -> int:
        """Correct the map around each point where it differs from the answer, and count those.

        It is one step of each slide's history. With a `review`, only that slide is corrected.
        """
        if review is not None:
            return self._correct(review)
        corrected = 0
        for member in self._members.values():
            with member.open(self.case.workspace) as opened:
                corrected += self._correct(opened)
        return corrected

    def _correct(self, review: Review) -> int:
        plan, grid = self._record.plan, review.grid
        dabs: list[tuple[Patch, Label]] = []
        for number, answer in self._record.answers.items():
            spot, slide = self._spot(number), plan.slides[plan.points[number].slide]
            if answer is None or spot.key != review.slide.fingerprint:
                continue
            mapped = review.labels(grid.box_at(spot.position)).item()
            # Not seeing the pattern is no reason to take the map's away.
            if mapped != answer and not (answer is Label.TUMOUR and mapped in TUMOUR_CLASSES):
                is_fine = slide.outlines in ("structures", "cells")
                radius = _STRUCTURE_RADIUS_UM if is_fine else _TERRITORY_RADIUS_UM
                disc = grid.stroke([spot.position], max(radius, grid.cell_um))
                dabs.append((disc.where(review.labels(disc.box) == mapped), answer))
        if dabs:
            box = Box.around([dab.box for dab, _ in dabs])
            labels = np.zeros(box.shape, np.uint8)
            for dab, answer in dabs:
                labels[dab.box.within(box)][dab.mask] = answer
            review.correct(
                "Correct from the spot check", Patch(box, labels > 0), labels, State.DRAWN
            )
        return len(dabs)

    def _spot(self, number: int) -> Spot:
        plan = self._record.plan
        point = plan.points[number]
        slide = plan.slides[point.slide]
        path, position = self._members[slide.key].path, (point.x_um, point.y_um)
        return Spot(path, position, QUESTIONS[slide.outlines], slide.key, number)

    def _draw(self, seed: int, by_slide: bool, progress: Progress) -> Record:
        workspace = self.case.workspace

        def read(member: Member) -> Survey:
            with member.open(workspace) as review:
                return survey(review, seed)

        surveys = in_parallel(read, self._members.values(), "Drawing points", progress)
        if not any(each.areas_mm2.any() for each in surveys):
            raise UserError(f"{self.case.name or 'The case'}: there is no tissue to check")
        plan = make_plan(surveys, seed, by_slide=by_slide)
        slides = spot_checks.slides_key(self._members)
        row = spot_checks.Row(uuid.uuid4().hex, slides, workspace.reader, plan.model_dump_json())
        return Record(row, plan, {})


def as_findings(summary: CheckSummary | None) -> dict[str, object]:
    """What a case states when it adopts a check's estimates."""
    if summary is None:
        raise UserError("The spot check has no answers to count yet")
    percent = summary.in_steps()
    traces = [p for p, share in summary.patterns.items() if share.percent and not percent[p]]
    return {"percent": percent, "present_below_5": traces}
