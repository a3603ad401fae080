"""The recipes of Gertych et al. (2019): four classifiers of 300 µm tiles."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.card import Card
from napari_lacpattern.models.kinds import wsinfer
from napari_lacpattern.models.kinds.trained_tile import WEIGHTS
from napari_lacpattern.models.nets.colour import Reinhard
from napari_lacpattern.models.nets.gertych import TileClassifier, save_torchscript
from napari_lacpattern.models.nets.imagenet import start_from
from napari_lacpattern.progress import Progress, tracked
from napari_lacpattern.training.crops import Cropping, Crops
from napari_lacpattern.training.loop.method import Method, find_weights, save_weights
from napari_lacpattern.training.options import Options

TILE_UM = 300
TILE_PX = 256
CROPPING = Cropping(TILE_UM / TILE_PX, TILE_PX, TILE_PX, min_tissue=0.2)
COLOUR_TARGETS = 4
WSINFER_FOLDER = "wsinfer"

_MOST_TILES_CLUSTERED = 1024


class _Schedule(NamedTuple):
    epochs: int
    rate: float
    at_batch: int
    """The batch size that `rate` is meant for. It is scaled to ours."""
    decay: Callable[[float], float]


def _tenth_each_third(done: float) -> float:
    return 0.1 ** int(3 * done)


_SCHEDULES = {
    "alexnet": _Schedule(20, 0.1, 256, lambda done: 0.01**done),
    "alexnet-pretrained": _Schedule(60, 0.01, 256, _tenth_each_third),
    "googlenet": _Schedule(60, 0.001, 16, lambda done: 0.95 ** int(20 * done)),
    "resnet50": _Schedule(90, 0.1, 256, _tenth_each_third),
}


class Gertych(Method):
    module: TileClassifier
    cpu_batch, gpu_batch = 16, 64

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        if options.recipe == "alexnet-pretrained" and not options.encoder:
            raise UserError(
                "alexnet-pretrained: name its ImageNet weights with --encoder: torchvision's "
                "AlexNet as a safetensors file (docs/training.md shows how to make one)"
            )
        if options.recipe == "alexnet" and options.encoder:
            raise UserError(
                f"{options.encoder}: alexnet starts from scratch; use alexnet-pretrained"
            )
        self._start = find_weights(options.encoder) if options.encoder else None
        self._schedule = _SCHEDULES[options.recipe]
        self.epochs = self._schedule.epochs

    def cropping(self, classes: Collection[Label]) -> Cropping:
        return CROPPING

    def build(self, crops: Crops, progress: Progress) -> None:
        self._classes = crops.classes
        self._targets = colour_targets(crops, self.options.seed, progress)
        self._reinhard = self._targets[0].tolist()
        self.module = TileClassifier(self.options.recipe, len(crops.classes), self._reinhard)
        if self._start:
            start_from(self._start, self.module.network)

    def optimiser(self, batch_size: int) -> torch.optim.Optimizer:
        rate = self._schedule.rate * batch_size / self._schedule.at_batch
        return torch.optim.SGD(self.module.parameters(), rate, momentum=0.9, weight_decay=5e-4)

    def decay(self, done: float) -> float:
        return self._schedule.decay(done)

    def recolour(self, pixels: Tensor) -> Tensor:
        """A tile keeps its colours or takes those of a target, each with the same chance."""
        choices = torch.randint(COLOUR_TARGETS + 1, (len(pixels),))
        moved = self.module.reinhard(pixels, self._targets[choices - 1].to(pixels.device))
        return torch.where(choices.view(-1, 1, 1, 1).to(pixels.device) == 0, pixels, moved)

    def save(self, folder: Path, **card: Any) -> None:
        name = self.options.recipe
        save_weights(self.module.state_dict(), folder / WEIGHTS)
        settings = {"architecture": name, "input_px": TILE_PX, "reinhard": self._reinhard}
        mpp = CROPPING.mpp
        Card(kind="tile", classes=self._classes, mpp=mpp, settings=settings, **card).write(folder)
        if self.options.wsinfer:
            (inner := folder / WSINFER_FOLDER).mkdir()
            save_torchscript(self.module, TILE_PX, inner / wsinfer.WEIGHTS)
            wsinfer.write_config(inner, name, self._classes, TILE_UM, TILE_PX)


def colour_targets(crops: Crops, seed: int, progress: Progress) -> Tensor:
    """(targets, mean or sd, Lab) of the tiles' clusters by mean colour, the largest first."""
    random, reinhard, size = np.random.default_rng(seed), Reinhard(), 8
    batches = range(0, min(max(crops.an_epoch, 2 * size), _MOST_TILES_CLUSTERED), size)
    tiles = torch.cat(
        [
            reinhard.statistics(torch.from_numpy(crops.batch(size, random)[0]))
            for _ in tracked(batches, "Measuring colours", progress)
        ]
    )
    with warnings.catch_warnings(action="ignore"):  # Too few colours: the targets then repeat.
        clusters = KMeans(COLOUR_TARGETS, n_init=4, random_state=0).fit_predict(tiles[:, 0].numpy())
    found, sizes = np.unique(clusters, return_counts=True)
    largest_first = np.resize(found[np.argsort(-sizes, kind="stable")], COLOUR_TARGETS)
    return torch.stack([tiles[clusters == cluster].mean(dim=0) for cluster in largest_first])
