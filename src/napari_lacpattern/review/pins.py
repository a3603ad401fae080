"""Pins and ruler lines. They are steps of a slide's history, and leave its map alone."""

from __future__ import annotations

import math
import uuid
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from napari_lacpattern.classes import ClassName
from napari_lacpattern.errors import UserError, legible, one_line
from napari_lacpattern.geometry import Point
from napari_lacpattern.review.history import Edit
from napari_lacpattern.review.review import Review
from napari_lacpattern.slide.slide import MAX_SIDE_PX

MAX_NOTE = 500
_Px = Annotated[float, Field(ge=-MAX_SIDE_PX, le=MAX_SIDE_PX)]

Kind = Literal[
    "note", "spread through air spaces", "pleural invasion", "vascular invasion", "for a colleague"
]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Pin(BaseModel, frozen=True):
    """Its points are in the slide's pixels, so they stay when the pixel size is corrected."""

    key: str = Field(default_factory=lambda: uuid.uuid4().hex)
    points_px: tuple[tuple[_Px, _Px], ...] = Field(min_length=1, max_length=2)
    """With two, it is a ruler's line."""
    kind: Kind = "note"
    note: str = Field(default="", max_length=MAX_NOTE)
    shows: ClassName | None = None
    """The pattern whose picture in the report is taken here."""

    @classmethod
    def at(cls, review: Review, *points: Point) -> Self:
        pixels = np.divide(points, review.slide.require_mpp()).clip(-MAX_SIDE_PX, MAX_SIDE_PX)
        return cls(points_px=pixels.tolist())

    def updated(self, note: str = "", **changes: Any) -> Self:
        try:
            tidy = " ".join(legible(note).split())
            return self.model_validate(self.model_dump() | changes | {"note": tidy})
        except ValidationError as error:
            raise UserError(one_line(error)) from error

    @property
    def is_ruler(self) -> bool:
        return len(self.points_px) == 2

    @property
    def noun(self) -> str:
        return "ruler line" if self.is_ruler else "pin"

    def points(self, mpp: float) -> list[Point]:
        return [(x * mpp, y * mpp) for x, y in self.points_px]

    def title(self, mpp: float) -> str:
        parts = [
            length(*self.points(mpp)) if self.is_ruler else "",
            self.kind.capitalize() * (self.kind != "note"),
            f"Typical {self.shows.text}" if self.shows else "",
            self.note,
        ]
        return ": ".join(filter(None, parts)) or "Pin"


def length(start: Point, end: Point) -> str:
    um = math.dist(start, end)
    return f"{um:.0f} µm" if um < 999.5 else f"{um / 1000:.1f} mm"


def pins_of(review: Review) -> tuple[Pin, ...]:
    """Oldest first."""
    latest = dict(read(edit.details) for edit in review.history.edits if edit.target == "pins")
    return tuple(filter(None, latest.values()))


def read(details: dict[str, Any]) -> tuple[str, Pin | None]:
    """The key of the pin that an edit is about, and what it makes of it: None if it removes it."""
    return str(details["key"]), Pin.model_validate(details) if len(details) > 1 else None


def put(review: Review, pin: Pin) -> None:
    """Add it, or replace the one with its key."""
    if pin not in (pins := pins_of(review)):
        verb = "Change" if pin.key in {each.key for each in pins} else "Add"
        _record(review, f"{verb} a {pin.noun}", pin.model_dump(mode="json"))


def remove(review: Review, pin: Pin) -> None:
    _record(review, f"Remove a {pin.noun}", {"key": pin.key})


def _record(review: Review, action: str, details: dict[str, Any]) -> None:
    review.history.add(Edit(review.workspace.author, action, "pins", details, b""))
