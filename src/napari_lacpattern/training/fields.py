"""Labelled fields: the images of a data set and the corrections on slides, seen alike."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from napari_lacpattern.annotations.dataset import DESCRIPTION, Description, SlideRecord
from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import read_settings
from napari_lacpattern.geometry import Bytes, Grid
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.formats import READERS, find_slides
from napari_lacpattern.slide.reader import file_fingerprint
from napari_lacpattern.slide.slide import Slide


class Labelled(NamedTuple):
    slide: Slide
    grid: Grid
    labels: Bytes
    """Class ids on `grid`. Zero is unlabelled or excluded, and is never a target."""
    cache: SlideCache


@dataclass(frozen=True)
class Field:
    name: str
    open: Callable[[], AbstractContextManager[Labelled]]
    slide: str
    """The fingerprint of the slide that it comes from or, if that is unknown, of its own file."""
    case: str | None = None
    synthetic: bool = False
    outlines: Literal["territory", "cells", "unknown"] = "territory"

    @property
    def group(self) -> str:
        """Fields of one group are never split between training and validation."""
        return self.case or self.slide


def find_fields(workspace: Workspace, paths: Iterable[Path], mpp: str | None = None) -> list[Field]:
    """Each path is a data set, a slide with corrections, or a folder of such slides."""
    fields: list[Field] = []
    for path in paths:
        folder = path.parent if path.name == DESCRIPTION else path
        if (folder / DESCRIPTION).exists() or (folder / "images").is_dir():
            fields += dataset_fields(folder)
        else:
            fields += [slide_field(workspace, slide, mpp) for slide in find_slides([path])]
    return fields


def slide_field(workspace: Workspace, path: Path, mpp: str | None = None) -> Field:
    @contextmanager
    def open_review() -> Iterator[Labelled]:
        with Review.open(workspace, path) as review:
            labels = review.targets()
            if not labels.any():
                raise UserError(f"{path}: it has no corrections")
            yield Labelled(review.slide, review.grid, labels, review.cache)

    with workspace.open_slide(path, mpp) as slide:
        case = workspace.case_of(slide.fingerprint)
        return Field(path.name, open_review, slide.fingerprint, case, slide.is_synthetic)


def dataset_fields(folder: Path) -> list[Field]:
    description = read_settings(folder / DESCRIPTION, Description)
    images, masks = (_by_stem(folder / part) for part in ("images", "masks"))
    if not images:
        raise UserError(f"{folder / 'images'}: no images")
    fields = []
    for stem, image in images.items():
        if stem not in masks:
            raise UserError(f"{image}: no mask with this name in {folder / 'masks'}")
        slide = description.images.get(image.stem, {}).get("slide") or file_fingerprint(image)
        record = description.slides.get(slide, SlideRecord())
        opener = functools.partial(_open_image, image, masks[stem], description)
        fields.append(
            Field(image.name, opener, slide, record.case, record.synthetic, description.outlines)
        )
    return fields


def _by_stem(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        is_image = path.suffix.lower() in READERS
        if is_image and (other := found.setdefault(path.stem.casefold(), path)) != path:
            raise UserError(f"{path}: {other.name} has the same name; keep one")
    return found


@contextmanager
def _open_image(image: Path, mask: Path, description: Description) -> Iterator[Labelled]:
    values = _read_mask(mask)
    classes = np.zeros(2**16, np.uint8)
    for value, label in description.classes.items():
        classes[value] = label if label != Label.EXCLUDED else 0
    with Slide(image, description.mpp) as slide:
        if values.shape != (slide.height, slide.width):
            raise UserError(f"{mask}: its size is not that of its image")
        yield Labelled(slide, Grid(description.mpp, values.shape), classes[values], SlideCache())


def _read_mask(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as image:
            if image.format == "JPEG":
                raise ValueError("JPEG blurs class values into other classes; save masks as PNG")
            values = np.asarray(image)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"{path}: {one_line(error)}") from error
    if values.ndim == 3:  # Many editors save a grey image as RGB.
        if values.shape[2] > 2 and np.ptp(values[..., :3], axis=2).any():
            raise UserError(f"{path}: a mask holds one integer a pixel, not colours")
        values = values[..., 0]
    whole = values.astype(np.uint16)
    return np.where(whole == values, whole, 2**16 - 1)
