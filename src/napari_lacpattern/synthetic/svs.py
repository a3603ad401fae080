"""Writes pixels as an Aperio-style slide file."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
import tifffile

from napari_lacpattern.files import replacing
from napari_lacpattern.slide.slide import SYNTHETIC_MARK
from napari_lacpattern.synthetic.fields import Bytes

DOWNSAMPLES = (1, 4, 16)
TILE = 256
QUALITY = 85


def write_svs(path: Path, pixels: Bytes, mpp: float) -> None:
    """The file holds no date, so the same pixels give the same bytes."""
    height, width = pixels.shape[:2]
    header = f"Aperio Image Library\n{width}x{height}"
    fields = f"|AppMag = {10 / mpp:g}|MPP = {mpp}|{SYNTHETIC_MARK}"
    base, *reduced = (_shrink(pixels, factor) for factor in DOWNSAMPLES)
    # Readers take the second page for the thumbnail, whatever it holds.
    pages = [(base, True), (reduced[-1], False), *((level, True) for level in reduced)]
    with replacing(path) as scratch, tifffile.TiffWriter(scratch) as tiff:
        for page, tiled in pages:
            tiff.write(
                page,
                photometric="rgb",
                tile=(TILE, TILE) if tiled else None,
                compression="jpeg",
                compressionargs={"level": QUALITY},
                description=f"{header} -> {page.shape[1]}x{page.shape[0]} JPEG Q={QUALITY}{fields}",
                metadata=None,
            )


def _shrink(pixels: Bytes, factor: int) -> Bytes:
    size = (pixels.shape[1] // factor, pixels.shape[0] // factor)
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
