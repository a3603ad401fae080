"""Morphology on masks. Sizes are in cells."""

from __future__ import annotations

import cv2
import numpy as np

from napari_lacpattern.geometry import Floats, Mask


def distance_to(mask: Mask) -> Floats:
    distances = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    return np.asarray(distances, np.float32)


def closed(mask: Mask, radius: float) -> Mask:
    return mask | (distance_to(distance_to(mask) > radius) > radius)


def grown(mask: Mask, by: int) -> Mask:
    square = np.ones((2 * by + 1, 2 * by + 1), np.uint8)
    return np.asarray(cv2.dilate(mask.view(np.uint8), square)).view(bool)


def reaching_edge(mask: Mask) -> Mask:
    framed = np.pad(mask, 1, constant_values=True).view(np.uint8)
    cv2.floodFill(framed, None, (0, 0), [2])
    return np.asarray(framed[1:-1, 1:-1] == 2)


def without_small(mask: Mask, min_cells: float) -> Mask:
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return np.asarray(
        mask & (stats[:, cv2.CC_STAT_AREA] >= min_cells).take(np.asarray(pieces, np.int32))
    )
