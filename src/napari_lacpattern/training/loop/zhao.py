"""The recipe of Zhao et al. (2023): DeepLab v3 on ResNet-50."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms import v2

from napari_lacpattern.classes import Label
from napari_lacpattern.models.card import Card
from napari_lacpattern.models.kinds.segmenter import STRIDE, WEIGHTS, SegmenterSettings
from napari_lacpattern.models.nets.deeplab import DeepLab
from napari_lacpattern.models.nets.imagenet import start_from
from napari_lacpattern.progress import Progress
from napari_lacpattern.training.crops import Cropping, Crops
from napari_lacpattern.training.loop.method import Method, find_weights, save_weights
from napari_lacpattern.training.options import RESNET_50, Options

CROPPING = Cropping(0.30, 320, STRIDE, any_angle=True)

_JITTER = v2.Compose(
    [
        v2.ColorJitter(brightness=0.2, contrast=0.2, saturation=0.2, hue=0.04),
        v2.RandomApply([v2.GaussianBlur(9, sigma=(0.1, 2.0))], p=0.5),
    ]
)


class Zhao(Method):
    settings = SegmenterSettings()
    epochs = 25
    cpu_batch, gpu_batch = 4, 32

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._start = find_weights(options.encoder or RESNET_50)

    def cropping(self, classes: Collection[Label]) -> Cropping:
        return CROPPING

    def build(self, crops: Crops, progress: Progress) -> None:
        self._classes = crops.classes
        self.module = network = DeepLab(len(crops.classes))
        start_from(self._start, network.backbone)

    def optimiser(self, batch_size: int) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.module.parameters(), lr=0.001, fused=True)

    def recolour(self, pixels: Tensor) -> Tensor:
        crops = [_JITTER(crop) for crop in pixels.permute(0, 3, 1, 2) / 255]
        return 255 * torch.stack(crops).permute(0, 2, 3, 1).contiguous()

    def save(self, folder: Path, **card: Any) -> None:
        save_weights(self.module.state_dict(), folder / WEIGHTS)
        known: dict[str, Any] = {"classes": self._classes, "mpp": CROPPING.mpp}
        Card(kind="segmenter", settings=self.settings.model_dump(), **known | card).write(folder)
