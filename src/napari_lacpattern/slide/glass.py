"""A slide's own glass, against which its stain is measured."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from napari_lacpattern.geometry import Bytes, Floats, Mask
from napari_lacpattern.slide.masks import grown, reaching_edge

_WHITE = 253
_STRAIGHT_CELLS = 12
_MIN_SHARE = 0.02
_MIN_CELLS = 200
_SAMPLE_CELLS = 100_000
_DARKEST = 90
_DARKEST_GUESS = 230
_EXPANSE_CELLS = 15
_MAX_PINK_TINT = 0.16
_MAX_OTHER_TINT = 0.4


class Glass(NamedTuple):
    colour: Floats
    noise: float
    """The spread of its pinkness, in grey levels."""
    share: float
    """How much of the picture it is; 0 if there is none, and the colour is a guess."""
    bare: Mask | None = None
    """Featureless expanses that reach the picture's edge: glass too, even if lit differently."""

    @property
    def is_plausible(self) -> bool:
        """Old mounting medium yellows and a lamp drifts, but neither makes glass look stained."""
        brightest = self.colour.max()
        is_pink = pinkness(self.colour) > _MAX_PINK_TINT * brightest
        is_coloured = np.ptp(self.colour) > _MAX_OTHER_TINT * brightest
        return bool(self.colour.min() > _DARKEST and not is_pink and not is_coloured)


def no_glass(rgb: Bytes) -> Glass:
    """Neutral, and as bright as the brightest that was scanned."""
    brightest = rgb[::3, ::3].max(axis=2)
    brightest = brightest[brightest < 255]
    level = np.percentile(brightest, 99.5) if brightest.size else 255
    return Glass(np.full(3, max(level, _DARKEST_GUESS), np.float32), 0.0, 0.0)


def pinkness(rgb: np.ndarray) -> np.ndarray:
    """Both dyes absorb green most."""
    return np.asarray(rgb[..., 0] / 2 + rgb[..., 2] / 2 - rgb[..., 1])


def roughness(channel: np.ndarray) -> Bytes:
    """The range of the values around each cell, with a sensor's noise smoothed away."""
    window = np.ones((5, 5), np.uint8)
    return np.asarray(cv2.morphologyEx(cv2.blur(channel, (3, 3)), cv2.MORPH_GRADIENT, window))


def find_glass(rgb: Bytes) -> Glass:
    """The brightest even part of the picture. Tissue, however pale, has brighter specks in it."""
    green = cv2.extractChannel(rgb, 1)
    step = max(1, round((green.size / _SAMPLE_CELLS) ** 0.5))
    scanned = ~_filler(rgb)[::step, ::step]
    pixels = rgb[::step, ::step][scanned].astype(np.float32)
    if len(pixels) < _MIN_CELLS:
        return no_glass(rgb)
    contrast = np.ptp(np.percentile(pixels[:, 1], [0.02, 99.5]))
    tolerance = float(np.clip(contrast / 15, 1, 4))
    is_even = (roughness(green) <= tolerance).view(np.uint8) * np.uint8(100)
    percent_even = cv2.blur(is_even, (_EXPANSE_CELLS, _EXPANSE_CELLS))
    expanse = np.minimum(is_even, percent_even) >= 80
    even = pixels[expanse[::step, ::step][scanned]]
    if len(even) < max(_MIN_CELLS, _MIN_SHARE * len(pixels)):
        return no_glass(rgb)
    glass = even[even[:, 1] >= np.percentile(even[:, 1], 90) - 2 * tolerance]
    colour = np.median(glass, axis=0)
    if (pixels[:, 1] > colour[1] + 2 * tolerance).sum() > len(glass) / 2:
        return no_glass(rgb)
    tint = pinkness(glass) - pinkness(colour)
    noise = float(np.percentile(np.abs(tint), 68))
    # The mean of whole numbers is finer than their median, which matters on a faded slide.
    colour = glass[np.abs(tint) <= max(1, 2 * noise)].mean(axis=0, dtype=float)
    near = grown(reaching_edge(expanse), _EXPANSE_CELLS // 2) & (is_even > 0)
    return Glass(colour.astype(np.float32), noise, len(glass) / len(pixels), grown(near, 2))


def _filler(rgb: Bytes) -> Mask:
    """White where nothing was scanned. Unlike white glass, it ends in straight lines."""
    white = np.asarray(cv2.inRange(rgb, np.full(3, _WHITE), np.full(3, 255)) > 0)
    white = grown(~grown(~white, 2), 2)
    edge = (grown(white, 1) & ~white).view(np.uint8)
    straight = sum(
        cv2.countNonZero(cv2.morphologyEx(edge, cv2.MORPH_OPEN, np.ones(line, np.uint8)))
        for line in [(1, _STRAIGHT_CELLS), (_STRAIGHT_CELLS, 1)]
    )
    return grown(white, 2) if straight > cv2.countNonZero(edge) / 2 else np.zeros_like(white)
