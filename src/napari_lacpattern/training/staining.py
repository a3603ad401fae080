"""Other stains for the same tissue, so that a model does not go by one laboratory's colours."""

from __future__ import annotations

import cv2
import numpy as np

from napari_lacpattern.geometry import Box, Bytes, Floats

_GAIN, _HUE, _TINT = 0.3, 0.08, 0.03
_DENSITIES = -np.log(np.arange(1, 257, dtype=np.float32) / 256)
_PATCH_PX = 256


def random_stains(count: int, random: np.random.Generator) -> Floats:
    """Each varies the amount and the hue of each dye, and the light.

    They are (count, 3, 4), to multiply a pixel's optical densities and a 1.
    """
    from skimage.color import hed_from_rgb, rgb_from_hed

    gains = np.exp(random.uniform(-_GAIN, _GAIN, (count, 3, 1)))
    dyes = gains * rgb_from_hed * np.exp(random.normal(0, _HUE, (count, 3, 3)))
    tints = random.normal(0, _TINT, (count, 3, 1))
    return np.concatenate([(hed_from_rgb @ dyes).mT, tints], axis=2, dtype=np.float32)


def restained(pixels: Bytes, random: np.random.Generator) -> Bytes:
    """Each patch in its own way, so that one run of an encoder shows it many stains."""
    densities = _DENSITIES[pixels]
    patches = list(Box.of(pixels.shape).tiles(_PATCH_PX))
    for patch, stain in zip(patches, random_stains(len(patches), random), strict=True):
        densities[patch.slices] = cv2.transform(densities[patch.slices], stain)
    return np.asarray((256 * np.exp(-densities) - 0.5).clip(0, 255), np.uint8)
