"""A model: one network, or a base and the heads that were learned on top of it."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Self

from pydantic import BaseModel

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import read_settings
from napari_lacpattern.models import wsinfer
from napari_lacpattern.models.blueprint import digest_of
from napari_lacpattern.models.card import CARD, Card
from napari_lacpattern.models.hub import DEFAULT_MODEL, model_folder
from napari_lacpattern.models.network import Lattice, Network, VoteCount

KINDS = {
    "dense": "napari_lacpattern.models.dense:load",
    "tile": "napari_lacpattern.models.trained_tile:load",
    "segmenter": "napari_lacpattern.models.segmenter:load",
}
MAX_BASES = 8


class ModelInfo(BaseModel, frozen=True):
    """What a workspace remembers of a model. It is enough to report on a cached map."""

    source: str
    name: str
    lattices: tuple[Lattice, ...]
    votes: VoteCount = 9
    synthetic: bool = False

    @property
    def digest(self) -> str:
        return digest_of(*(lattice.key for lattice in self.lattices))

    @property
    def classes(self) -> tuple[Label, ...]:
        return tuple(sorted({label for lattice in self.lattices for label in lattice.classes}))

    @property
    def title(self) -> str:
        notes = ["one vote"] * (self.votes == 1) + ["fitted on synthetic slides"] * self.synthetic
        return f"{self.name} ({', '.join(notes)})" if notes else self.name


@dataclass(frozen=True)
class Model:
    """The log-probabilities of the networks add up."""

    source: str
    name: str
    networks: tuple[Network, ...]
    cards: tuple[Card, ...] = ()
    folder: Path | None = None
    votes: VoteCount = 9

    @property
    def info(self) -> ModelInfo:
        return ModelInfo(
            source=self.source,
            name=self.name,
            lattices=tuple(network.lattice for network in self.networks),
            votes=self.votes,
            synthetic=any(card.data.synthetic for card in self.cards),
        )

    @property
    def device(self) -> str:
        return self.networks[0].runner.device

    @property
    def drawn_slides_only(self) -> bool:
        return any(card.drawn_slides_only for card in self.cards)

    @property
    def trained_on(self) -> set[str]:
        return {source for card in self.cards for source in card.data.sources}

    def warm_up(self) -> None:
        for network in self.networks:
            network.runner.warm_up()

    def with_head(self, head: Network) -> Self:
        return replace(self, networks=(*self.networks, head))

    def copy_to(self, folder: Path) -> None:
        """Copy the model's own files, and nothing else that lies in its folder."""
        assert self.folder is not None
        folder.mkdir(parents=True)
        for level in range(len(self.networks)):
            inner = Path(*["base"] * level)
            (folder / inner).mkdir(exist_ok=True)
            for pattern in (CARD, "*.safetensors", wsinfer.CONFIG, wsinfer.WEIGHTS):
                for file in (self.folder / inner).glob(pattern):
                    shutil.copyfile(file, folder / inner / file.name)


def load_model(
    source: str | Path = DEFAULT_MODEL, *, votes: VoteCount = 9, device: str = "auto"
) -> Model:
    """Open a model folder or a Hugging Face id. The network itself is loaded when first run."""
    folder = model_folder(str(source), [(CARD,), (wsinfer.CONFIG, wsinfer.WEIGHTS)])
    is_local = Path(source).expanduser().exists()
    networks: list[Network] = []
    cards: list[Card] = []
    inner = folder
    while (inner / CARD).exists():
        cards.append(card := read_settings(inner / CARD, Card))
        networks.append(_load_network(inner, card, votes, device))
        if not card.has_base:
            break
        if len(cards) > MAX_BASES:
            raise UserError(f"{source}: more than {MAX_BASES} nested base models")
        inner /= "base"
    else:
        networks.append(wsinfer.load(inner, votes, device))
    name = cards[0].name if cards else folder.name if is_local else str(source)
    origin = str(folder if is_local else source)
    return Model(origin, name, tuple(reversed(networks)), tuple(cards), folder, votes)


def _load_network(folder: Path, card: Card, votes: VoteCount, device: str) -> Network:
    try:
        if card.kind not in KINDS:
            raise ValueError(f"kind {card.kind!r} is not one of {', '.join(KINDS)}")
        network: Network = resolve_name(KINDS[card.kind])(folder, card, votes, device)
    except (ValueError, TypeError) as error:
        raise UserError(f"{folder / CARD}: {one_line(error)}") from error
    return network
