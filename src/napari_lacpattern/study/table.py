"""A study's table: one row a case, and the same columns in every row."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from napari_lacpattern.classes import HIGH_GRADE, PATTERNS, Label
from napari_lacpattern.report import rules, signing
from napari_lacpattern.report.case import Case
from napari_lacpattern.report.report import Report, measured_percent
from napari_lacpattern.study import worklist


class Result(NamedTuple):
    percent: Mapping[Label, float] | None = None
    predominant: Label | None = None
    grade: int | None = None


def of_the_model(draft: Report) -> Result:
    """By the base model's unrounded shares alone, if it has mapped all of every slide."""
    slides = [slide for slide in draft.slides if slide.included]
    for slide in slides:
        is_whole = math.isclose(sum(slide.model_areas_mm2.values()), slide.tissue_mm2, abs_tol=2e-5)
        if slide.problem or slide.provisional_mm2 or not is_whole:
            return Result()
    areas = {p: math.fsum(slide.model_areas_mm2.get(p, 0) for slide in slides) for p in PATTERNS}
    if (shares := rules.shares(areas)) is None:
        return Result()
    leaders = rules.leaders(shares)
    grades = {rules.grade(shares, leader) for leader in leaders}
    return Result(
        measured_percent(areas),
        leaders.pop() if len(leaders) == 1 else None,
        grades.pop() if len(grades) == 1 else None,
    )


def row_of(case: Case, problems: Sequence[str] = ()) -> dict[str, object]:
    """The reader's last signed version or, with none, their draft."""
    draft = case.report()
    state, signed = worklist.note(case, draft), signing.signed_reports(case)
    report, alone = signed[-1] if signed else draft, of_the_model(draft)
    slides = [slide for slide in report.slides if slide.included]
    unread = [f"{s.name}: {s.problem}" for s in draft.slides if s.included and s.problem]
    problems = list(dict.fromkeys([*problems, *unread]))
    bases = [case.workspace.model_of(member.key) for member in case.members if member.included]
    models = [base for base in bases if base]
    signature, check = report.signature, report.spot_check
    return {
        "case": case.name,
        "status": "signed" if signed else "failed" if problems else state,
        **_shares(report.percent, "{}"),
        "predominant": _cell(report.predominant),
        "grade": report.grade,
        "model_grade": alone.grade,
        "model_predominant": _cell(alone.predominant),
        "model_lacks": _cell(sorted({label for model in models for label in model.lacks})),
        "model": "; ".join(sorted({model.title for model in models})),
        "model_hash": "; ".join(sorted({model.digest for model in models})),
        **_shares(report.measured_percent, "{}_measured"),
        **_shares(alone.percent, "model_{}"),
        "present_below_5": _cell(report.present_below_5),
        "slides": len(slides),
        "tissue_mm2": round(sum(slide.tissue_mm2 for slide in slides), 6),
        "patterns_mm2": round(sum(report.areas_mm2[label] for label in PATTERNS), 6),
        "corrected_mm2": round(sum(slide.corrected_mm2 for slide in slides), 6),
        "invasive_size_mm": report.invasive_size_mm,
        "invasive_size_method": report.invasive_size_method,
        **_findings(report),
        "spot_check_points": check and check.points,
        **{
            f"spot_check_high_grade_{part}": check and getattr(check.high_grade, part)
            for part in ("percent", "low", "high")
        },
        "reader": case.workspace.reader,
        "signed_by": signature and signature.name,
        "signed_at": signature and signature.time.isoformat(),
        "signed_version": signature and signature.version,
        "changed_since_signing": _cell(state != "signed") if signed else None,
        "ungraded_because": report.ungraded_because,
        "needs_decision": " ".join(report.needs_decision),
        "problem": "; ".join(problems),
    }


def _shares(percent: Mapping[Label, float] | None, column: str) -> dict[str, object]:
    high_grade = round(sum(percent[label] for label in HIGH_GRADE), 3) if percent else None
    shares = {label.text: percent[label] if percent else None for label in PATTERNS}
    return {column.format(k): value for k, value in (shares | {"high_grade": high_grade}).items()}


def _findings(report: Report) -> dict[str, object]:
    """One that has the name of a result is what was `stated_` for that."""
    return {
        f"stated_{name}" if name in Report.model_fields else name: _cell(value)
        for name, value in report.findings.model_dump(mode="json").items()
    }


def _cell(value: Any) -> object:
    if isinstance(value, Label):
        return value.text
    if isinstance(value, bool):
        return str(value).upper()  # As both R and Excel spell it.
    if isinstance(value, dict):
        return "; ".join(f"{key}={_cell(item)}" for key, item in value.items())
    return " ".join(str(_cell(item)) for item in value) if isinstance(value, list) else value
