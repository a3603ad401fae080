"""The tissue mask. Tissue is territory: lumina and alveolar spaces belong to it."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Bytes, Grid, Mask
from napari_lacpattern.slide import first_stain
from napari_lacpattern.slide.glass import Glass, find_glass, no_glass, roughness
from napari_lacpattern.slide.masks import closed, without_small
from napari_lacpattern.slide.pen import pen_marks
from napari_lacpattern.slide.slide import Slide, UnreadError
from napari_lacpattern.slide.stain import Densities, stained

VERSION = 2
"""Part of the cache's key. Raise it when the mask changes, and keep the old ones as they are."""

_MIN_SPECK_UM2 = 25**2
_CLOSING_UM = 64
_MAX_AIR_SPACE_UM2 = 800**2
_MIN_FRAGMENT_UM2 = 100**2
_SMALLEST_RETRY = 64
_ROUGH = 4
_MIN_SECTION_UM2 = 500**2


class Tissue(NamedTuple):
    mask: Mask
    read_whole: bool
    """False if some area could not be read. It is then in the mask, as it may not be glass."""


def find_tissue(slide: Slide, grid: Grid, version: int = VERSION) -> Tissue:
    if not slide.is_brightfield:
        raise UserError(f"{slide.path}: not a brightfield slide; it can be viewed but not graded")
    overview = np.full((*grid.shape, 3), 255, np.uint8)
    unread = np.zeros(grid.shape, bool)

    def read(box: Box) -> None:
        try:
            overview[box.slices] = slide.read(box, grid.cell_um)
        except UnreadError:
            if max(box.shape) > _SMALLEST_RETRY:
                for part in box.tiles(max(_SMALLEST_RETRY, max(box.shape) // 4)):
                    read(part)
                return
            unread[box.slices] = True
            if unread.all():
                raise

    for box in grid.box.tiles(2048):
        read(box)
    if version == 1:
        mask = _enclosed(first_stain.stained(overview), grid.cell_um)
    else:
        glass = find_glass(overview)
        mask = _territory(overview, glass, grid.cell_um)
        if cause := _nonsense(overview, glass, mask, grid.cell_um):
            raise UserError(f"{slide.path}: it does not look like H&E on glass, as {cause}")
    return Tissue(mask | unread, not unread.any())


def territory(overview: Bytes, cell_um: float) -> Mask:
    """The tissue in an RGB picture of about 8 µm a pixel."""
    return _territory(overview, find_glass(overview), cell_um)


def _territory(overview: Bytes, glass: Glass, cell_um: float) -> Mask:
    glass = glass if glass.is_plausible else no_glass(overview)
    densities = Densities.of(overview, glass)
    walls = stained(overview, glass, densities)
    return _enclosed(walls & ~pen_marks(walls, densities, cell_um), cell_um)


def _enclosed(stain: Mask, cell_um: float) -> Mask:
    cell_um2 = cell_um**2
    walls = without_small(stain, _MIN_SPECK_UM2 / cell_um2)
    # Cut and torn walls leave air spaces open, so bridge short gaps before filling what is inside.
    bridged = closed(walls, _CLOSING_UM / cell_um)
    air_space_limit = min(_MAX_AIR_SPACE_UM2 / cell_um2, bridged.sum() / 4)
    filled = ~without_small(~bridged, air_space_limit)
    return without_small(filled, min(_MIN_FRAGMENT_UM2 / cell_um2, filled.size / 2))


def _nonsense(overview: Bytes, glass: Glass, tissue: Mask, cell_um: float) -> str | None:
    if glass.share > 0.25 and not glass.is_plausible:
        return f"its background is of the colour {tuple(round(float(v)) for v in glass.colour)}"
    if tissue.mean() > 0.05:
        return None
    # Pen and the edges of shadows are rough only in thin lines; a section is rough all over.
    green = cv2.extractChannel(overview, 1)
    rough = (roughness(green) > _ROUGH) & (green < 0.94 * glass.colour[1])
    percent_rough = cv2.blur(rough.view(np.uint8) * np.uint8(100), (41, 41))
    section = (percent_rough > 50).sum()
    if section > max(20 * tissue.sum(), min(_MIN_SECTION_UM2 / cell_um**2, rough.size / 4)):
        return "next to none of the section is pink or purple"
    return None
