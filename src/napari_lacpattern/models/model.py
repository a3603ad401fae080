"""A model: one network, or a base and the heads that were learned on top of it."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Self

from pydantic import BaseModel

from napari_lacpattern.classes import PATTERNS, ClassName, Label
from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import read_settings
from napari_lacpattern.models.card import CARD, Card, Outlines
from napari_lacpattern.models.fetching import anorak_file, hub, zenodo
from napari_lacpattern.models.fetching.hub import DEFAULT_MODEL, model_folder
from napari_lacpattern.models.kinds import wsinfer
from napari_lacpattern.models.network import Lattice, Network, VoteCount
from napari_lacpattern.models.running.blueprint import digest_of
from napari_lacpattern.progress import Progress, silent

KINDS = {
    "dense": "napari_lacpattern.models.kinds.dense:load",
    "tile": "napari_lacpattern.models.kinds.trained_tile:load",
    "segmenter": "napari_lacpattern.models.kinds.segmenter:load",
    "anorak": "napari_lacpattern.models.kinds.anorak:load",
}
MAX_BASES = 8
ENOUGH_MM2 = 0.1
"""A class with fewer labels, which is about one tile, could not even be scored."""
COARSEST = 3
"""On pixels that are more than so many times as large as it needs, a model sees a blur."""

log = logging.getLogger(__name__)


class ModelInfo(BaseModel, frozen=True):
    """What a workspace remembers of a model. It is enough to report on a cached map."""

    source: str
    name: str
    lattices: tuple[Lattice, ...]
    votes: VoteCount = 9
    synthetic: bool = False
    outlines: Outlines = "territory"
    scant: tuple[ClassName, ...] = ()
    smallest_mm2: tuple[tuple[ClassName, float], ...] = ()

    @property
    def digest(self) -> str:
        return digest_of(*(lattice.key for lattice in self.lattices), *self.smallest_mm2)

    @property
    def follows_structures(self) -> bool:
        """Its tumour is glands and papillae, with non-tumour between them."""
        return self.outlines in ("structures", "cells")

    @property
    def known(self) -> set[Label]:
        """The classes that it can be expected to find."""
        return set(self.classes) - set(self.scant)

    @property
    def lacks(self) -> tuple[Label, ...]:
        return tuple(pattern for pattern in PATTERNS if pattern not in self.known)

    @property
    def classes(self) -> tuple[Label, ...]:
        return tuple(sorted({label for lattice in self.lattices for label in lattice.classes}))

    @property
    def title(self) -> str:
        notes = ["one vote"] * (self.votes == 1) + ["fitted on synthetic slides"] * self.synthetic
        return f"{self.name} ({', '.join(notes)})" if notes else self.name


def scant_classes(areas_mm2: Mapping[Label, float], base: ModelInfo | None) -> tuple[Label, ...]:
    """What a model cannot be relied on to find, once it has learned from so many labels."""
    classes = {label for label, mm2 in areas_mm2.items() if mm2} | set(base.scant if base else ())
    unknown = classes - base.known if base else classes
    return tuple(label for label in sorted(unknown) if areas_mm2.get(label, 0) < ENOUGH_MM2)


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
        smallest = {k: v for card in self.cards for k, v in card.smallest_mm2.items()}
        # A classifier of tiles can only give territory, whatever it was trained on.
        base = self.networks[0].lattice
        by_tile = base.tiled and base.detail == 1
        return ModelInfo(
            source=self.source,
            name=self.name,
            lattices=tuple(network.lattice for network in self.networks),
            votes=self.votes,
            synthetic=any(card.data.synthetic for card in self.cards),
            outlines="territory" if by_tile or not self.cards else self.cards[-1].data.outlines,
            scant=self.cards[0].data.scant if self.cards else (),
            smallest_mm2=tuple(sorted(smallest.items())),
        )

    @property
    def device(self) -> str:
        return self.networks[0].runner.device

    @property
    def coarsest_mpp(self) -> float:
        return COARSEST * min(network.needed_mpp for network in self.networks)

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

    def without_head(self) -> Self:
        """The base of a model that was saved with one."""
        assert self.folder is not None
        base = self.folder / "base"
        return replace(self, networks=self.networks[:-1], cards=self.cards[1:], folder=base)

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
    source: str | Path = DEFAULT_MODEL,
    *,
    votes: VoteCount = 9,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Open `anorak`, a checkpoint of it, a model folder or a Hugging Face id.

    What is not on disk is downloaded. The network itself is loaded when it is first run.
    """
    if names_anorak(source):
        if not zenodo.is_on_disk():
            log.warning("%s Downloading it.", offer := zenodo.read_offer())
            zenodo.fetch(offer, progress)
        model = load_model(zenodo.folder(), votes=votes, device=device)
        return replace(model, source=zenodo.ANORAK)
    if Path(source).suffix.lower() in anorak_file.SUFFIXES and not Path(source).is_dir():
        source = anorak_file.folder_of(Path(source).expanduser())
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
        as_logits = bool(cards) and not cards[-1].base_as_published
        networks.append(wsinfer.load(inner, votes, device, as_logits=as_logits))
    name = cards[0].name if cards else folder.name if is_local else str(source)
    origin = str(folder if is_local else source)
    return Model(origin, name, tuple(reversed(networks)), tuple(cards), folder, votes)


def source_of(model: Model | Path | str | None) -> str | None:
    """What `load_model` takes to give this model."""
    if isinstance(model, Model):
        return model.source
    return None if model is None else str(model)


def names_anorak(source: str | Path) -> bool:
    """A model folder of that name comes first, but not the data set that is often called so."""
    return str(source).lower() == zenodo.ANORAK and not Path(source, CARD).exists()


def needs_download(source: str) -> bool:
    if names_anorak(source):
        return not zenodo.is_on_disk()
    is_checkpoint = Path(source).suffix.lower() in anorak_file.SUFFIXES
    return not is_checkpoint and hub.is_hub_id(source) and not hub.is_on_disk(source)


def _load_network(folder: Path, card: Card, votes: VoteCount, device: str) -> Network:
    try:
        if card.kind not in KINDS:
            raise ValueError(f"kind {card.kind!r} is not one of {', '.join(KINDS)}")
        network: Network = resolve_name(KINDS[card.kind])(folder, card, votes, device)
    except (ValueError, TypeError) as error:
        raise UserError(f"{folder / CARD}: {one_line(error)}") from error
    return network
