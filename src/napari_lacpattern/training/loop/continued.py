"""The `finetune` recipe for a model that is trained already: all its weights go on learning."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Bytes
from napari_lacpattern.models.card import Card
from napari_lacpattern.models.kinds import anorak, anorak_layers, segmenter, trained_tile
from napari_lacpattern.models.kinds.dense import DenseNetwork
from napari_lacpattern.models.model import Model
from napari_lacpattern.models.nets.anorak import Anorak
from napari_lacpattern.models.nets.deeplab import DeepLab
from napari_lacpattern.models.nets.gertych import TileClassifier
from napari_lacpattern.progress import Progress
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.training.crops import Cropping, Crops
from napari_lacpattern.training.loop import finetune
from napari_lacpattern.training.loop.method import Method, save_weights
from napari_lacpattern.training.options import Options

RATE = 1e-4


class _AsWhenMapping(nn.Module):
    """A few crops of one laboratory must not replace the statistics in its batch norms."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network.eval()

    def train(self, mode: bool = True) -> Self:
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.network(pixels)
        return logits


class Continued(Method):
    """Of a model with a head on top, the base is trained, and takes over the head's answers."""

    module: _AsWhenMapping
    epochs = 60
    most_crops = 2400
    cpu_batch, gpu_batch = 8, 16
    balanced = False

    def __init__(self, options: Options, start: Model) -> None:
        super().__init__(options)
        assert start.folder is not None
        self._start, self._card = start, start.cards[0]
        self._folder = start.folder

    def build(self, crops: Crops, progress: Progress) -> None:
        self._classes = crops.classes
        self.module = _AsWhenMapping(self._restored(crops))

    @abstractmethod
    def _restored(self, crops: Crops) -> nn.Module: ...

    def optimiser(self, batch_size: int) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.module.parameters(), RATE, fused=True)

    def decay(self, done: float) -> float:
        return min(done / finetune.WARM_UP, 0.5 + 0.5 * math.cos(math.pi * done))

    def recolour(self, pixels: Tensor) -> Tensor:
        """The answers that are held are those for these very colours."""
        return pixels


class _OneFile(Continued):
    """A kind whose weights are one file, and whose last layer has a row for each class."""

    weights: str

    @abstractmethod
    def _network(self) -> nn.Module: ...

    def _saved_part(self, network: nn.Module) -> nn.Module:
        return network

    def _restored(self, crops: Crops) -> nn.Module:
        part = self._saved_part(network := self._network())
        state = load_file(self._folder / self.weights)
        *_, last = (n for n, x in part.named_modules() if isinstance(x, nn.Linear | nn.Conv2d))
        for name in state.keys() & {f"{last}.weight", f"{last}.bias"}:
            state[name] = _rows_for(self._classes, self._card.classes, state[name])
        part.load_state_dict(state)
        return network

    def save(self, folder: Path, **card: Any) -> None:
        save_weights(self._saved_part(self.module.network).state_dict(), folder / self.weights)
        kept = self._card.model_dump(include={"kind", "mpp", "settings"})
        Card(classes=self._classes, **kept, **card).write(folder)


class _Anorak(_OneFile):
    weights = anorak.WEIGHTS
    cpu_batch = 4

    def cropping(self, classes: Collection[Label]) -> Cropping:
        side, cell = anorak_layers.WINDOW_PX, anorak_layers.CELL_PX
        # With its margin, a piece is as large as the tiles that are normalised for mapping.
        return Cropping(self._card.mpp, side, cell, piece_px=640, read=_read_for_anorak)

    def _network(self) -> nn.Module:
        return Anorak(len(self._classes))

    def _saved_part(self, network: nn.Module) -> nn.Module:
        return network.get_submodule("layers")


class _Tile(_OneFile):
    weights = trained_tile.WEIGHTS

    def cropping(self, classes: Collection[Label]) -> Cropping:
        side = self._card.settings["input_px"]
        return Cropping(self._card.mpp, side, side)

    def _network(self) -> nn.Module:
        settings = trained_tile.TileSettings(**self._card.settings)
        return TileClassifier(settings.architecture, len(self._classes), settings.reinhard)


class _Segmenter(_OneFile):
    weights = segmenter.WEIGHTS
    cpu_batch = 4

    def cropping(self, classes: Collection[Label]) -> Cropping:
        return Cropping(self._card.mpp, 320, segmenter.STRIDE)

    def _network(self) -> nn.Module:
        return DeepLab(len(self._classes))


class _Dense(Continued):
    @property
    def _dense(self) -> DenseNetwork:
        (network,) = self._start.networks
        assert isinstance(network, DenseNetwork)
        return network

    def cropping(self, classes: Collection[Label]) -> Cropping:
        settings = self._dense.encoder.settings
        return Cropping(settings.mpp, finetune.crop_side(settings), settings.cell_px)

    def _restored(self, crops: Crops) -> nn.Module:
        encoder = self._dense.encoder
        self._classifier = finetune.classifier(encoder.weights, encoder.settings, crops)
        pixels = crops.batch(4 * len(crops.classes), np.random.default_rng(self.options.seed))[0]
        self._classifier.take_over(self._dense.head, torch.from_numpy(pixels))
        return self._classifier

    def save(self, folder: Path, **card: Any) -> None:
        module, settings = self._classifier, self._dense.encoder.settings
        finetune.save_dense(module, module.head(), settings, folder, **card)


_BY_KIND: dict[str, Any] = {
    "anorak": _Anorak,
    "tile": _Tile,
    "segmenter": _Segmenter,
    "dense": _Dense,
}


def method_for(start: Model, options: Options) -> Method:
    base = start
    while len(base.networks) > 1:
        base = base.without_head()
    if not base.cards:
        raise UserError(
            f"{start.name}: TorchScript cannot be trained further; use the quick recipe"
        )
    method: Method = _BY_KIND[base.cards[0].kind](options, base)
    return method


def _rows_for(classes: Sequence[Label], known: Sequence[Label], rows: Tensor) -> Tensor:
    """A new class starts as the mean of the others, which never wins."""
    return torch.stack([rows[known.index(c)] if c in known else rows.mean(0) for c in classes])


def _read_for_anorak(slide: Slide, box: Box, mpp: float) -> Bytes:
    return anorak.prepared(slide.read(Box(*(2 * side for side in box)), mpp / 2, mirror=True))
