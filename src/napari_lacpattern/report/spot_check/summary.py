"""What a spot check has found so far. It is part of a report, so a sign-off freezes it."""

from __future__ import annotations

from fractions import Fraction
from typing import Literal

from pydantic import BaseModel

from napari_lacpattern.classes import HIGH_GRADE, PATTERNS, ClassName, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.report import rules

NEAR_PERCENT = (15, 25)
"""A high-grade share in this range is near the line of grade 3."""


class Share(BaseModel, frozen=True):
    """An estimate, and its 95% interval."""

    percent: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.percent:.0f}% ({self.low // 1:.0f}–{-(-self.high // 1):.0f})"


class CheckSummary(BaseModel, frozen=True):
    reader: str = ""
    points: int
    """The answers on which the estimates rest."""
    cannot_tell: int
    agreed: int
    """How many of `points` have the class that the map had when the check began."""
    agreement: Share
    """The share of the tissue where it had. Points are not spread evenly, so they are weighted."""
    patterns: dict[ClassName, Share]
    high_grade: Share
    tumour: Share
    """Of the tissue."""
    possible_grades: tuple[int, ...]
    settled_grade: int | None
    standing: Literal["open", "settled", "too close"]

    @property
    def has_patterns(self) -> bool:
        return any(share.percent for share in self.patterns.values())

    def in_steps(self) -> dict[Label, int]:
        """The estimates as final percentages. Rounding never takes them across the line of 20%."""
        exact = rules.shares({label: share.percent for label, share in self.patterns.items()})
        if exact is None:
            raise UserError("The spot check has found no growth pattern")
        high, line = rules.high_grade(exact), rules.HIGH_GRADE_PERCENT
        total = rules.STEP * round(high / rules.STEP)
        total = min(total, line - rules.STEP) if high < line else total
        rounded: dict[Label, int] = {}
        low_grade = [label for label in PATTERNS if label not in HIGH_GRADE]
        for group, wanted in ((HIGH_GRADE, total), (low_grade, 100 - total)):
            had = sum(exact[label] for label in group) or Fraction(1)
            # `in_steps` wants all six, and a total of 100: a pattern outside the group fills up.
            scaled = {p: exact[p] * wanted / had if p in group else Fraction() for p in PATTERNS}
            scaled[next(p for p in PATTERNS if p not in group)] = Fraction(100 - wanted)
            rounded |= {p: step for p, step in rules.in_steps(scaled).items() if p in group}
        return {label: rounded[label] for label in PATTERNS}
