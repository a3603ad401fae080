"""`card.json`: what one of our model folders holds, and what it was trained and checked on."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from napari_lacpattern.classes import ClassName
from napari_lacpattern.files import readable_up_to

CARD = "card.json"
FORMAT = 1


class TrainingData(BaseModel):
    description: str = ""
    sources: list[str] = []
    """Fingerprints of the slides and images. A card is shared, so it holds no names."""
    outlines: Literal["territory", "cells", "unknown"] = "unknown"
    """Whether the labels took in lumina and spaces, or followed the tumour cells."""
    synthetic: bool = False


class Card(BaseModel):
    format: Annotated[int, readable_up_to(FORMAT)] = FORMAT
    kind: str
    name: str
    classes: tuple[ClassName, ...] = Field(min_length=2)
    mpp: float = Field(ge=0.05, le=50)
    settings: dict[str, Any] = {}
    """Whatever the kind of network needs."""
    has_base: bool = False
    """The model in the folder `base` is the prior, which this network adjusts."""
    drawn_slides_only: bool = False
    recipe: str = ""
    data: TrainingData = TrainingData()
    scores: dict[str, Any] = {}

    def write(self, folder: Path) -> None:
        (folder / CARD).write_text(self.model_dump_json(indent=2), encoding="utf-8")
