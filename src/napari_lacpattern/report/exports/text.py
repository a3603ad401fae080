"""Plain text: the whole record, or the findings alone for a laboratory system."""

from __future__ import annotations

from napari_lacpattern.report import wording
from napari_lacpattern.report.report import Report


def as_findings(report: Report) -> str:
    """It names no file, case or model. The words of a doubt may name a slide, so they stay out."""
    patterns = {label.title: wording.share(report, label) for label in wording.present(report)}
    facts = wording.headline(report), patterns, wording.specimen(report)
    undecided = f"Not final. Points still to be decided: {len(report.doubts)}."
    paragraphs = [
        [wording.TITLE, wording.status(report), *[undecided] * bool(report.doubts)],
        *([f"{name}: {value}" for name, value in lines.items()] for lines in facts if lines),
        [*wording.notes(report, with_models=False), report.notice],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs) + "\n"


def as_text(report: Report) -> str:
    facts = wording.headline(report) | wording.specimen(report)
    sections = {
        "Growth patterns": [
            f"{label.title}: {wording.share(report, label)} "
            f"(measured {wording.tenths(report.measured_percent, label)})"
            for label in wording.present(report)
        ],
        "Spot check": [
            *(
                f"{name}: {share}; map {mapped}"
                for name, share, mapped in wording.check_rows(report)
            ),
            *wording.check_notes(report),
        ],
        "To be decided by the pathologist": report.needs_decision,
        "Slides": [f"{slide.name}: {wording.slide_line(slide)}" for slide in report.slides],
    }
    paragraphs = [
        [wording.TITLE, *[f"Case: {report.case}"] * bool(report.case), wording.status(report)],
        [f"{name}: {value}" for name, value in facts.items()],
        *[
            [f"{name}:", *(f"  {line}" for line in lines)]
            for name, lines in sections.items()
            if lines
        ],
        [*wording.notes(report), report.notice],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs) + "\n"
