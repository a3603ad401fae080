"""Which cells of an overview are stained with haematoxylin or eosin."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.geometry import Bytes, Mask
from napari_lacpattern.slide.glass import Glass

PER_DENSITY = 1000
_PER_LEVEL = 16

_PLAIN_STAIN = 7.0
_FAINTEST_STAIN = 1.1
_MIN_PURITY = 0.14
_MIN_WEAK_PURITY = 0.33
_NEAR = 9
_FAR = 21
_GRAIN = 4
_MIN_GRAINY_PERCENT = 50
_MAX_UNEVEN_TINT = 20


class Densities(NamedTuple):
    """Optical density over that of the glass, in thousandths. Fading keeps their ratios."""

    red: NDArray[np.int16]
    green: NDArray[np.int16]
    blue: NDArray[np.int16]

    @classmethod
    def of(cls, rgb: Bytes, glass: Glass) -> Densities:
        levels = np.arange(256)
        tables = (PER_DENSITY * np.log((full + 1) / (levels + 1)) for full in glass.colour)
        return cls(*map(_looked_up, cv2.split(rgb), tables))

    def blurred(self, side: int) -> Densities:
        return Densities(*(np.asarray(cv2.blur(c, (side, side)), np.int16) for c in self))


def stained(rgb: Bytes, glass: Glass, densities: Densities) -> Mask:
    """Both dyes absorb green most. Glass and black ink are grey; blue and green ink absorb red."""
    tables = (np.arange(256) * 255 * _PER_LEVEL / max(full, 1) for full in glass.colour)
    red, green, blue = map(_looked_up, cv2.split(rgb), tables)
    pink = np.asarray(cv2.subtract(cv2.addWeighted(red, 0.5, blue, 0.5, 0), green))
    could_be = cv2.subtract(green, red) < _PLAIN_STAIN * _PER_LEVEL
    could_be &= _is_purer(densities.blurred(_NEAR), _MIN_PURITY)
    if glass.bare is not None:
        could_be &= ~glass.bare | (pink > _MAX_UNEVEN_TINT * _PER_LEVEL)
    smooth = np.asarray(cv2.blur(pink, (3, 3)))
    floor = max(_FAINTEST_STAIN, 3 * glass.noise) * _PER_LEVEL
    clear = smooth[::2, ::2][(could_be & (smooth > 1.5 * floor))[::2, ::2]]
    typical = float(np.percentile(clear, 60)) if clear.size else np.inf
    is_weak_but_pure = _is_purer(densities.blurred(_FAR), _MIN_WEAK_PURITY)
    could_be &= (smooth >= typical / 2) | is_weak_but_pure | _is_grainy(rgb)
    threshold = max(floor, min(typical / 4, _PLAIN_STAIN * _PER_LEVEL))
    # A single cell's colour is too coarse to show a faint stain.
    return np.asarray(could_be & (pink >= threshold) & ((smooth >= floor) | (pink >= 4 * floor)))


def _is_grainy(rgb: Bytes) -> Mask:
    """Fibrous stroma can be as grey as a shadow, but it has nuclei all over."""
    green = cv2.extractChannel(rgb, 1)
    specks = cv2.absdiff(green, cv2.medianBlur(green, 3)) >= _GRAIN
    percent = cv2.blur(specks.view(np.uint8) * np.uint8(100), (_FAR, _FAR))
    return np.asarray(percent >= _MIN_GRAINY_PERCENT)


def _is_purer(densities: Densities, purity: float) -> Mask:
    """Whether this share of the green absorbed is colour. A shadow is grey, with tinted fringes."""
    red, green, blue = densities
    weight = 0.5 / (1 - purity)
    return np.asarray(cv2.addWeighted(red, weight, blue, weight, 0) <= green)


def _looked_up(channel: np.ndarray, table: np.ndarray) -> NDArray[np.int16]:
    return np.asarray(cv2.LUT(channel, table.round().astype(np.int16)))
