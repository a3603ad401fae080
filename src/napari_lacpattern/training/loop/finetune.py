"""The `finetune` recipe: the dense network, trained end to end."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2.functional import gaussian_blur

from napari_lacpattern.classes import Label, has_patterns
from napari_lacpattern.models.kinds.dense import DenseNetwork
from napari_lacpattern.models.kinds.encoder import DEFAULT_ENCODER, Encoder, EncoderSettings
from napari_lacpattern.models.kinds.head import Head
from napari_lacpattern.models.nets.dense import DenseClassifier
from napari_lacpattern.models.nets.encoder import CellFeatures
from napari_lacpattern.models.running.blueprint import Blueprint
from napari_lacpattern.progress import Progress
from napari_lacpattern.training import quick
from napari_lacpattern.training.crops import Cropping, Crops
from napari_lacpattern.training.loop.method import Method, save_weights
from napari_lacpattern.training.options import Options
from napari_lacpattern.training.staining import random_stains

CROP_CELLS = 12
IMAGENET_RATE = 2e-3
NAMED_ENCODER_RATE = 3e-4  # It may know tissue already, which a high rate would undo.
TRANSFORMER_RATE = 2e-5
HEAD_RATE = 1e-3
WARM_UP = 0.05
NOISE = 6
_CLOSE_UP = {"mpp": 1.0, "stride": 8, "cell_px": 8, "block_cells": 80, "margin_cells": 8}


class Finetune(Method):
    module: DenseClassifier
    epochs = 120
    most_crops = 32_000
    cpu_batch = gpu_batch = 8
    averaged_share = 0.4

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._encoder = Encoder.pretrained(options.encoder or DEFAULT_ENCODER, options.device)
        self._is_transformer = self._encoder.settings.is_transformer

    def cropping(self, classes: Collection[Label]) -> Cropping:
        view = quick.view_for(classes, self.options, _CLOSE_UP)
        self._settings = settings = self._encoder.settings.model_copy(update=view)
        side = crop_side(settings)
        return Cropping(settings.mpp, side, settings.cell_px, any_angle=True, zoom=1.25)

    def build(self, crops: Crops, progress: Progress) -> None:
        self.module = classifier(self._encoder.weights, self._settings, crops)
        # Training is balanced. Between tumour and stroma that overcalls the rarer one, so their
        # proportions are put back. Those of patterns say nothing about the next slide.
        self._log_prior = np.log(crops.shares) * (not has_patterns(crops.classes))

    def optimiser(self, batch_size: int) -> torch.optim.Optimizer:
        rate = NAMED_ENCODER_RATE if self.options.encoder else IMAGENET_RATE
        rate = TRANSFORMER_RATE if self._is_transformer else rate
        encoder = {"params": self.module.features.parameters(), "lr": rate}
        head = {"params": [self.module.weight, self.module.bias], "lr": HEAD_RATE}
        return torch.optim.AdamW([encoder, head], fused=True)

    def decay(self, done: float) -> float:
        return min(done / WARM_UP, 0.55 + 0.45 * math.cos(math.pi * done))

    def recolour(self, pixels: Tensor) -> Tensor:
        return _restained(_refocused(pixels))

    def save(self, folder: Path, **card: Any) -> None:
        head = self.module.head()
        head.bias[:] += self._log_prior
        save_dense(self.module, head, self._settings, folder, **card)


def crop_side(settings: EncoderSettings) -> int:
    """A transformer takes only the size that it was trained on."""
    return settings.input_px if settings.is_transformer else CROP_CELLS * settings.cell_px


def classifier(weights: Path, settings: EncoderSettings, crops: Crops) -> DenseClassifier:
    side = crops.cropping.side_px
    features = Blueprint(
        builder="encoder:CellFeatures",
        weights=weights,
        options=settings.network_options,
        input_px=side,
    ).build()
    assert isinstance(features, CellFeatures)
    return DenseClassifier(features, crops.classes, side)


def save_dense(
    module: DenseClassifier, head: Head, settings: EncoderSettings, folder: Path, **card: Any
) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        weights = Path(scratch, "encoder.safetensors")
        save_weights(module.features.backbone.state_dict(), weights)
        DenseNetwork(Encoder(weights, settings, "cpu"), head).save(folder, **card)


def _refocused(pixels: Tensor) -> Tensor:
    """Blur or sharpen, and add noise, as scanners do."""
    sigma = 0.5 + torch.rand(1).item()
    blurred: Tensor = gaussian_blur(pixels.permute(0, 3, 1, 2), [7, 7], [sigma]).permute(0, 2, 3, 1)
    amount, strength = torch.rand(2, len(pixels), 1, 1, 1).to(pixels.device)
    noise = NOISE * strength * torch.randn_like(pixels[..., :1])
    return torch.clamp(pixels + (2.5 * amount - 1.5) * (blurred - pixels) + noise, 0, 255)


def _restained(pixels: Tensor) -> Tensor:
    random = np.random.default_rng(int(torch.randint(2**31, ())))
    stains = torch.from_numpy(random_stains(len(pixels), random)).to(pixels.device)[:, None].mT
    density = -torch.log((pixels + 1) / 256) @ stains[..., :3, :] + stains[..., 3:, :]
    return (256 * torch.exp(-density) - 1).clamp(0, 255)
