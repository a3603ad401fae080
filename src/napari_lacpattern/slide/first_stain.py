"""The fixed thresholds of the first tissue mask. Reviewed slides keep it, so never change them."""

from __future__ import annotations

import cv2
import numpy as np

from napari_lacpattern.geometry import Bytes, Mask

_MIN_STAIN = 7


def stained(rgb: Bytes) -> Mask:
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
