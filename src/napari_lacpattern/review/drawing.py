"""How a map looks from close up. Nothing here changes what is counted."""

from __future__ import annotations

import cv2
import numpy as np

from napari_lacpattern.geometry import Box, Bytes, Mask
from napari_lacpattern.review.totals import count

UM_A_PIXEL_AT_1X = 10
"""Scanners call 0.25 µm a pixel 40×."""
REACH = 3
"""How many cells away a cell can move an outline."""
MOST_OPACITY = 0.7

_BLUR_CELLS = 0.8
_OWN, _OTHERS = 168, 87
_FADING = {2: 1.0, 5: 0.55, 10: 0.3, 20: 0.18, 40: 0.12}


def magnification(um_per_px: float) -> float:
    return UM_A_PIXEL_AT_1X / um_per_px


def fill_opacity(opacity: float, power: float) -> float:
    """Fills fade as the magnification rises, where it is the cells that one looks at."""
    left = np.interp(np.log(power), np.log([*_FADING]), [*_FADING.values()])
    return min(opacity, MOST_OPACITY) * float(left)


def smoothed(values: Bytes, times: int) -> Bytes:
    """Enlarge, with round borders in place of steps. Each cell keeps its value at its centre."""
    present = np.flatnonzero(count(values)).tolist()
    if times <= 2 or len(present) == 1:
        return enlarged(values, times)
    shape = values.shape[0] * times, values.shape[1] * times
    result, best = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
    for value in present:
        inside = (values == value).view(np.uint8)
        left, top, width, height = cv2.boundingRect(inside)
        box = Box.of((height, width), top, left).grown(REACH).clipped(Box.of(values.shape))
        inside = inside[box.slices]
        blurred = cv2.GaussianBlur(inside * 255, (5, 5), _BLUR_CELLS)
        held = np.maximum(np.minimum(blurred, _OTHERS + inside * (255 - _OTHERS)), inside * _OWN)
        claim, where = enlarged(held, times, cv2.INTER_LINEAR), box.rect(times).cells(1).slices
        # The values come in rising order, so the larger of two is the later.
        won = np.greater(claim, best[where]).view(np.uint8)
        won *= np.uint8(value)
        np.maximum(result[where], won, out=result[where])
        np.maximum(best[where], claim, out=best[where])
    return result


def edges(values: Bytes, width: int = 2) -> Mask:
    """The pixels within `width` of another value."""
    return np.asarray(cv2.dilate(values, _cross(width)) != cv2.erode(values, _cross(width)))


def rim(inside: Bytes, width: int) -> Mask:
    """The inner half of the edge of a mask."""
    return np.asarray(inside > cv2.erode(inside, _cross(width)))


def _cross(reach: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_CROSS, (2 * reach + 1,) * 2)


def enlarged(values: np.ndarray, times: int, how: int = cv2.INTER_NEAREST) -> Bytes:
    return np.asarray(cv2.resize(values, None, fx=times, fy=times, interpolation=how), np.uint8)
