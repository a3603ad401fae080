"""Valid areas from hand-drawn outlines. Coordinates are (x, y) in level-0 pixels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon, Polygon

from napari_lacpattern.annotations import limits

Points: TypeAlias = NDArray[np.float64]
"""Shape (n, 2)."""

Shape: TypeAlias = tuple[str | None, Polygon | MultiPolygon]
"""A label and a valid area. An empty area stands for an object that is skipped."""

NO_AREA = Polygon()
DETECTION: Shape = None, NO_AREA
"""An object that a program found, such as a cell. It is no person's outline of a region."""


class Remark(NamedTuple):
    """A pin, which has one point, or a ruler's line, which has two."""

    text: str
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class Annotations:
    """What a file holds."""

    outlines: dict[str, list[Polygon]]
    """Each label as written ("" for none), in file order, with its areas."""
    skipped: int
    """How many points, lines, rulers and outlines without area were left out."""
    format: str
    detections: int = 0
    """How many cells and other detections were left out."""

    @classmethod
    def collect(cls, shapes: Iterable[Shape], format: str) -> Annotations:
        areas: dict[str, list[Polygon]] = {}
        skipped = detections = 0
        for label, area in shapes:
            if label is None:
                detections += 1
            elif area.is_empty:
                skipped += 1
            else:
                areas.setdefault(label, []).extend(polygons_of(area))
        return cls(areas, skipped, format, detections)

    @cached_property
    def regions(self) -> dict[str, MultiPolygon]:
        """The union of each label's areas."""
        return {label: union(parts) for label, parts in self.outlines.items()}


def enclosed_by(points: Points) -> Polygon | MultiPolygon:
    """All that an outline winds around, though it be open, self-crossing or looped."""
    limits.check_coordinates(points)
    if len(points) < 3:
        return NO_AREA
    polygon = Polygon(points)
    if polygon.is_valid:
        return polygon
    limits.check_crossings(polygon.exterior)
    # shapely.make_valid will not do: its "linework" method turns a loop into a hole, and its
    # "structure" method loses a lobe of about one tangled outline in a hundred.
    faces = shapely.polygonize([shapely.union_all([polygon.exterior])]).geoms
    ring = shapely.get_coordinates(polygon)
    return union(face for face in faces if _winding_number(ring, face.representative_point()))


def _winding_number(ring: Points, point: shapely.Point) -> int:
    """How many more times a closed ring passes right of the point going down than going up."""
    below = ring[:, 1] > point.y
    passing = np.flatnonzero(below[:-1] != below[1:])
    (x0, y0), (x1, y1) = ring[passing].T, ring[passing + 1].T
    on_the_right = x0 + (point.y - y0) * (x1 - x0) / (y1 - y0) > point.x
    return int(np.sign(y1 - y0)[on_the_right].sum())


def rectangle(corners: Points) -> Points:
    """The outline of a rectangle that is given by two opposite corners."""
    (left, top), (right, bottom) = corners
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def polygons_of(geometry: shapely.Geometry) -> list[Polygon]:
    """The polygons in the result of an overlay, without its stray lines and points."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return [part for part in parts if isinstance(part, Polygon) and not part.is_empty]


def union(areas: Iterable[Polygon | MultiPolygon]) -> MultiPolygon:
    return MultiPolygon(polygons_of(shapely.disjoint_subset_union_all(list(areas))))
