"""Data sets: `images/`, `masks/` with the same stems, and `dataset.json`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from PIL import Image
from pydantic import BaseModel, BeforeValidator, Field

from napari_lacpattern.annotations.transfer import Source, export_annotations, exported_cells
from napari_lacpattern.classes import CLASSES, ClassName
from napari_lacpattern.errors import UserError
from napari_lacpattern.files import readable_up_to, replacing, require_free_folder
from napari_lacpattern.geometry import Box
from napari_lacpattern.inference.cells import BY_A_PERSON, LABEL_BITS, STATE_BITS, State
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.review.review import Review
from napari_lacpattern.slide.pixel_size import parse_mpp

DESCRIPTION = "dataset.json"
FORMAT = 1


_IMAGE_UM = 768
_ORIGINS = {State.FINAL: "model", **BY_A_PERSON}


def _typed_mpp(value: object) -> float:
    try:
        return parse_mpp(value)
    except UserError as error:
        raise ValueError(str(error)) from error


class SlideRecord(BaseModel):
    name: str = ""
    case: str | None = None
    synthetic: bool = False
    model: str | None = None
    edits: list[dict[str, str]] = []


class Description(BaseModel):
    """Only `mpp` and `classes` are needed. Mask values that `classes` does not list are ignored."""

    format: Annotated[int, readable_up_to(FORMAT)] = FORMAT
    mpp: Annotated[float, BeforeValidator(_typed_mpp)]
    classes: dict[Annotated[int, Field(ge=0, le=65535)], ClassName] = Field(min_length=1)
    outlines: Literal["territory", "cells", "unknown"] = "unknown"
    origins: dict[int, str] = {}
    """What the values of the images in `origins/` mean."""
    slides: dict[str, SlideRecord] = {}
    images: dict[str, dict[str, Any]] = {}
    """By stem: `slide`, a key of `slides`, and where on it the image lies."""


def write_dataset(
    folder: Path,
    reviews: Iterable[Review],
    *,
    source: Source = "corrections",
    mpp: float = 1.0,
    progress: Progress = silent,
) -> int:
    """Write the labelled parts of slides, and return the number of images."""
    require_free_folder(folder)
    description = Description(
        mpp=mpp,
        classes={label.value: label for label in CLASSES},
        outlines="territory",
        origins={int(state): name for state, name in _ORIGINS.items()},
    )
    with replacing(folder) as scratch:
        for part in ("images", "masks", "origins"):
            (scratch / part).mkdir(parents=True)
        for review in reviews:
            _write_slide(scratch, review, source, description, progress)
        if not description.images:
            raise UserError(f"{folder}: nothing to export; the slides have no {source}")
        (scratch / DESCRIPTION).write_text(description.model_dump_json(indent=1), encoding="utf-8")
    return len(description.images)


def _write_slide(
    folder: Path, review: Review, source: Source, description: Description, progress: Progress
) -> None:
    slide, grid, mpp = review.slide, review.grid, description.mpp
    cells = exported_cells(review, source)
    description.slides[slide.fingerprint] = SlideRecord(
        name=slide.path.name,
        case=review.workspace.case_of(slide.fingerprint),
        synthetic=slide.is_synthetic,
        model=review.mapper.info.title if review.mapper.info else None,
        edits=[
            {"time": e.time, "author": e.author, "action": e.action} for e in review.history.edits
        ],
    )
    if cells.any():
        export_annotations(
            review, folder / "annotations" / f"{slide.fingerprint[:12]}.geojson", "geojson", source
        )
    boxes = [
        box
        for box in Box.of(slide.shape_at(mpp / slide.require_mpp())).tiles(round(_IMAGE_UM / mpp))
        if cells[grid.box_of(box.rect(mpp)).slices].any()
    ]
    for box in tracked(boxes, f"Writing {slide.path.name}", progress):
        mask = grid.resample(cells, box, mpp)
        stem = f"{slide.fingerprint[:12]}_{box.top}_{box.left}"
        parts = {
            "images": slide.read(box, mpp),
            "masks": mask & LABEL_BITS,
            "origins": mask & STATE_BITS,
        }
        for part, pixels in parts.items():
            Image.fromarray(pixels).save(folder / part / f"{stem}.png", compress_level=1)
        where = box.rect(mpp)
        description.images[stem] = {
            "slide": slide.fingerprint,
            "x_um": where.left,
            "y_um": where.top,
        }
