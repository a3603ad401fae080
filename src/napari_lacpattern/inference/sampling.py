"""An order of a slide's blocks whose first few, however many, lie evenly over the tissue.

The tissue is strung along Hilbert's curve, which keeps neighbours together. The string is then
sampled at its half, its quarters, its eighths and so on, so each stretch of it is a stratum.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

SAMPLE_BLOCKS = 100
"""How many make a slide's sample."""


def even_order(tissue: NDArray[Any]) -> NDArray[np.intp]:
    """Each block's turn, from 0, given how much tissue each holds. Those with none come last."""
    path = hilbert_path(tissue.shape)
    ends = np.cumsum(tissue.ravel()[path])
    points = np.zeros(1)
    while len(points) < 4 * np.count_nonzero(tissue):
        points = np.concatenate([points, points + 0.5 / len(points)])
    # The third keeps the first point off the end of the string, which is a corner of the tissue.
    hit = np.searchsorted(ends, (points + 1 / 3) % 1 * ends[-1])
    wanted = np.concatenate([path[hit], np.flatnonzero(tissue), path])
    _, first = np.unique(wanted, return_index=True)
    return first.argsort().argsort().reshape(tissue.shape)


@lru_cache(16)
def hilbert_path(shape: tuple[int, int]) -> NDArray[np.intp]:
    """The flat indices of a grid's cells, in the order in which the curve passes them."""
    y, x = np.indices(shape).reshape(2, -1)
    along = np.zeros_like(x)
    for level in reversed(range(max(shape).bit_length())):
        last = 2**level - 1
        right, below = x > last, y > last
        along = 4 * along + (3 * right ^ below)
        x, y = x & last, y & last
        x, y = np.where(below, (x, y), np.where(right, (last - y, last - x), (y, x)))
    return along.argsort()
