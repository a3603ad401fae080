"""The kind `segmenter`: Zhao's DeepLab v3, run on blocks that are enlarged by 10%."""

from __future__ import annotations

from pathlib import Path

from pydantic import BaseModel, Field

from napari_lacpattern.geometry import Bytes, Mask
from napari_lacpattern.models.card import Card
from napari_lacpattern.models.network import Lattice, Network, VoteCount, Votes, soft_vote
from napari_lacpattern.models.running.blueprint import Blueprint, digest_of
from napari_lacpattern.models.running.runners import runner_for

WEIGHTS = "segmenter.safetensors"
STRIDE = 16

_MARGINS_A_BLOCK = 20  # A twentieth on each side makes 10%.


class SegmenterSettings(BaseModel, frozen=True, extra="forbid"):
    block_px: int = Field(default=960, gt=0, le=3200, multiple_of=_MARGINS_A_BLOCK * STRIDE)


class Segmenter(Network):
    """Its cells are the network's own outputs, which the map interpolates as DeepLab would."""

    def __init__(self, weights: Path, card: Card, device: str) -> None:
        self.mpp = card.mpp
        self.block_px = SegmenterSettings(**card.settings).block_px
        self.margin_px = self.block_px // _MARGINS_A_BLOCK
        blueprint = Blueprint(
            builder="deeplab:cell_probabilities",
            weights=weights,
            options={"classes": len(card.classes)},
            input_px=self.block_px + 2 * self.margin_px,
        )
        self.runner = runner_for(blueprint, device)
        self._outputs = sorted(range(len(card.classes)), key=card.classes.__getitem__)
        self.lattice = Lattice(
            key=digest_of(blueprint.digest, card.classes, card.mpp),
            classes=tuple(sorted(card.classes)),
            cell_um=STRIDE * card.mpp,
            block=self.block_px // STRIDE,
            votes=1,
        )

    def predict(self, pixels: Bytes, sites: Mask) -> Votes:
        planes = self.runner(pixels[None])[0]
        inner = slice(self.margin_px // STRIDE, -self.margin_px // STRIDE)
        probabilities = planes[:, inner, inner].swapaxes(0, 1).swapaxes(1, 2)
        return soft_vote(probabilities, 0, self.runner)[..., self._outputs]


def load(folder: Path, card: Card, votes: VoteCount, device: str) -> Segmenter:
    return Segmenter(folder / WEIGHTS, card, device)
