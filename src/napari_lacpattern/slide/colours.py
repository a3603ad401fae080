"""Telling YCbCr from RGB by the pixels, as some writers tag the one as the other."""

from __future__ import annotations

from collections.abc import Iterable

import cv2
import numpy as np

from napari_lacpattern.geometry import Bytes

_CHROMA_RANGE = 56, 216
_NEUTRAL = 128


def is_ycbcr(samples: Iterable[Bytes]) -> bool:
    """In RGB, green varies most and is high on glass. Chroma varies little, and is 128 there."""
    seen = []
    for sample in samples:
        pixels = sample[::2, ::2].reshape(-1, 3)
        if len(pixels := pixels[pixels.any(axis=1)]):
            low, high = np.percentile(pixels[:, 1:], [2, 98])
            if low < _CHROMA_RANGE[0] or high > _CHROMA_RANGE[1]:
                return False
            seen.append(pixels)
    if not seen:
        return False
    pixels = np.concatenate(seen)
    low, high = np.percentile(pixels, [0.5, 99.5], axis=0)
    brightest = np.median(pixels[pixels[:, 0] >= high[0]], axis=0)
    is_neutral = brightest[0] > 160 and np.abs(brightest[1:] - _NEUTRAL).max() < 20
    return bool(is_neutral and (high - low)[1:].max() < 0.75 * (high - low)[0])


def from_ycbcr(pixels: Bytes) -> Bytes:
    rgb = np.asarray(cv2.cvtColor(pixels[..., [0, 2, 1]].copy(), cv2.COLOR_YCrCb2RGB), np.uint8)
    rgb[~pixels.any(axis=2)] = 0  # What was never scanned stays black.
    return rgb


def shows_tissue(pixels: Bytes) -> bool:
    """Whether a small area is plainly more than glass."""
    pixels = pixels[pixels.any(axis=2)].astype(np.int16)
    if not len(pixels):
        return False
    pinkness = (pixels[:, 0] + pixels[:, 2]) / 2 - pixels[:, 1]
    glass = min(np.percentile(pinkness, 2), 12)
    return bool((pinkness > max(glass, 0) + 7).mean() > 0.05)
