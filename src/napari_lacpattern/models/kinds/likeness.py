"""The part of a learned head that goes by likeness to single examples: kernel terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.geometry import Floats

_FAR = 12.0
"""A squared distance at which an example no longer counts."""


class Place(NamedTuple):
    """Where some cells lie."""

    slide: str
    positions: Floats
    """(cells, y or x) in µm."""


class Landmarks(NamedTuple):
    """Examples, each of which adds its weights to the logits of the points around it."""

    points: Floats
    scale: Floats
    """For each axis, the inverse of the distance at which a landmark counts for 1 / e."""
    weight: Floats
    """(landmarks, classes)."""

    def logits(self, points: Floats) -> Floats:
        return np.asarray(closeness(points * self.scale, self.points * self.scale) @ self.weight)

    def near(self, positions: Floats) -> Landmarks:
        """Those that reach these positions, which are the last two axes of a point."""
        own = self.points[:, -2:]
        gaps = (own - own.clip(positions.min(axis=0), positions.max(axis=0))) * self.scale[-2:]
        kept = (gaps**2).sum(axis=1) < _FAR
        return Landmarks(self.points[kept], self.scale, self.weight[kept])


def closeness(points: Floats, others: Floats) -> Floats:
    """exp(-distance²), as (points, others). It is one product, as a slide has a million points."""
    origin = points[0]  # Far from it, squares would lose their precision.
    a, b = points - origin, others - origin
    left = np.column_stack([2 * a, -(a * a).sum(axis=1), np.full(len(a), -1, np.float32)])
    right = np.column_stack([b, np.ones(len(b), np.float32), (b * b).sum(axis=1)])
    exponents = left @ right.T
    return np.asarray(np.exp(np.maximum(exponents, -_FAR, out=exponents), out=exponents))


class Looks(NamedTuple):
    """A projection of features to a few axes, on which cells that look alike lie close."""

    projection: Floats
    """(features, axes)."""
    shares: Floats
    """Of a cell's own features and of its context's."""
    offset: Floats

    def of(self, seen: Floats) -> Floats:
        """(cells, axes) for cells as `encoder.describe` gives them."""
        return np.asarray(self.shares @ seen @ self.projection + self.offset)


@dataclass(frozen=True, eq=False)
class Likeness:
    looks: Looks
    anywhere: Landmarks | None = None
    nearby: Mapping[str, Landmarks] = field(default_factory=dict)
    """By slide. These points are looks followed by a position."""

    def around(self, place: Place | None) -> Landmarks | None:
        if place is None or place.slide not in self.nearby:
            return None
        near = self.nearby[place.slide].near(place.positions)
        return near if len(near.points) else None

    def logits(self, looks: Floats, place: Place | None = None) -> Floats | float:
        total = self.anywhere.logits(looks) if self.anywhere else 0.0
        if place and (near := self.around(place)):
            total += near.logits(np.hstack([looks, place.positions]))
        return total

    def portable(self, mixing: Floats) -> Self | None:
        """What holds on any slide, with its classes mixed into others by a matrix."""
        if self.anywhere is None:
            return None
        anywhere = self.anywhere._replace(weight=self.anywhere.weight @ mixing)
        return replace(self, anywhere=anywhere, nearby={})

    def arrays(self) -> dict[str, Floats]:
        parts: dict[str, Looks | Landmarks | None] = {
            "looks": self.looks,
            "anywhere": self.anywhere,
            **{f"nearby/{slide}": landmarks for slide, landmarks in self.nearby.items()},
        }
        return {
            f"{name}/{key}": array
            for name, part in parts.items()
            if part
            for key, array in part._asdict().items()
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self | None:
        names = {key.rpartition("/")[0] for key in arrays} - {""}
        if not names:
            return None
        found = {
            name: Landmarks(*(arrays[f"{name}/{key}"] for key in Landmarks._fields))
            for name in names - {"looks"}
        }
        looks = Looks(*(arrays[f"looks/{key}"] for key in Looks._fields))
        anywhere = found.pop("anywhere", None)
        return cls(looks, anywhere, {k.removeprefix("nearby/"): v for k, v in found.items()})
