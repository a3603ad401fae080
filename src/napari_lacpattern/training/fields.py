"""Labelled fields: the images of a data set and the corrections on slides, seen alike."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydantic

from napari_lacpattern.annotations.dataset import DESCRIPTION, Description, SlideRecord
from napari_lacpattern.classes import ClassName, Label
from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import read_settings
from napari_lacpattern.geometry import Bytes, Grid
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.inference.cells import State
from napari_lacpattern.models.card import Outlines
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.formats import READERS, find_slides
from napari_lacpattern.slide.pixel_size import parse_mpp
from napari_lacpattern.slide.reader import file_fingerprint
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.slide.tissue import find_tissue
from napari_lacpattern.training.masks import read_mask
from napari_lacpattern.training.tile_folders import find_tiles, holds_tiles, visible

# The other names are ANORAK's.
_IMAGES = ("images", "image")
_MASKS = ("masks", "maskpng", "mask")


class Labelled(NamedTuple):
    slide: Slide
    grid: Grid
    labels: Bytes
    """Class ids on `grid`. Zero is unlabelled or excluded, and is never a target."""
    cache: SlideCache
    untouched: Callable[[], Bytes]
    """Gives 1 on the tissue that is neither labelled nor excluded."""


Opener = Callable[[], AbstractContextManager[Labelled]]


@dataclass(frozen=True)
class Field:
    name: str
    open: Opener
    slide: str
    """The fingerprint of the slide that it comes from or, if that is unknown, of its own file."""
    case: str | None = None
    synthetic: bool = False
    outlines: Outlines = "territory"
    aliases: frozenset[str] = frozenset()
    """Other fingerprints that its slide has had."""

    @property
    def names(self) -> frozenset[str]:
        """All that a model's card may call its slide."""
        return self.aliases | {self.slide}

    @property
    def group(self) -> str:
        """Fields of one group are never split between training and validation."""
        return self.case or self.slide


class _Layout(Description):
    """What an export writes, and what people add to describe data from elsewhere."""

    case_pattern: re.Pattern[str] | None = None
    """Finds the case in a file's stem: the first group of the match, or else all of it."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _keys_in_any_case(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {re.sub("[ -]", "_", key.strip().lower()): value for key, value in given.items()}

    def field(self, image: Path, name: str, opener: Opener, case: str | None = None) -> Field:
        try:
            slide = str(self.images.get(image.stem, {}).get("slide") or file_fingerprint(image))
        except OSError as error:
            raise UserError(f"{image}: {one_line(error)}") from error
        record = self.slides.get(slide, SlideRecord())
        if self.case_pattern:
            if not (found := self.case_pattern.search(image.stem)):
                raise UserError(f"{image}: case_pattern in {DESCRIPTION} does not match this name")
            case = found[min(1, self.case_pattern.groups)]
        name, case = record.name or name, record.case or case
        return Field(name, opener, slide, case, record.synthetic, self.outlines)


class _TileLayout(_Layout):
    mpp: Any = None
    classes: Any = None
    folders: dict[str, ClassName] = pydantic.Field(default_factory=dict)


def find_fields(workspace: Workspace, paths: Sequence[Path], mpp: str | None = None) -> list[Field]:
    """Each path is a data set, a folder of tiles, a corrected slide, or a folder of slides."""
    fields: list[Field] = []
    for path in paths:
        folder = path.parent if path.name == DESCRIPTION else path
        if _subfolder(folder, _IMAGES).is_dir():
            fields += [
                replace(field, aliases=frozenset(workspace.fingerprints_of(field.slide)))
                for field in dataset_fields(folder)
            ]
        elif (folder / DESCRIPTION).exists() or holds_tiles(folder):
            fields += tile_fields(folder, mpp)
        else:
            slides = find_slides([path])
            workspace.give_pixel_size(slides, mpp, overrule=slides == list(paths))
            fields += [slide_field(workspace, s, may_be_blank=path.is_dir()) for s in slides]
    return fields


def slide_field(workspace: Workspace, path: Path, *, may_be_blank: bool = False) -> Field:
    @contextmanager
    def open_review() -> Iterator[Labelled]:
        with Review.open(workspace, path) as review:
            labels = review.targets()
            if not (may_be_blank or labels.any()):
                raise UserError(f"{path}: it has no corrections")
            rest = (review.tissue & (review.cells < State.DRAWN)).view(np.uint8)
            yield Labelled(review.slide, review.grid, labels, review.cache, rest.copy)

    with workspace.open_slide(path) as slide:
        case = workspace.case_of(slide.fingerprint)
        model = workspace.model_of(slide)
        outlines = model.outlines if model else "territory"
        aliases = frozenset(workspace.fingerprints_of(slide))
        key, synthetic = slide.fingerprint, slide.is_synthetic
        return Field(path.name, open_review, key, case, synthetic, outlines, aliases)


def dataset_fields(folder: Path) -> list[Field]:
    layout = read_settings(folder / DESCRIPTION, _Layout)
    image_folder, mask_folder = _subfolder(folder, _IMAGES), _subfolder(folder, _MASKS)
    images, masks = _by_stem(image_folder, READERS), _by_stem(mask_folder, [*READERS, ".mat"])
    if not images:
        raise UserError(f"{image_folder}: no images")
    fields = []
    for stem, image in images.items():
        if stem not in masks:
            raise UserError(f"{image}: no mask with this name in {mask_folder}")
        opener = functools.partial(_open_image, image, masks[stem], layout)
        fields.append(layout.field(image, image.name, opener))
    return fields


def tile_fields(folder: Path, mpp: str | None = None) -> list[Field]:
    described = folder / DESCRIPTION
    layout = read_settings(described, _TileLayout) if described.exists() else _TileLayout()
    tiles = find_tiles(folder, layout.folders)
    if (given := layout.mpp if mpp is None else mpp) is None:
        raise UserError(f"{folder}: tiles state no pixel size; give --mpp, or mpp in {DESCRIPTION}")
    try:
        size = parse_mpp(given)
    except UserError as error:
        raise UserError(f"{folder}: {error}") from error
    fields = []
    for path, label, case in tiles:
        opener = functools.partial(_open_tile, path, label, size)
        # Tiles of unknown origin may all be from one slide, so they are never split.
        case = case or f"tiles in {folder.resolve()}"
        fields.append(layout.field(path, path.relative_to(folder).as_posix(), opener, case))
    return fields


def _subfolder(folder: Path, names: tuple[str, ...]) -> Path:
    found = {path.name.lower(): path for path in visible(folder) if path.is_dir()}
    return next((found[name] for name in names if name in found), folder / names[0])


def _by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in visible(folder):
        is_image = path.suffix.lower() in suffixes
        if is_image and (other := found.setdefault(path.stem.casefold(), path)) != path:
            raise UserError(f"{path}: {other.name} has the same name; keep one")
    return found


@contextmanager
def _open_tile(path: Path, label: Label, mpp: float) -> Iterator[Labelled]:
    with Slide(path, mpp) as slide:
        grid = Grid(mpp, (slide.height, slide.width))
        yield labelled_image(slide, grid, np.full(grid.shape, label, np.uint8))


@contextmanager
def _open_image(image: Path, mask: Path, description: Description) -> Iterator[Labelled]:
    values = read_mask(mask)
    classes = np.zeros(2**16, np.uint8)
    for value, label in description.classes.items():
        classes[value] = label
    with Slide(image, description.mpp) as slide:
        if values.shape != (slide.height, slide.width):
            raise UserError(f"{mask}: its size is not that of its image")
        yield labelled_image(slide, Grid(description.mpp, values.shape), classes[values])


def labelled_image(slide: Slide, grid: Grid, labels: Bytes) -> Labelled:
    """An image that is in no workspace."""

    def untouched() -> Bytes:
        cells = Grid.for_map(slide.extent)
        tissue = find_tissue(slide, cells).mask.view(np.uint8)
        return np.asarray(cells.resample(tissue, grid.box, grid.cell_um) * (labels == 0))

    targets = labels * (labels != Label.EXCLUDED.value)
    return Labelled(slide, grid, targets, SlideCache(), untouched)
