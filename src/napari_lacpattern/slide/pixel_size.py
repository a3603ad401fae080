"""Pixel sizes, as files state them and as people type them."""

from __future__ import annotations

import math
import re
from pathlib import Path

from napari_lacpattern.errors import UserError

# Wider than any scanner's. Beyond it lie printing resolutions, such as 72 dpi, and wrong units.
MIN_MPP = 0.05
MAX_MPP = 10.0
_MAX_ASPECT = 1.05


class PixelSizeError(UserError):
    """The slide can be viewed, but nothing can be measured until the user gives its pixel size."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}; give it in the window, or with --mpp"


def parse_mpp(value: object) -> float:
    """µm per pixel from `0.25`, `0,25` or `0.25 µm/px`."""
    text = re.sub(r"(?i)\s*([µμu]m|microns?|mpp)(\s*(/|per)\s*(px|pixel))?\s*$", "", str(value))
    try:
        mpp = float(text.replace(",", "."))
    except ValueError:
        mpp = math.nan
    if not MIN_MPP <= mpp <= MAX_MPP:
        raise UserError(f"pixel size {value!r} is not a number from {MIN_MPP} to {MAX_MPP:g} µm")
    return mpp


def plausible_mpp(stated: tuple[object, object]) -> float | None:
    """The side of a square of the stated pixel's area, or None if the file cannot be believed."""
    try:
        small, large = sorted(map(parse_mpp, stated))
    except UserError:
        return None
    return math.sqrt(small * large) if large / small <= _MAX_ASPECT else None
