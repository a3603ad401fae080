"""Smooth noise, distances and resizing: the raw material of organic shapes. Lengths in pixels."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Shape = tuple[int, ...]


def noise(rng: Generator, shape: Shape, scale: float) -> Floats:
    """Values of about -2 to 2 that change over `scale` pixels."""
    knots = rng.standard_normal([int(side / scale) + 2 for side in shape], dtype=np.float32)
    return np.asarray(cv2.resize(knots, shape[::-1], interpolation=cv2.INTER_CUBIC))


def blur(image: Mask | Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(np.asarray(image, np.float32), (0, 0), sigma))


def depth(mask: Mask) -> Floats:
    """How far each pixel lies inside the mask."""
    return np.asarray(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5))


def enlarge(image: Bytes, shape: Shape) -> Bytes:
    return np.asarray(cv2.resize(image, shape[::-1], interpolation=cv2.INTER_LINEAR))


def coverage(mask: Mask, shape: Shape) -> Bytes:
    """The mask at a larger size with its steps rounded off: 0 outside, 255 inside."""
    return enlarge(np.asarray(cv2.GaussianBlur(mask * np.uint8(255), (3, 3), 0.6)), shape)


def warped_grid(
    rng: Generator, shape: Shape, waves: list[tuple[float, float]]
) -> tuple[Floats, Floats]:
    """Each pixel's x and y, displaced by noise of every (scale, amplitude) in `waves`."""
    y, x = np.indices(shape, dtype=np.float32)
    for scale, amplitude in waves:
        x += amplitude * noise(rng, shape, scale)
        y += amplitude * noise(rng, shape, scale)
    return x, y
