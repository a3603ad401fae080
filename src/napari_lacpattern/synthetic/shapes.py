"""Ways to fill a region with shapes that stay inside it. Lengths in pixels."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator

from napari_lacpattern.synthetic.fields import Floats, Mask, depth, warped_grid


def compartments(rng: Generator, region: Mask, size: float) -> Floats:
    """Cut the region into rounded rooms about `size` across; the distance to the nearest wall."""
    height, width = region.shape
    corners = np.mgrid[0:height:size, 0:width:size].reshape(2, -1).T
    centres = (corners + rng.uniform(0, 0.85 * size, corners.shape)).astype(int) % (height, width)
    away = np.ones(region.shape, np.uint8)
    away[centres[:, 0], centres[:, 1]] = 0
    _, nearest = cv2.distanceTransformWithLabels(away, cv2.DIST_L2, 5)
    x, y = warped_grid(rng, region.shape, [(size, size / 9), (size / 4, size / 50)])
    rooms = cv2.remap(
        nearest.astype(np.float32), x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
    )
    walls = cv2.morphologyEx(rooms, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    return _rounded(region & ~walls, min(size / 6, 16))


def _rounded(rooms: Mask, radius: float) -> Floats:
    """Like `depth`, after filling the corners that a disc of this radius cannot reach."""
    inside = depth(rooms)
    return np.maximum(inside, radius) - depth(inside < radius)


def blobs(
    rng: Generator,
    region: Mask,
    radii: tuple[float, float],
    *,
    gap: float,
    attempts: float = 8,
    stretch: float = 0.1,
    lobes: float = 0.04,
) -> Mask:
    """Pack separate ovals into the region, largest first; more `attempts` pack them closer."""
    room = depth(region)
    smallest, largest = radii
    count = int(attempts * region.size / (smallest + largest + gap) ** 2)
    rows, columns = (rng.integers(0, side, count) for side in region.shape)
    sizes = np.geomspace(largest, smallest, count)
    fits = room[rows, columns] > sizes
    turn = np.linspace(0, 2 * np.pi, 30, endpoint=False)
    drawn = np.zeros(region.shape, np.uint8)
    crowded = np.zeros(region.shape, np.uint8)
    for y, x, size in zip(rows[fits].tolist(), columns[fits].tolist(), sizes[fits], strict=True):
        if crowded[y, x]:
            continue
        tilt, phase, oval = rng.uniform(0, (2 * np.pi, 2 * np.pi, stretch))
        wobble = lobes * (np.cos(3 * turn + phase) + np.cos(5 * turn + tilt))
        rim = size * ((1 + oval) * np.cos(turn) + 1j * (1 - oval) * np.sin(turn)) * (1 + wobble)
        rim = rim * np.exp(1j * tilt) + complex(x, y)
        outline = np.column_stack([rim.real, rim.imag]).round().astype(np.int32)
        if drawn[outline[:, 1] % region.shape[0], outline[:, 0] % region.shape[1]].any():
            continue
        cv2.fillPoly(drawn, [outline], 1)
        cv2.circle(crowded, (x, y), int(1.3 * size + smallest + gap), 1, cv2.FILLED)
    return (drawn > 0) & region
