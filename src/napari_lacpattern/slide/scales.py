"""How much coarser a level is than the finest. Sizes are (width, height)."""

from __future__ import annotations

import math

Size = tuple[int, int]


def downsample_of(base: Size, size: Size) -> float:
    """Levels are cut to whole pixels, so a ratio such as 4.0002 means exactly 4."""
    ratio = sum(base) / sum(size)
    for exact in (2 ** round(math.log2(ratio)), round(ratio)):
        if misfit_px(base, size, exact) <= 1:
            return float(exact)
    return ratio


def stated_downsample(base: Size, size: Size, tile: Size, stated: float) -> float | None:
    """The scale that a file states, or None if padding to whole tiles cannot explain the size."""
    if not 1.1 < stated < math.inf:
        return None
    if abs(stated / round(stated) - 1) < 0.01:  # Pixel sizes are written with few digits.
        stated = float(round(stated))
    if misfit_px(base, size, stated) <= 1:
        return downsample_of(base, size)
    sides = zip(base, size, tile, strict=True)
    return stated if all(abs(full / stated - own) < step for full, own, step in sides) else None


def is_reduced_copy(base: Size, size: Size) -> bool:
    """Whether an image has the shape of a larger one."""
    ratio = sum(base) / sum(size)
    return ratio > 1.4 and misfit_px(base, size, ratio) <= 1.5


def misfit_px(base: Size, size: Size, downsample: float) -> float:
    return max(abs(full / downsample - own) for full, own in zip(base, size, strict=True))
