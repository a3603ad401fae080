"""The kind `tile`: one of Gertych's classifiers, as a card and safetensors."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, FiniteFloat

from napari_lacpattern.models.card import Card
from napari_lacpattern.models.kinds.tile import TileNetwork
from napari_lacpattern.models.network import VoteCount
from napari_lacpattern.models.running.blueprint import Blueprint

WEIGHTS = "classifier.safetensors"

Architecture = Literal["alexnet", "alexnet-pretrained", "googlenet", "resnet50"]
Lab = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


class TileSettings(BaseModel, frozen=True, extra="forbid"):
    architecture: Architecture
    input_px: int = Field(ge=64, le=1024)
    reinhard: tuple[Lab, Lab]
    """The mean and the standard deviation that each tile is given before it is classified."""


def load(folder: Path, card: Card, votes: VoteCount, device: str) -> TileNetwork:
    settings = TileSettings(**card.settings)
    blueprint = Blueprint(
        builder="gertych:tile_probabilities",
        weights=folder / WEIGHTS,
        options=settings.model_dump(exclude={"input_px"}) | {"classes": len(card.classes)},
        input_px=settings.input_px,
        takes_tiles=True,
    )
    return TileNetwork(blueprint, card.classes, card.mpp * settings.input_px, votes, device)
