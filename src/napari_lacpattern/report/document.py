"""A case's report together with its pictures."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from PIL import Image

from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.inference.analysis import in_parallel
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.report import pictures
from napari_lacpattern.report.measures import SlideMeasures, measure
from napari_lacpattern.report.report import Report, make_report
from napari_lacpattern.report.spot_check.record import summary_of
from napari_lacpattern.review.pins import pins_of
from napari_lacpattern.slide.slide import UnreadError

if TYPE_CHECKING:
    from napari_lacpattern.report.case import Case, Member


@dataclass(frozen=True)
class Document:
    report: Report
    files: dict[str, bytes] = field(default_factory=dict)
    """`map-FINGERPRINT.jpg` and `field-PATTERN.jpg`, and for a sign-off `cells-FINGERPRINT.png`."""


def compile_document(
    case: Case, progress: Progress = silent, *, illustrated: bool = False, with_cells: bool = False
) -> Document:
    """Read each slide's review as it stands. A slide that cannot be read is reported as such."""
    files: dict[str, bytes] = {}
    damage: list[str] = []
    spots: dict[Label, list[tuple[pictures.Spot, Member]]] = {label: [] for label in PATTERNS}
    side = pictures.map_side(sum(member.included for member in case.members))

    def read(member: Member) -> SlideMeasures:
        try:
            review = member.open(case.workspace)
        except UserError as error:
            return member.failure(error)
        with review:
            measures = measure(review).model_copy(update={"included": member.included})
            key = measures.fingerprint
            damage.extend(review.damage if member.included else [])
            if with_cells and member.included:
                files[f"cells-{key}.png"] = pictures.encoded(Image.fromarray(review.cells), "PNG")
            if illustrated and member.included:
                with contextlib.suppress(UnreadError):
                    files[f"map-{key}.jpg"] = pictures.encoded(pictures.map_picture(review, side))
                for label in filter(measures.areas_mm2.get, PATTERNS):
                    spots[label].append((pictures.deepest_spot(review, label), member))
                pinned = {pin.shows: pin for pin in pins_of(review)}
                for label in filter(pinned.get, PATTERNS):
                    centre = pinned[label].points(review.slide.require_mpp())[0]
                    spots[label].append((pictures.Spot(math.inf, centre), member))
            return measures

    case.recognise()
    slides = in_parallel(read, case.members, "Reading slides", progress)
    check = summary_of(case.workspace, [member.key for member in case.members if member.included])
    report = make_report(slides, case.findings, case.name, case.damage + sorted(damage), check)
    for label, found in spots.items():
        if found and report.percent and (report.percent[label] or label in report.present_below_5):
            spot, member = max(found, key=lambda item: (item[0], item[1].key))
            with member.open_slide(case.workspace) as slide, contextlib.suppress(UnreadError):
                picture = pictures.field_picture(slide, spot.centre)
                files[f"field-{label.text}.jpg"] = pictures.encoded(picture)
    return Document(report, files)
