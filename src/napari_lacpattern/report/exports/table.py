"""CSV: a row for each slide, and one for the pooled case."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping, Sequence

from napari_lacpattern.classes import CLASSES, PATTERNS, Label
from napari_lacpattern.errors import legible
from napari_lacpattern.report import wording
from napari_lacpattern.report.findings import STATED
from napari_lacpattern.report.report import Report, make_report, measured_percent
from napari_lacpattern.report.spot_check.summary import CheckSummary


def as_csv(report: Report) -> bytes:
    """Only the pooled row has rounded percentages and a grade: a tumour is rounded once."""
    rows: list[dict[str, object]] = [
        {
            "row": "slide",
            "case": report.case,
            "slide": slide.name,
            "status": slide.state if slide.included else "excluded",
            "tissue_mm2": slide.tissue_mm2,
            "coverage": make_report([slide]).coverage,
            **_areas(slide.areas_mm2),
            "model": slide.model,
            "model_hash": slide.model_hash,
            "needs_decision": slide.problem,
            "seen": slide.seen,
        }
        for slide in report.slides
    ]
    tissue = round(sum(slide.tissue_mm2 for slide in report.slides if slide.included), 6)
    pooled = {"row": "pooled", "case": report.case, "slide": None, "status": wording.status(report)}
    return csv_bytes([*rows, {**pooled, "tissue_mm2": tissue, **result_columns(report)}])


def result_columns(report: Report) -> dict[str, object]:
    return {
        "coverage": report.coverage,
        **_areas(report.areas_mm2),
        **{f"{p.text}_percent": report.percent and report.percent[p] for p in PATTERNS},
        "present_below_5": " ".join(label.text for label in report.present_below_5),
        "predominant": report.predominant and report.predominant.text,
        "icd_o": report.icd_o,
        "grade": report.grade,
        "invasive_size_mm": report.invasive_size_mm,
        "needs_decision": " ".join(report.needs_decision),
        "notes": " ".join([*wording.notes(report), report.notice]),
        **{name: getattr(report.findings, name) for name in STATED},
        **_check_columns(report.spot_check),
    }


def csv_bytes(rows: Sequence[Mapping[str, object]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows[::-1] for key in row)))
    writer.writeheader()
    writer.writerows({key: _as_text(value) for key, value in row.items()} for row in rows)
    return legible(text.getvalue()).encode("utf-8-sig")  # Without the mark, Excel garbles "ü".


def _areas(areas: Mapping[Label, float]) -> dict[str, object]:
    measured = measured_percent(areas)
    return {
        **{f"{label.text}_mm2": areas.get(label) for label in CLASSES},
        **{f"{label.text}_measured_percent": measured and measured[label] for label in PATTERNS},
    }


def _check_columns(check: CheckSummary | None) -> dict[str, object]:
    if check is None:
        return {}
    shares = {"agreement": check.agreement, "high_grade": check.high_grade}
    shares |= {label.text: share for label, share in check.patterns.items()}
    return {
        "spot_check_points": check.points,
        "spot_check_cannot_tell": check.cannot_tell,
        "spot_check_agreed": check.agreed,
        "spot_check_grade": check.settled_grade,
        **{f"spot_check_{name}_{k}": value for name, share in shares.items() for k, value in share},
    }


def _as_text(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
