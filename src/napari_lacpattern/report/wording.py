"""A report in words. The window and every kind of file say the same things through this."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from napari_lacpattern.classes import CLASSES, HIGH_GRADE, PATTERNS, TUMOUR_CLASSES, Label
from napari_lacpattern.report import rules
from napari_lacpattern.report.decisions import listed, why_ungraded
from napari_lacpattern.report.findings import STATED
from napari_lacpattern.report.measures import SlideMeasures
from napari_lacpattern.report.report import Report
from napari_lacpattern.report.spot_check.summary import CheckSummary
from napari_lacpattern.review.seen import LEAST_POWER

TITLE = "Lung adenocarcinoma: growth patterns"
_UNDECIDED = "To be decided"
_CONVENTIONS = {
    "territory": "each pattern's territory, with its stroma and lumina",
    "structures": "glands and papillae, without the stroma and spaces between them",
    "cells": "the tumour cells, without lumina or stroma",
    "unknown": "outlines whose convention the model does not state",
}
_GRADES = {1: "well differentiated", 2: "moderately differentiated", 3: "poorly differentiated"}


def status(report: Report) -> str:
    signature = report.signature
    if signature is None:
        return "Provisional: not signed"
    signed = f"Signed by {signature.name} on {signature.time:%Y-%m-%d at %H:%M (UTC%z)}"
    amended = f". Version {signature.version}, amended: {signature.reason}"
    return signed + amended * (signature.version > 1)


def share(report: Report, label: Label) -> str:
    if report.percent is None:
        return "–"
    return "present, <5%" if label in report.present_below_5 else f"{report.percent[label]}%"


def tenths(percent: Mapping[Label, float] | None, label: Label) -> str:
    return f"{percent[label]:.1f}%" if percent else "–"


def coverage(fraction: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{int(round(fraction * 100, 9))}%"


def headline(report: Report) -> dict[str, str]:
    subtype = None
    if report.findings.mucinous:
        subtype = "Mucinous"
    elif report.predominant:
        subtype = f"{report.predominant.title} (ICD-O {report.icd_o})"
    elif not report.percent and not any(map(report.areas_mm2.get, TUMOUR_CLASSES)):
        subtype = "No tumour mapped"
    grade = report.ungraded_because and f"Not graded ({report.ungraded_because})"
    if report.grade:
        grade = f"{report.grade}, {_GRADES[report.grade]}"
    lines = {"Predominant subtype": subtype or _UNDECIDED, "IASLC grade": grade or _UNDECIDED}
    if report.percent:
        lines["High-grade patterns"] = f"{rules.high_grade(report.percent)}%"
    return lines


def in_brief(report: Report) -> str:
    """For a report with nothing left to decide."""
    subtype = report.predominant.text if report.predominant else "no subtype"
    grade = f"grade {report.grade}" if report.grade else "not graded"
    return f"{subtype}, {grade}{' (your percentages)' if report.findings.percent else ''}"


def present(report: Report) -> list[Label]:
    """The patterns that the report names, largest first."""
    percent = report.percent or {}
    named = [p for p in PATTERNS if percent.get(p) or p in report.present_below_5]
    return sorted(named, key=lambda label: -percent[label])


def patterns(report: Report) -> str:
    return "; ".join(f"{label.text} {share(report, label)}" for label in present(report))


def specimen(report: Report) -> dict[str, str]:
    findings, lines = report.findings, {}
    if findings.specimen:
        therapy = "after therapy" if findings.prior_therapy else "no prior therapy"
        lines["Specimen"] = f"{findings.specimen.capitalize()}, {therapy}"
    if findings.total_size_mm:
        lines["Total size"] = f"{findings.total_size_mm:g} mm"
    if report.invasive_size_mm is not None:
        estimated = report.invasive_size_method == "estimated"
        how = "estimated as total size × non-lepidic share" if estimated else "measured"
        lines["Invasive size"] = f"{report.invasive_size_mm:g} mm ({how})"
    return lines | stated(report)


def stated(report: Report) -> dict[str, str]:
    """What is not stated is left out, so that it cannot be read as absent."""
    values = {title: getattr(report.findings, name) for name, title in STATED.items()}
    return {title: value for title, value in values.items() if value}


def seen(report: Report) -> str:
    """Nothing, for a case that was never opened in a window."""
    counted = [slide for slide in report.slides if slide.included and not slide.problem]
    if all(slide.seen is None for slide in counted):
        return ""
    areas = [sum(slide.areas_mm2.get(c, 0) for c in TUMOUR_CLASSES) for slide in counted]
    weights = areas if any(areas) else [slide.tissue_mm2 for slide in counted]
    part = sum((slide.seen or 0) * mm2 for slide, mm2 in zip(counted, weights, strict=True))
    unopened = sum(slide.seen is None for slide in counted)
    return (
        f"{coverage(part / sum(weights))} of the {'mapped tumour' if any(areas) else 'tissue'} "
        f"was on screen at {LEAST_POWER}× or more."
        + f" Slides never opened: {unopened} of {len(counted)}."
        * bool(unopened)
    )


def slide_line(slide: SlideMeasures) -> str:
    if not slide.included:
        return "excluded from the case"
    if slide.problem:
        return f"{slide.state}, not counted: {slide.problem}"
    patterns = sum(slide.areas_mm2[label] for label in PATTERNS)
    return (
        f"{slide.state}; {slide.tissue_mm2:.1f} mm² of tissue, {patterns:.1f} mm² of patterns, "
        f"{slide.corrected_mm2:.1f} mm² corrected or accepted"
        + f", {coverage(slide.seen or 0)} seen" * (slide.seen is not None)
        + "".join(f"; not read: {part}" for part in slide.left_out)
    )


def check_points(check: CheckSummary) -> str:
    by = f" by {check.reader}" * bool(check.reader)
    unsure = f", and {check.cannot_tell} more that could not be told" * bool(check.cannot_tell)
    return (
        f"{check.points} random point{'s' * (check.points > 1)}{by}{unsure}. The map agreed at "
        f"{check.agreed}, which stands for {check.agreement} of the tissue."
    )


def check_standing(report: Report) -> str:
    check = report.spot_check
    if check is None or why_ungraded(report.findings):
        return ""
    if check.settled_grade:
        return f"The spot check settles the grade as {check.settled_grade}."
    if check.standing == "too close":
        return "By the spot check, the grade is too close to call."
    return "The spot check has not settled the grade."


def check_rows(report: Report) -> list[list[str]]:
    """Each estimate with its interval, and the map's figure."""
    check, measured = report.spot_check, report.measured_percent
    if check is None:
        return []
    high_grade = f"{sum(measured[p] for p in HIGH_GRADE):.1f}%" if measured else "–"
    rows = [
        *([p.title, str(check.patterns[p]), tenths(measured, p)] for p in PATTERNS),
        ["High-grade", str(check.high_grade), high_grade],
    ]
    return [[name, share if check.has_patterns else "–", mapped] for name, share, mapped in rows]


def check_notes(report: Report) -> list[str]:
    if report.spot_check is None:
        return []
    caveat = "Brackets hold 95% intervals, which cover sampling and not the reader's judgement."
    return [*filter(None, [check_points(report.spot_check), check_standing(report), caveat])]


def notes(report: Report, *, with_models: bool = True) -> list[str]:
    findings, counted = report.findings, [slide for slide in report.slides if slide.included]
    said = []
    if any(slide.synthetic for slide in counted):
        said.append("SYNTHETIC: this case holds a drawn slide, which is not patient material.")
    if not findings.specimen and not report.ungraded_because:
        said.append("The grade assumes an untreated resection of a non-mucinous tumour.")
    if report.predominant is Label.ACINAR and report.percent and report.percent[Label.CRIBRIFORM]:
        said.append("Cribriform is counted with acinar to name the subtype.")
    if findings.percent:
        check = report.spot_check
        adopted = check and check.has_patterns and check.in_steps() == findings.percent
        source = ", and are the spot check's estimates" if adopted else ""
        said.append(f"The percentages were set by the pathologist{source}.")
    elif findings.kept_rounded and findings.kept_rounded == report.percent:
        said.append("The pathologist chose to grade by the rounded percentages.")
    if findings.looked_for:
        said.append(f"The pathologist looked for {listed(findings.looked_for)} growth.")
    said.append(f"The map covers {coverage(report.coverage)} of the tissue that was scanned.")
    said += filter(None, [seen(report)])
    if conventions := dict.fromkeys(_CONVENTIONS[s.outlines] for s in counted if s.outlines):
        said.append(f"Measured shares are of {'; on other slides, of '.join(conventions)}.")
    apart = [
        f"{c.title.lower()} {report.areas_mm2[c]:.1f} mm²"
        for c in CLASSES[7:]
        if report.areas_mm2[c]
    ]
    if apart:
        said.append(f"Not in the percentages: {'; '.join(apart)}.")
    models = dict.fromkeys((slide.model, slide.model_hash) for slide in counted if slide.model)
    said += [f"Model: {name}; hash {digest}." for name, digest in models if with_models]
    return said + report.suggestions


def page(report: Report, files: Mapping[str, bytes]) -> dict[str, Any]:
    """All that a laid-out report shows, as plain strings and numbers."""

    def file(name: str) -> str | None:
        return name if name in files else None

    return {
        "title": TITLE,
        "case": report.case,
        "signed": report.signature is not None,
        "status": status(report),
        "notice": report.notice,
        "headline": list(headline(report).items()),
        "specimen": list(specimen(report).items()),
        "doubts": report.needs_decision,
        "columns": [
            "Pattern",
            "Model",
            "Corrected",
            "Area",
            "Signed" if report.signature else "Proposed",
        ],
        "patterns": [
            {
                "name": label.title,
                "colour": label.colour,
                "percent": report.percent[label] if report.percent else 0,
                "values": [
                    tenths(report.model_percent, label),
                    tenths(report.measured_percent, label),
                    f"{report.areas_mm2[label]:.1f} mm²",
                    share(report, label),
                ],
                "field": file(f"field-{label.text}.jpg"),
            }
            for label in PATTERNS
        ],
        "check": {"rows": check_rows(report), "notes": check_notes(report)},
        "legend": [{"name": c.title, "colour": c.colour} for c in CLASSES if report.areas_mm2[c]],
        "slides": [
            {"name": s.name, "line": slide_line(s), "map": file(f"map-{s.fingerprint}.jpg")}
            for s in report.slides
        ],
        "notes": notes(report),
    }
