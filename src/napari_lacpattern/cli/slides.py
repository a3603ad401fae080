"""`info`, `predict` and `cache`."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

from napari_lacpattern.app import cohort
from napari_lacpattern.classes import PATTERNS
from napari_lacpattern.cli.console import complain, print_json, print_table
from napari_lacpattern.cli.inputs import named_slides
from napari_lacpattern.errors import UserError
from napari_lacpattern.files import require_replaceable, write_export
from napari_lacpattern.progress import Progress
from napari_lacpattern.report import wording
from napari_lacpattern.report.case import Case
from napari_lacpattern.report.exports.table import csv_bytes, result_columns
from napari_lacpattern.report.report import make_report
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.formats import is_slide_file, scenes_of
from napari_lacpattern.slide.slide import UnreadError
from napari_lacpattern.store import cases
from napari_lacpattern.study import worklist


def info(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    path: Path = arguments.file
    is_slide = not path.is_file() or is_slide_file(path)
    facts = _slide_facts(workspace, path, arguments.mpp) if is_slide else _annotation_facts(path)
    if arguments.json:
        return print_json(facts)
    labels = [(f"{name!r}", f"{area:,.0f} px²") for name, area in facts.pop("labels", {}).items()]
    return print_table([*facts.items(), *labels])


def predict(arguments: Namespace, workspace: Workspace, progress: Progress) -> int:
    if arguments.out and arguments.out.suffix.lower() != ".csv":
        raise UserError(f"{arguments.out}: the name must end in .csv")
    if arguments.out:
        require_replaceable(arguments.out, force=arguments.force)
    paths, slides = named_slides(workspace, arguments.slides, arguments.mpp), []
    options = {key: getattr(arguments, key) for key in ("votes", "device", "scheduler", "coarse")}
    results = cohort.predict(workspace, paths, arguments.model, progress=progress, **options)
    for path, slide in zip(paths, results, strict=True):
        if slide.problem:
            complain(f"{path}: {slide.problem}")
        for part in slide.left_out:
            complain(f"{path}: not read: {part}")
        slides.append(slide)
    keys = {slide.fingerprint for slide in slides}
    for case_id in {case_id for key in keys for case_id in cases.holding(workspace.database, key)}:
        case = Case(workspace, case_id=case_id)
        if {member.key for member in case.members if member.included} <= keys:
            worklist.note(case, case.report())
    reports = [make_report([slide]) for slide in slides]
    rows = [
        {"slide": s.name, "path": str(path), "status": s.state, "problem": s.problem}
        | ({"tissue_mm2": s.tissue_mm2} | result_columns(r) if s.tissue_mm2 else {})
        for path, s, r in zip(paths, slides, reports, strict=True)
    ]
    if arguments.out:
        write_export(arguments.out, csv_bytes(rows), force=arguments.force)
    if arguments.json:
        print_json({"slides": rows})
    elif any(slide.tissue_mm2 for slide in slides):
        header = ["slide", "status", "mm²", *(label.text for label in PATTERNS), "grade"]
        lines = [
            [
                s.name,
                s.state,
                f"{s.tissue_mm2:.1f}",
                *(wording.share(r, p) for p in PATTERNS),
                r.grade,
            ]
            for s, r in zip(slides, reports, strict=True)
        ]
        print_table([header, *lines])
    return any(slide.problem for slide in slides)


def cache(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    if arguments.clear:
        workspace.cache.clear()
    print(f"{workspace.cache.folder}: {workspace.cache.size / 1e9:.2f} GB")


def _slide_facts(workspace: Workspace, path: Path, mpp: str | None) -> dict[str, Any]:
    with workspace.open_slide(path, mpp, remember=False) as slide:
        facts = {
            "width": slide.width,
            "height": slide.height,
            "mpp": slide.mpp,
            "tissue_mm2": None,
            "downsamples": slide.downsamples,
            "reader": slide.reader.name,
            "fingerprint": slide.fingerprint,
            "synthetic": slide.is_synthetic,
            "scenes": len(scenes_of(path)),
            "left_out": list(slide.left_out),
        }
        try:
            review = Review(workspace, slide)
        except UnreadError:
            raise
        except UserError as error:
            return facts | {"problem": str(error).removeprefix(f"{slide.path}: ")}
        model = review.mapper.info
        return facts | {"tissue_mm2": review.totals.tissue_mm2, "model": model and model.title}


def _annotation_facts(path: Path) -> dict[str, Any]:
    from napari_lacpattern.annotations.formats import read_annotations

    annotations = read_annotations(path)
    labels = {label: region.area for label, region in annotations.regions.items()}
    return {
        "format": annotations.format,
        "skipped": annotations.skipped + annotations.detections,
        "labels": labels,
    }
