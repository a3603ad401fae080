"""What an annotation file may hold. Each check raises a ValueError that names the limit."""

from __future__ import annotations

import numpy as np
import shapely
from numpy.typing import NDArray

MAX_BYTES = 250_000_000
MAX_ITEMS = 3_000_000
MAX_NESTING = 32
MAX_COORDINATE = 10_000_000
MAX_CROSSINGS = 10_000

_EDGES_AT_ONCE = 64


def check_size(data: bytes) -> None:
    """Runs before parsing, which takes many times the file's size in memory."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"larger than {MAX_BYTES // 10**6} MB")
    if sum(map(data.count, b"<[{")) > MAX_ITEMS:
        raise ValueError(f"more than {MAX_ITEMS:,} vertices and other items")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise ValueError(f"objects are nested more than {MAX_NESTING} deep")


def check_coordinates(points: NDArray[np.float64]) -> None:
    absurd = points[~(np.abs(points) <= MAX_COORDINATE)]  # written so as to catch NaN
    if absurd.size:
        raise ValueError(f"coordinate {absurd[0]:g} is not within ±{MAX_COORDINATE:,} pixels")


def check_crossings(ring: shapely.LinearRing) -> None:
    """A scribble of n vertices has about n² crossings, and repairing it can take hours."""
    points = shapely.get_coordinates(ring)
    edges = shapely.linestrings(np.stack([points[:-1], points[1:]], axis=1))
    tree = shapely.STRtree(edges)
    crossings = 0
    for start in range(0, len(edges), _EDGES_AT_ONCE):
        pairs = tree.query(edges[start : start + _EDGES_AT_ONCE], predicate="crosses")
        crossings += int(np.sum(pairs[0] + start < pairs[1]))
        if crossings > MAX_CROSSINGS:
            raise ValueError(f"an outline crosses itself more than {MAX_CROSSINGS:,} times")
