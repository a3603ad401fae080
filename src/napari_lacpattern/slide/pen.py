"""Red, violet and deep blue pen, which pass for stain until their shape is taken into account."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np

from napari_lacpattern.geometry import Box, Mask
from napari_lacpattern.slide.masks import closed, distance_to, grown, reaching_edge, without_small
from napari_lacpattern.slide.stain import PER_DENSITY, Densities

_MAX_RED_IN_RED_INK = 0.27
_MIN_BLUE_IN_RED_INK = 0.67
_STREAK_GAP_UM = 64
_MAX_AIR_SPACE_UM2 = 800**2
_MIN_MARK_UM2 = 150**2
_MIN_LENGTH_IN_WIDTHS = 3.5
_MIN_RIM_ON_GLASS = 0.3
_MIN_INK_SHARE = 0.75
_MAX_INK_GRAIN = 0.02
_HALO = 2


def pen_marks(stained: Mask, densities: Densities, cell_um: float) -> Mask:
    """Blood has red ink's colour, but lies in tissue, or in clots that are compact and grainy.

    For each part of green, the dyes absorb 0.1 to 0.9 of red, and mostly 0.4 to 0.65 of blue.
    """
    red, green, blue = (channel[stained].astype(np.float32) for channel in densities.blurred(3))
    has_nuclei = (red > _MAX_RED_IN_RED_INK * green) & (green > 0)
    # Some scanners show eosin as salmon, and a core biopsy has a stroke's shape.
    own = np.median((blue[has_nuclei] / green[has_nuclei])[::7]) if has_nuclei.any() else 0
    is_red = ~has_nuclei & (blue > max(_MIN_BLUE_IN_RED_INK, own + 0.09) * green)
    is_violet = (green > 0.6 * PER_DENSITY) & ((blue < 0.36 * green) | (red > 0.95 * green))
    pen = np.zeros_like(stained)
    # Vivid stain can be as violet as ink, so there nothing but evenness tells them apart.
    for has_colour, may_streak in [(is_red, True), (is_violet, False)]:
        inky = np.zeros_like(stained)
        inky[stained] = has_colour
        for near, mark in _marks(inky, cell_um):
            body = _body_on_glass(mark, inky[near], stained[near], cell_um)
            if body is not None and _is_drawn(body, densities.green[near], may_streak):
                pen[near] |= grown(mark, _HALO)
    return pen


def _marks(inky: Mask, cell_um: float) -> Iterator[tuple[tuple[slice, slice], Mask]]:
    min_cells, gap = _MIN_MARK_UM2 / cell_um**2, _STREAK_GAP_UM / cell_um
    if inky.sum() < min_cells / 4:
        return
    joined = closed(without_small(inky, 8), gap)
    _, marks, stats, _ = cv2.connectedComponentsWithStats(joined.view(np.uint8))
    for number, (left, top, width, height, area) in enumerate(stats.tolist()):
        if number and area >= min_cells:
            box = Box.of((height, width), top, left).grown(round(3 * gap))
            near = box.clipped(Box.of(inky.shape)).slices
            yield near, marks[near] == number


def _body_on_glass(mark: Mask, inky: Mask, stained: Mask, cell_um: float) -> Mask | None:
    """The mark with its holes filled, unless it is mixed with tissue or lies within it."""
    if inky[mark].sum() < _MIN_INK_SHARE * stained[mark].sum():
        return None
    # Congested lung is a net of thin red walls, and no stroke once its air spaces are filled.
    body = ~(without_small(~mark, _MAX_AIR_SPACE_UM2 / cell_um**2) | reaching_edge(~mark))
    around = grown(body, _HALO)
    rim = grown(around, 2) & ~around
    tissue = closed(stained & ~inky & ~around, _STREAK_GAP_UM / cell_um)
    return body if (rim & ~tissue & ~stained).sum() > _MIN_RIM_ON_GLASS * rim.sum() else None


def _is_drawn(body: Mask, density: np.ndarray, may_streak: bool) -> bool:
    depth = distance_to(np.pad(~body, 1, constant_values=True))[1:-1, 1:-1]
    if may_streak and body.sum() >= _MIN_LENGTH_IN_WIDTHS * (2 * depth.max()) ** 2:
        return True
    middle = depth > depth.max() / 2
    grain = np.abs(density - cv2.blur(density, (5, 5)))[middle].mean()
    return bool(grain < _MAX_INK_GRAIN * density[middle].mean())
