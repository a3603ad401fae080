"""The tissue mask. Tissue is territory: lumina and alveolar spaces belong to it."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Bytes, Grid, Mask
from napari_lacpattern.slide.slide import Slide, UnreadError

VERSION = 1
"""Part of the cache's key: raise it when the mask changes."""

_MIN_STAIN = 7
_MIN_SPECK_UM2 = 25**2
_CLOSING_UM = 64
_MAX_AIR_SPACE_UM2 = 800**2
_MIN_FRAGMENT_UM2 = 100**2
_SMALLEST_RETRY = 64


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
    return Tissue(_METHODS[version](overview, grid.cell_um) | unread, not unread.any())


def territory(overview: Bytes, cell_um: float) -> Mask:
    """The tissue in an RGB picture of about 8 µm a pixel."""
    cell_um2 = cell_um**2
    walls = _without_small(_stained(overview), _MIN_SPECK_UM2 / cell_um2)
    # Cut and torn walls leave air spaces open, so bridge short gaps before filling what is inside.
    radius = _CLOSING_UM / cell_um
    closed = walls | (_distance_to(_distance_to(walls) > radius) > radius)
    air_space_limit = min(_MAX_AIR_SPACE_UM2 / cell_um2, closed.sum() / 4)
    filled = ~_without_small(~closed, air_space_limit)
    return _without_small(filled, min(_MIN_FRAGMENT_UM2 / cell_um2, filled.size / 2))


def _stained(rgb: Bytes) -> Mask:
    """Both dyes absorb green most. Glass and black ink are grey; blue and green ink absorb red."""
    red, green, blue = (
        cv2.add(channel, tint)
        for channel, tint in zip(cv2.split(rgb), _white_balance(rgb), strict=True)
    )
    pinkness = cv2.subtract(cv2.addWeighted(red, 0.5, blue, 0.5, 0), green)
    return np.asarray((pinkness >= _MIN_STAIN) & (cv2.subtract(green, red) < _MIN_STAIN))


def _white_balance(rgb: Bytes) -> list[Bytes]:
    """What to add to each channel to make slightly tinted glass grey."""
    sample = rgb[::8, ::8].reshape(-1, 3)
    lowest = sample.min(axis=1)
    glass = sample[(lowest > 200) & (lowest < 255) & (np.ptp(sample, axis=1) < 20)]
    colour = np.median(glass, axis=0) if len(glass) > len(sample) / 5 else np.zeros(3)
    return [np.full(rgb.shape[:2], colour.max() - value, np.uint8) for value in colour]


def _distance_to(mask: Mask) -> np.ndarray:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)


def _without_small(mask: Mask, min_cells: float) -> Mask:
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return np.asarray(
        mask & (stats[:, cv2.CC_STAT_AREA] >= min_cells).take(np.asarray(pieces, np.int32))
    )


_METHODS = {1: territory}
