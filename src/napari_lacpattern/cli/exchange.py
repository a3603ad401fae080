"""`import` and `export`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from napari_lacpattern.annotations.dataset import write_dataset
from napari_lacpattern.annotations.formats import FORMATS, require_annotations_replaceable
from napari_lacpattern.annotations.labels import UnknownLabelsError
from napari_lacpattern.annotations.transfer import (
    export_annotations,
    exported_cells,
    import_annotations,
)
from napari_lacpattern.classes import Label, parse_class
from napari_lacpattern.cli.console import complain, printable
from napari_lacpattern.cli.inputs import named_slides
from napari_lacpattern.errors import UserError
from napari_lacpattern.inference.cells import State
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.pixel_size import parse_mpp
from napari_lacpattern.store import cases
from napari_lacpattern.study import worklist


def import_file(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    chosen = dict(map(_choice, arguments.map))
    with Review.open(workspace, arguments.slide, arguments.mpp) as review:
        try:
            print(printable(str(import_annotations(review, arguments.annotations, chosen))))
        except UnknownLabelsError as error:
            hint = "give each --map LABEL=CLASS, or LABEL=skip"
            raise UserError(f"{arguments.annotations}: {error}; {hint}") from error
        holders = cases.holding(workspace.database, review.slide.fingerprint)
    for case in (Case(workspace, case_id=case_id) for case_id in holders):
        worklist.note(case, case.report())


def export(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    out, format, source = Path(arguments.out), arguments.format, arguments.source
    paths = named_slides(workspace, arguments.slides, arguments.mpp)
    if format not in (*FORMATS, "dataset"):
        raise UserError(f"--format {format}: use one of {', '.join(FORMATS)}, dataset")

    def reviews() -> Iterator[tuple[Path, Review]]:
        for path in paths:
            with Review.open(workspace, path) as review:
                if len(paths) > 1 and not exported_cells(review, source).any():
                    complain(f"{path}: left out; it has no {source}")
                    continue
                lacking = review.totals.mm2(State.WAITING, State.UNREAD, State.PROVISIONAL)
                yield path, review
                if source == "map" and lacking:
                    complain(f"{path}: {lacking:.1f} mm² has no final label yet, and is left out")

    if format == "dataset":
        count = write_dataset(
            out,
            (review for _, review in reviews()),
            source=source,
            mpp=parse_mpp(arguments.image_mpp),
            keep_names=arguments.keep_names,
            progress=progress,
        )
        print(f"Wrote {count} images to {out}")
        return
    targets, target = _targets(workspace, paths, arguments.out, FORMATS[format].suffix), None
    for path in paths:  # All are checked before any is written.
        try:
            require_annotations_replaceable(targets[path], force=arguments.force)
        except UserError:
            with Review.open(workspace, path) as review:
                if exported_cells(review, source).any():
                    raise
    for path, review in reviews():
        export_annotations(review, target := targets[path], format, source, force=arguments.force)
        print(printable(f"Wrote {target}"))
    if target is None:
        raise UserError(f"{out}: nothing to export; the slides have no {source}")


def _targets(workspace: Workspace, paths: list[Path], out: str, suffix: str) -> dict[Path, Path]:
    if len(paths) == 1 and not (Path(out).is_dir() or out.endswith(("/", os.sep))):
        return {paths[0]: Path(out)}
    stems, targets = Counter(path.stem.casefold() for path in paths), {}
    for path in paths:
        stem = path.stem
        if stems[stem.casefold()] > 1:
            with workspace.open_slide(path) as slide:
                stem += f"-{slide.fingerprint[:8]}"
        targets[path] = Path(out, stem + suffix)
    return targets


def _choice(text: str) -> tuple[str, Label | None]:
    label, separator, name = text.rpartition("=")
    try:
        if not separator:
            raise ValueError("expected LABEL=CLASS")
        return label, None if name.strip().lower() == "skip" else parse_class(name)
    except ValueError as error:
        raise UserError(f"--map {text}: {error}") from error
