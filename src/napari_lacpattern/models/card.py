"""`card.json`: what one of our model folders holds, and what it was trained and checked on."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from napari_lacpattern.classes import ClassName
from napari_lacpattern.files import readable_up_to

CARD = "card.json"
FORMAT = 2

Outlines = Literal["territory", "structures", "cells", "unknown"]
"""Whether labels take in a pattern's stroma and spaces, follow its glands and papillae, or follow
its cells."""


class TrainingData(BaseModel):
    description: str = ""
    sources: list[str] = []
    """Fingerprints of the slides and images. A card is shared, so it holds no names."""
    outlines: Outlines = "unknown"
    scant: tuple[ClassName, ...] = ()
    """Classes of which it has seen too little to be relied on to find them."""
    synthetic: bool = False


class Card(BaseModel):
    format: Annotated[int, readable_up_to(FORMAT)] = FORMAT
    kind: str
    name: str
    classes: tuple[ClassName, ...] = Field(min_length=2)
    mpp: float = Field(ge=0.05, le=50)
    settings: dict[str, Any] = {}
    """Whatever the kind of network needs."""
    smallest_mm2: dict[ClassName, Annotated[float, Field(gt=0, le=1)]] = {}
    """Smaller pieces of these classes become non-tumour on the model's map."""
    has_base: bool = False
    """The model in the folder `base` is the prior, which this network adjusts."""
    base_as_published: bool = False
    """False in folders of version 0.1, which took a WSInfer base's probabilities for logits."""
    drawn_slides_only: bool = False
    recipe: str = ""
    data: TrainingData = TrainingData()
    scores: dict[str, Any] = {}

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=2).encode()

    def write(self, folder: Path) -> None:
        (folder / CARD).write_bytes(self.to_bytes())
