"""Turns amounts of dye into colour, by the Beer–Lambert law."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator

from napari_lacpattern.synthetic.fields import Bytes, enlarge, noise

GLASS = 244

# Optical density in red, green and blue of a full dose of haematoxylin, then of eosin.
_OWN_STAIN = np.array([[0.72, 0.98, 0.42], [0.09, 0.85, 0.42]])
# Heavier, bluer haematoxylin with weaker, cooler eosin.
_OTHER_STAIN = np.array([[1.20, 1.35, 0.55], [0.07, 0.40, 0.13]])
# An archive slide, whose haematoxylin has faded under its eosin.
_FADED_STAIN = np.array([[0.30, 0.42, 0.20], [0.10, 0.95, 0.55]])
_STEPS_PER_DENSITY = 64


def stain(rng: Generator, dyes: tuple[Bytes, Bytes], shift: float) -> Bytes:
    """RGB pixels. Where there is no dye they are `GLASS`, whatever the stain."""
    densities = _OWN_STAIN + abs(shift) * (
        (_OTHER_STAIN if shift > 0 else _FADED_STAIN) - _OWN_STAIN
    )
    densities *= rng.uniform(0.92, 1.08, (2, 1)) * rng.uniform(0.97, 1.03, (2, 3))
    doses = cv2.merge([_uneven(rng, dye) for dye in dyes])
    absorbed = cv2.transform(doses, densities.T * _STEPS_PER_DENSITY / 100)
    light = GLASS * np.exp(-np.arange(256) / _STEPS_PER_DENSITY)
    return np.asarray(cv2.LUT(absorbed, light.round().astype(np.uint8)))


def _uneven(rng: Generator, dye: Bytes) -> Bytes:
    """Add a drift across the slide, a fine grain, and the softness of a lens."""
    coarse = (dye.shape[0] // 3, dye.shape[1] // 3)
    strength = rng.integers(112, 145, coarse, dtype=np.uint8) + 6 * noise(rng, coarse, 500)
    uneven = cv2.multiply(dye, enlarge(strength.astype(np.uint8), dye.shape), scale=1 / 128)
    return np.asarray(cv2.GaussianBlur(uneven, (3, 3), 0.6))
