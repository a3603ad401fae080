"""Data sets: `images/`, `masks/` with the same stems, and `dataset.json`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from PIL import Image
from pydantic import BaseModel, BeforeValidator, Field

from napari_lacpattern.annotations.formats import annotation_bytes
from napari_lacpattern.annotations.transfer import Source, exported_cells, exported_regions
from napari_lacpattern.classes import CLASSES, ClassName
from napari_lacpattern.errors import UserError
from napari_lacpattern.files import readable_up_to, replacing, require_free_folder
from napari_lacpattern.geometry import Box
from napari_lacpattern.inference.cells import BY_A_PERSON, LABEL_BITS, STATE_BITS, State
from napari_lacpattern.models.card import Outlines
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
    outlines: Outlines = "unknown"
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
    keep_names: bool = False,
    progress: Progress = silent,
) -> int:
    """Write the labelled parts of slides, and return the number of images.

    Without `keep_names`, it holds no text that a person typed or that names a file.
    """
    require_free_folder(folder)
    description = Description(
        mpp=mpp,
        classes={label.value: label for label in CLASSES},
        origins={int(state): name for state, name in _ORIGINS.items()},
    )
    with replacing(folder) as scratch:
        for part in ("images", "masks", "origins", "annotations"):
            (scratch / part).mkdir(parents=True)
        conventions: set[Outlines] = set()
        for review in reviews:
            conventions.add(review.mapper.info.outlines if review.mapper.info else "territory")
            description.slides[review.slide.fingerprint] = _record(review, keep_names)
            _write_slide(scratch, review, source, description, progress)
        description.outlines = conventions.pop() if len(conventions) == 1 else "unknown"
        if not description.images:
            raise UserError(f"{folder}: nothing to export; the slides have no {source}")
        (scratch / DESCRIPTION).write_text(description.model_dump_json(indent=1), encoding="utf-8")
    return len(description.images)


def _record(review: Review, keep_names: bool) -> SlideRecord:
    slide, model = review.slide, review.mapper.info
    edits = [edit for edit in review.history.edits if edit.target != "pins"]
    record = SlideRecord(
        case=review.workspace.case_of(slide.fingerprint),  # A random id, and not its name.
        synthetic=slide.is_synthetic,
        model=model.digest if model else None,
        edits=[{"time": edit.time, "target": edit.target} for edit in edits],
    )
    if keep_names:
        record.name = _as_text(slide.path.name)
        record.model = _as_text(model.title) if model else None
        for entry, edit in zip(record.edits, edits, strict=True):
            entry.update(author=_as_text(edit.author), action=_as_text(edit.action))
    return record


def _as_text(name: str) -> str:
    """JSON cannot hold the bytes of a file name that are not UTF-8."""
    return name.encode(errors="replace").decode()


def _write_slide(
    folder: Path, review: Review, source: Source, description: Description, progress: Progress
) -> None:
    slide, grid, mpp = review.slide, review.grid, description.mpp
    cells = exported_cells(review, source)
    if regions := exported_regions(review, "geojson", source):
        outlines = annotation_bytes("geojson", regions, slide.require_mpp())
        (folder / "annotations" / f"{slide.fingerprint[:12]}.geojson").write_bytes(outlines)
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
