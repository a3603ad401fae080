"""The subtype and grade that follow from a case, or the reasons why the pathologist must decide."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

from pydantic import BaseModel

from napari_lacpattern.classes import HIGH_GRADE, TUMOUR_CLASSES, ClassName, Label
from napari_lacpattern.report import rules
from napari_lacpattern.report.findings import Findings, Sizes
from napari_lacpattern.report.measures import SlideMeasures
from napari_lacpattern.report.spot_check.summary import CheckSummary

UNCLEAR_PERCENT = 5
MUCINOUS_PERCENT = 10
SIZE_MARGIN = 0.25

Topic = Literal[
    "slide",
    "coverage",
    "lacking",
    "unclear",
    "mucinous",
    "empty",
    "tie",
    "rounding",
    "lepidic",
    "sizes",
    "ruler",
    "damaged",
    "spot check",
]


class Doubt(BaseModel, frozen=True):
    topic: Topic
    text: str
    classes: tuple[ClassName, ...] = ()
    """Whose regions decide it."""


class Verdict(NamedTuple):
    predominant: Label | None
    grade: int | None
    doubts: list[Doubt]


def listed(labels: Sequence[Label] | set[Label], last: str = "and") -> str:
    *most, final = [label.text for label in sorted(labels)]
    return f"{', '.join(most)} {last} {final}" if most else final


def why_ungraded(findings: Findings) -> str | None:
    if findings.specimen == "biopsy":
        return "biopsy"
    if findings.prior_therapy:
        return "treated tumour"
    return "mucinous tumour" if findings.mucinous else None


def decide(
    slides: Sequence[SlideMeasures], areas: Mapping[Label, float], findings: Findings
) -> Verdict:
    """`slides` are those included, and `areas` their sum."""
    blocking = [*_about_slides(slides, findings), *_about_classes(areas, findings)]
    measured = rules.shares(areas)
    printed = findings.percent or (measured and rules.in_steps(measured))
    if not printed:
        return Verdict(None, None, blocking)
    is_settled = findings.percent or findings.kept_rounded == printed
    verdict = from_percentages(printed, None if is_settled else measured, findings)
    return Verdict(None, None, blocking + verdict.doubts) if blocking else verdict


def from_percentages(
    printed: Mapping[Label, int], measured: Mapping[Label, Fraction] | None, findings: Findings
) -> Verdict:
    """An answer stands only if the printed and the measured percentages both give it."""
    views: list[rules.Percent] = [printed, measured or printed]
    doubts = []
    tied = rules.leaders(printed)
    subtypes = tied | rules.leaders(views[1])
    if findings.predominant in tied:
        subtypes = {findings.predominant}
    if len(subtypes) > 1:
        text = f"{listed(subtypes).capitalize()} are too close to say which predominates."
        doubts.append(Doubt(topic="tie", text=text, classes=tuple(sorted(subtypes))))
    predominant = min(subtypes) if len(subtypes) == 1 else None

    if why_ungraded(findings):
        return Verdict(predominant, None, doubts)
    if printed[Label.LEPIDIC] == 100 and not findings.grade_pure_lepidic:
        if findings.grade_pure_lepidic is None:
            text = "The tumour is purely lepidic, and a map cannot tell whether it is invasive."
            doubts.append(Doubt(topic="lepidic", text=text, classes=(Label.LEPIDIC,)))
        return Verdict(predominant, None, doubts)
    grades = {rules.grade(view, subtype) for view in views for subtype in subtypes}
    if 3 in grades and len(grades) > 1:
        rounded, exact = map(rules.high_grade, views)
        text = (
            f"High-grade patterns measure {exact * 10 // 1 / 10}% but round to {rounded}%, "
            f"and grade 3 begins at {rules.HIGH_GRADE_PERCENT}%."
        )
        doubts.append(Doubt(topic="rounding", text=text, classes=HIGH_GRADE))
    return Verdict(predominant, grades.pop() if len(grades) == 1 else None, doubts)


def about_check(check: CheckSummary | None, grade: int | None, findings: Findings) -> Doubt | None:
    """Whether a spot check rules out the map's grade. Stated percentages have the last word."""
    if not (check and grade) or findings.percent or grade in check.possible_grades:
        return None
    on_high_grade = grade == 3 or check.possible_grades == (3,)
    name, share = "lepidic growth", check.patterns[Label.LEPIDIC]
    if on_high_grade:
        name, share = "high-grade patterns", check.high_grade
    text = f"The map gives grade {grade}, but the spot check puts {name} at {share}."
    classes = HIGH_GRADE if on_high_grade else (Label.LEPIDIC,)
    return Doubt(topic="spot check", text=text, classes=classes)


def about_sizes(sizes: Sizes, findings: Findings) -> Iterator[Doubt]:
    """Of the total size, the invasive part spans the non-lepidic share if it lies to one side,
    and the square root of that if it lies in the middle."""
    total, invasive, lepidic = sizes
    if invasive > total:
        text = f"The ruler's {invasive:g} mm is more than the total size of {total:g} mm."
        yield Doubt(topic="ruler", text=text)
    elif findings.kept_sizes != sizes and not why_ungraded(findings):
        share = 1 - lepidic / 100
        if not share - SIZE_MARGIN <= invasive / total <= math.sqrt(share) + SIZE_MARGIN:
            text = (
                f"The invasive size is {invasive:g} mm of {total:g} mm, but {lepidic}% lepidic "
                f"growth suggests about {total * share:.1f} mm."
            )
            yield Doubt(topic="sizes", text=text, classes=(Label.LEPIDIC,) if lepidic else ())


def _about_slides(slides: Sequence[SlideMeasures], findings: Findings) -> Iterator[Doubt]:
    for slide in slides:
        if slide.problem:
            yield Doubt(topic="slide", text=f"{slide.name} is not counted: {slide.problem}.")
    if not findings.percent:
        for mm2, standing in [
            (sum(slide.not_analysed_mm2 for slide in slides), "is not analysed"),
            (sum(slide.provisional_mm2 for slide in slides), "has only provisional labels"),
            (sum(slide.unread_mm2 for slide in slides), "could not be read"),
        ]:
            if mm2:
                amount = f"{mm2:.1f}" if mm2 >= 0.1 else "Under 0.1"
                yield Doubt(topic="coverage", text=f"{amount} mm² of tissue {standing}.")
    lacking = {label for slide in slides for label in slide.model_lacks} - set(findings.looked_for)
    if lacking:
        text = f"The model cannot find {listed(lacking, 'or')} growth; look for it yourself."
        yield Doubt(topic="lacking", text=text, classes=tuple(sorted(lacking)))


def _about_classes(areas: Mapping[Label, float], findings: Findings) -> Iterator[Doubt]:
    tumour = rules.shares(areas, TUMOUR_CLASSES)
    if not (findings.percent or findings.mucinous or rules.shares(areas)):
        text = "No growth pattern is mapped." if tumour else "No tumour mapped."
        yield Doubt(topic="empty", text=text)
    if tumour and tumour[Label.TUMOUR] >= UNCLEAR_PERCENT and not findings.percent:
        text = f"{float(tumour[Label.TUMOUR]):.0f}% of the tumour has no pattern yet."
        yield Doubt(topic="unclear", text=text, classes=(Label.TUMOUR,))
    if tumour and tumour[Label.MUCINOUS] >= MUCINOUS_PERCENT and findings.mucinous is None:
        text = (
            f"{float(tumour[Label.MUCINOUS]):.0f}% of the tumour is mapped as mucinous, "
            "and mucinous tumours are not graded."
        )
        yield Doubt(topic="mucinous", text=text, classes=(Label.MUCINOUS,))
