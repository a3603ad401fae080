"""Dense networks: an encoder run once over the block, and a head on its features."""

from __future__ import annotations

import hashlib
import shutil
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from napari_lacpattern.classes import has_patterns
from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.geometry import Bytes, Mask
from napari_lacpattern.models.card import Card
from napari_lacpattern.models.kinds.encoder import Encoder, EncoderSettings, Features
from napari_lacpattern.models.kinds.head import Head
from napari_lacpattern.models.kinds.likeness import Place
from napari_lacpattern.models.network import (
    Lattice,
    Network,
    VoteCount,
    Votes,
    soft_vote,
    softmax,
)
from napari_lacpattern.models.running.blueprint import digest_of

ENCODER = "encoder.safetensors"
HEAD = "head.safetensors"
CLOSE_UP = {"mpp": 1.0, "stride": 8, "margin_cells": 3, "arguments": {"layers": [1, 1, 1, 1]}}
"""The default encoder's settings where no class is a pattern. Patterns are told by their
architecture, which takes a wide view and a deep network. Tumour is told from stroma by its cells,
for which the first layers, seen closer, do better."""


class DenseNetwork(Network):
    def __init__(self, encoder: Encoder, head: Head, votes: VoteCount = 9) -> None:
        self.encoder, self.head, self.runner = encoder, head, encoder.runner
        settings = encoder.settings
        if not has_patterns(head.classes):
            # A pattern is never finer than three cells, but strands of tumour in stroma are.
            votes = 1
        self.mpp = settings.mpp
        self.block_px = settings.block_cells * settings.cell_px
        self.margin_px = settings.margin_cells * settings.cell_px
        self.lattice = Lattice(
            key=digest_of(encoder.key, hashlib.sha256(head.to_bytes()).hexdigest(), votes),
            classes=head.classes,
            cell_um=settings.cell_px * settings.mpp,
            block=settings.block_cells,
            votes=votes,
        )

    def predict(self, pixels: Bytes, sites: Mask) -> Votes:
        return self.vote(self.encoder.encode(pixels))

    def vote(self, features: Features, where: tuple[str, tuple[int, int]] | None = None) -> Votes:
        """`where` is the slide's `place_key` and the block, for what was learned close by."""
        place = None
        if where and self.head.likeness and where[0] in self.head.likeness.nearby:
            side = self.lattice.block
            cells = np.indices((side, side)).reshape(2, -1).T + np.multiply(where[1], side)
            place = Place(where[0], ((cells + 0.5) * self.lattice.cell_um).astype(np.float32))
        return soft_vote(softmax(self.head.logits(features, place)), self.lattice.halo)

    def save(self, folder: Path, **card: object) -> None:
        """Write a model folder; `card` holds the card's fields that the network cannot know."""
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self.encoder.weights, folder / ENCODER)
        (folder / HEAD).write_bytes(self.head.to_bytes())
        settings = self.encoder.settings.model_dump(exclude={"mpp"})
        known = {"classes": self.head.classes, "mpp": self.mpp, "settings": settings}
        known["base_as_published"] = card.get("has_base", False)
        Card.model_validate({"kind": "dense", **known, **card}).write(folder)


def load(folder: Path, card: Card, votes: VoteCount, device: str) -> DenseNetwork:
    settings = EncoderSettings(mpp=card.mpp, **card.settings)
    try:
        head = Head.from_bytes((folder / HEAD).read_bytes())
    except (OSError, SafetensorError, KeyError) as error:
        raise UserError(f"{folder / HEAD}: {one_line(error)}") from error
    if head.classes != card.classes:
        raise ValueError(f"its classes are not those of {HEAD}")
    return DenseNetwork(Encoder(folder / ENCODER, settings, device), head, votes)
