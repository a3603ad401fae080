"""Between a review and annotation files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import shapely
from shapely import affinity

from napari_lacpattern.annotations.formats import read_annotations, write_annotations
from napari_lacpattern.annotations.labels import UnknownLabelsError, map_labels
from napari_lacpattern.annotations.raster import to_mask, to_region
from napari_lacpattern.annotations.shapes import Remark
from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Bytes, Patch, Rect
from napari_lacpattern.inference.cells import LABEL_BITS, State
from napari_lacpattern.review.pins import pins_of
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.totals import classes_in
from napari_lacpattern.slide.slide import Slide

Source = Literal["corrections", "map"]

_MAX_OFF_SLIDE = 0.25


class Import(NamedTuple):
    """What a file would add to a review."""

    name: str
    patch: Patch
    labels: Bytes
    classes: dict[str, Label | None]
    tissue_mm2: float
    glass_mm2: float
    skipped: int
    detections: int

    def apply(self, review: Review) -> None:
        review.correct(f"Import {self.name}", self.patch, self.labels, State.IMPORTED)

    def __str__(self) -> str:
        labels = ", ".join(
            f"{k!r} as {v.text}" if v else f"{k!r} skipped" for k, v in self.classes.items()
        )
        notes = [f"Imported {self.tissue_mm2:.2f} mm² of tissue: {labels}."]
        notes += [f"Left out {self.glass_mm2:.2f} mm² of glass."] * (self.glass_mm2 >= 0.005)
        notes += [f"Skipped {self.skipped} objects with no area."] * bool(self.skipped)
        notes += [f"Skipped {self.detections} cells and other detections."] * bool(self.detections)
        return " ".join(notes)


def import_annotations(
    review: Review, path: Path, chosen: Mapping[str, Label | None] | None = None
) -> Import:
    """Add a file's outlines as one edit."""
    (found := read_import(review, path, chosen)).apply(review)
    return found


def read_import(
    review: Review, path: Path, chosen: Mapping[str, Label | None] | None = None
) -> Import:
    """Where classes overlap, the smaller outline wins."""
    annotations = read_annotations(path)
    try:
        classes = map_labels(annotations.outlines, chosen or {})
    except UnknownLabelsError:
        raise
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    slide, grid = review.slide, review.grid
    x, y = _origin(slide, annotations.format)
    parts = [
        (affinity.translate(outline, x, y), label)
        for name, outlines in annotations.outlines.items()
        if (label := classes[name])
        for outline in outlines
    ]
    if not parts:
        found = f", only {annotations.detections} cells and other detections"
        raise UserError(f"{path}: no outlines to import{found * bool(annotations.detections)}")
    on_slide = shapely.box(0, 0, slide.width, slide.height)
    outlines = [outline for outline, _ in parts]
    inside = shapely.area(shapely.intersection(outlines, on_slide))
    if not inside.all() or inside.sum() < (1 - _MAX_OFF_SLIDE) * shapely.area(outlines).sum():
        raise UserError(f"{path}: outlines lie off {slide.path.name}; is it another slide's file?")

    cell_px = grid.cell_um / slide.require_mpp()
    labels = np.zeros(grid.shape, np.uint8)
    # Of two equal outlines, the one that names a pattern says more than "tumour".
    for part, label in sorted(parts, key=lambda item: (-item[0].area, item[1] != Label.TUMOUR)):
        box = Rect(*part.bounds).cells(cell_px).clipped(grid.box)
        local = affinity.translate(part, -box.left * cell_px, -box.top * cell_px)
        labels[box.slices][to_mask(local, box.shape, cell_px)] = label
    drawn = labels > 0
    patch = Patch.trimmed(grid.box, drawn & review.tissue)
    if not patch:
        raise UserError(f"{path}: no outline covers tissue of {slide.path.name}")
    tissue_mm2 = int(patch.mask.sum()) * grid.cell_mm2
    glass_mm2 = int(drawn.sum()) * grid.cell_mm2 - tissue_mm2
    counts = tissue_mm2, glass_mm2, annotations.skipped, annotations.detections
    return Import(path.name, patch, labels[patch.box.slices], classes, *counts)


def exported_cells(review: Review, source: Source) -> Bytes:
    """The cells that an export holds: a person's, or with `map` the model's final ones too."""
    cells = review.cells.copy()
    cells[cells < (State.DRAWN if source == "corrections" else State.FINAL)] = 0
    return cells


def exported_regions(
    review: Review, format: str, source: Source
) -> dict[Label, shapely.MultiPolygon]:
    """The outlines of `exported_cells`, in the pixels of this format."""
    labels = exported_cells(review, source) & LABEL_BITS
    x, y = _origin(review.slide, format)
    cell_px = review.grid.cell_um / review.slide.require_mpp()
    return {
        label: affinity.translate(to_region(labels == label.value, cell_px), -x, -y)
        for label in classes_in(labels)
    }


def export_annotations(
    review: Review, path: Path, format: str, source: Source = "corrections", *, force: bool = False
) -> None:
    """Without `force`, somebody's own file at `path` raises `NotReplacedError`."""
    mpp, (left, top) = review.slide.require_mpp(), _origin(review.slide, format)
    remarks = [
        Remark(pin.title(mpp), [(x - left, y - top) for x, y in pin.points_px])
        for pin in pins_of(review)
    ]
    if not (regions := exported_regions(review, format, source)) and not remarks:
        raise UserError(f"{review.slide.path}: nothing to export; it has no {source}")
    write_annotations(path, format, regions, mpp=mpp, remarks=remarks, force=force)


def _origin(slide: Slide, format: str) -> tuple[int, int]:
    """QuPath crops a slide to its scanned area, and its files do not say so."""
    return slide.reader.scan_origin_px if format == "geojson" else (0, 0)
