"""The numbers of a case. Its JSON is what is exported, and what a sign-off freezes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, computed_field

from napari_lacpattern.classes import CLASSES, HIGH_GRADE, PATTERNS, ClassName, Label
from napari_lacpattern.errors import legible
from napari_lacpattern.report import rules
from napari_lacpattern.report.decisions import Doubt, about_check, about_sizes, decide, why_ungraded
from napari_lacpattern.report.findings import Findings, Sizes
from napari_lacpattern.report.measures import SlideMeasures
from napari_lacpattern.report.spot_check.summary import NEAR_PERCENT, CheckSummary

FORMAT = 1
RESEARCH_USE = "For research use only. Not validated for diagnosis."


class Signature(BaseModel, frozen=True):
    name: str
    time: datetime
    version: int
    reason: str = ""
    """Why an earlier version was amended."""


class Report(BaseModel, frozen=True):
    format: int = FORMAT
    notice: str = RESEARCH_USE
    case: str
    signature: Signature | None = None
    percent: dict[ClassName, int] | None
    """The pathologist's, if `findings` has them, and otherwise `proposed_percent`."""
    present_below_5: list[ClassName]
    predominant: ClassName | None
    icd_o: str | None
    grade: int | None
    ungraded_because: str | None
    doubts: list[Doubt]
    invasive_size_mm: float | None
    invasive_size_method: Literal["measured", "estimated"] | None
    coverage: float
    areas_mm2: dict[ClassName, float]
    measured_percent: dict[ClassName, float] | None
    proposed_percent: dict[ClassName, int] | None
    model_percent: dict[ClassName, float] | None
    findings: Findings
    slides: list[SlideMeasures]
    spot_check: CheckSummary | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Literal["provisional", "signed"]:
        return "signed" if self.signature else "provisional"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def needs_decision(self) -> list[str]:
        return [doubt.text for doubt in self.doubts]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def suggestions(self) -> list[str]:
        """They never bar signing."""
        percent = self.findings.percent or self.measured_percent
        if self.signature or self.spot_check or self.ungraded_because or not percent:
            return []
        high_grade = round(sum(percent[label] for label in HIGH_GRADE), 2)
        text = "High-grade patterns are near the 20% of grade 3. A spot check would test the grade."
        return [text] * (NEAR_PERCENT[0] <= high_grade <= NEAR_PERCENT[1])

    @property
    def sizes(self) -> Sizes | None:
        """What a doubt about sizes compares. Stating it as `kept_sizes` settles that doubt."""
        measured = self.invasive_size_mm if self.invasive_size_method == "measured" else None
        return _sizes(self.findings, measured, self.percent)


def make_report(
    slides: Iterable[SlideMeasures],
    findings: Findings | None = None,
    case: str = "",
    damage: Iterable[str] = (),
    spot_check: CheckSummary | None = None,
) -> Report:
    """Pool the slides as one tumour. A slide that is there twice counts once.

    `damage` is that of the case and of its included slides' reviews.
    """
    findings = findings or Findings()
    unique = _once_each(map(_legibly, slides))
    counted = [slide for slide in unique if slide.included]
    areas = _pooled([slide.areas_mm2 for slide in counted])
    measured = rules.shares(areas)
    proposed = rules.in_steps(measured) if measured else None
    percent = findings.percent or proposed
    present = findings.present_below_5 if findings.percent else [p for p in PATTERNS if areas[p]]
    predominant, grade, doubts = decide(counted, areas, findings)
    if damaged := [Doubt(topic="damaged", text=text) for text in dict.fromkeys(damage)]:
        predominant, grade, doubts = None, None, damaged + doubts
    if contradicted := about_check(spot_check, grade, findings):
        grade, doubts = None, [*doubts, contradicted]
    ungraded = why_ungraded(findings)
    if not ungraded and grade is None and not doubts and percent:
        ungraded = "purely lepidic"
    size = by_hand = _measured_size(findings, counted)
    if findings.invasive_line and by_hand is None:
        text = "The invasive size was measured on a slide that is not counted."
        doubts.append(Doubt(topic="ruler", text=text))
    if sizes := _sizes(findings, by_hand, percent):
        doubts += about_sizes(sizes, findings)
    if size is None and findings.total_size_mm and percent and not doubts:
        size = round(findings.total_size_mm * (100 - percent[Label.LEPIDIC]) / 100, 1) or None
    tissue = math.fsum(slide.tissue_mm2 for slide in counted)
    blank = math.fsum(slide.not_analysed_mm2 + slide.unread_mm2 for slide in counted)
    return Report(
        case=legible(case),
        percent=percent,
        present_below_5=sorted(
            (p for p in present if percent and percent.get(p) == 0), key=lambda label: label.text
        ),
        predominant=predominant,
        icd_o=rules.ICD_O[predominant] if predominant and not findings.mucinous else None,
        grade=grade,
        ungraded_because=ungraded,
        doubts=doubts,
        invasive_size_mm=size,
        invasive_size_method=(
            None if size is None else "estimated" if by_hand is None else "measured"
        ),
        coverage=max(0, 1 - blank / tissue) if tissue else 0,
        areas_mm2=areas,
        measured_percent=measured_percent(areas),
        proposed_percent=proposed,
        model_percent=measured_percent(_pooled([slide.model_areas_mm2 for slide in counted])),
        findings=findings,
        slides=unique,
        spot_check=spot_check,
    )


def measured_percent(areas: Mapping[Label, float]) -> dict[Label, float] | None:
    exact = rules.shares(areas)
    return {label: round(float(share), 3) for label, share in exact.items()} if exact else None


def _once_each(slides: Iterable[SlideMeasures]) -> list[SlideMeasures]:
    unique: dict[str, SlideMeasures] = {}
    for slide in slides:
        key = slide.fingerprint or slide.name
        if slide.included or key not in unique:
            unique[key] = slide
    return list(unique.values())


def _legibly(slide: SlideMeasures) -> SlideMeasures:
    texts = {"name": slide.name, "problem": slide.problem, "model": slide.model}
    return slide.model_copy(update={key: text and legible(text) for key, text in texts.items()})


def _measured_size(findings: Findings, counted: Sequence[SlideMeasures]) -> float | None:
    if (line := findings.invasive_line) is None:
        return findings.invasive_size_mm
    mpp = next((slide.mpp for slide in counted if slide.fingerprint == line.slide), None)
    return line.length_mm(mpp) if mpp else None


def _sizes(
    findings: Findings, invasive_mm: float | None, percent: Mapping[Label, int] | None
) -> Sizes | None:
    if findings.total_size_mm and invasive_mm is not None and percent:
        return Sizes(findings.total_size_mm, invasive_mm, percent[Label.LEPIDIC])
    return None


def _pooled(areas: Sequence[Mapping[Label, float]]) -> dict[Label, float]:
    return {label: round(math.fsum(a.get(label, 0) for a in areas), 6) for label in CLASSES}
