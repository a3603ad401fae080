"""The arithmetic of percentages, subtype and grade. It is exact, so a tie is really a tie."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from fractions import Fraction

from napari_lacpattern.classes import HIGH_GRADE, PATTERNS, Label

STEP = 5
HIGH_GRADE_PERCENT = 20

ICD_O = {
    Label.LEPIDIC: "8250/3",
    Label.ACINAR: "8551/3",
    Label.PAPILLARY: "8260/3",
    Label.MICROPAPILLARY: "8265/3",
    Label.SOLID: "8230/3",
}
_WORST_FIRST = (*HIGH_GRADE, Label.PAPILLARY, Label.ACINAR, Label.LEPIDIC)

Percent = Mapping[Label, Fraction] | Mapping[Label, int]


def shares(
    areas_mm2: Mapping[Label, float], among: Iterable[Label] = PATTERNS
) -> dict[Label, Fraction] | None:
    """Each class's percentage of them all, or None if they have no area."""
    um2 = {label: round(areas_mm2.get(label, 0) * 1e6) for label in among}
    total = sum(um2.values())
    return {label: Fraction(100 * area, total) for label, area in um2.items()} if total else None


def in_steps(measured: Mapping[Label, Fraction]) -> dict[Label, int]:
    """Round by largest remainder; on equal ones the larger area wins, then the worse pattern."""
    rounded = {label: STEP * (share // STEP) for label, share in measured.items()}
    order = sorted(_WORST_FIRST, key=lambda label: (-(measured[label] % STEP), -measured[label]))
    for label in order[: (100 - sum(rounded.values())) // STEP]:
        rounded[label] += STEP
    return rounded


def leaders(percent: Percent) -> set[Label]:
    """The largest subtypes: more than one in a tie. Cribriform counts as acinar here."""
    subtypes = {label: Fraction(percent[label]) for label in ICD_O}
    subtypes[Label.ACINAR] += percent[Label.CRIBRIFORM]
    return {label for label, share in subtypes.items() if share == max(subtypes.values())}


def high_grade(percent: Percent) -> Fraction:
    return sum((Fraction(percent[label]) for label in HIGH_GRADE), Fraction())


def grade(percent: Percent, predominant: Label) -> int:
    """The IASLC grade (Moreira 2020)."""
    if high_grade(percent) >= HIGH_GRADE_PERCENT:
        return 3
    return 1 if predominant is Label.LEPIDIC else 2
