"""The `finetune` recipe: the dense network, trained end to end from the `quick` one."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from skimage.color import hed_from_rgb, rgb_from_hed
from torch import Tensor

from napari_lacpattern.models.dense import DenseNetwork
from napari_lacpattern.models.encoder import DEFAULT_ENCODER, Encoder
from napari_lacpattern.models.nets.dense import DenseClassifier
from napari_lacpattern.models.nets.encoder import CellFeatures
from napari_lacpattern.progress import Progress
from napari_lacpattern.training import quick
from napari_lacpattern.training.crops import Cropping, Crops
from napari_lacpattern.training.fields import Field
from napari_lacpattern.training.loop.trainee import Trainee, save_weights
from napari_lacpattern.training.options import Options

MPP = 1.0
CROP_CELLS = 10
ENCODER_RATE = 3e-4
TRANSFORMER_RATE = 2e-5
HEAD_RATE = 3e-4
WARM_UP = 0.05
STAIN_GAIN = 0.3
STAIN_HUE = 0.08


class Finetune(Trainee):
    module: DenseClassifier
    epochs = 60
    most_crops = 8000
    cpu_batch = gpu_batch = 8
    averaged_share = 0.4

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        source, mpp = options.encoder or DEFAULT_ENCODER, options.encoder_mpp or MPP
        self._encoder = Encoder.pretrained(source, options.device, mpp=mpp)
        settings = self._encoder.settings
        self._is_transformer = "img_size" in settings.arguments
        side = settings.input_px if self._is_transformer else CROP_CELLS * settings.cell_px
        self.cropping = Cropping(mpp, side, settings.cell_px, any_angle=True, zoom=1.25)

    def build(self, fields: Sequence[Field], crops: Crops, progress: Progress) -> None:
        gathered = quick.gather(fields, self._encoder, progress)
        head = quick.fit(gathered, self._encoder, classes=crops.classes).head
        features = CellFeatures(self._encoder.weights, **self._encoder.settings.network_options)
        seen = np.concatenate([part.examples.seen for part in gathered])
        self.module = DenseClassifier(features, head, seen)

    def optimiser(self, batch_size: int) -> torch.optim.Optimizer:
        rate = TRANSFORMER_RATE if self._is_transformer else ENCODER_RATE
        encoder = {"params": self.module.features.parameters(), "lr": rate}
        head = {"params": [self.module.weight, self.module.bias], "lr": HEAD_RATE}
        return torch.optim.AdamW([encoder, head], fused=True)

    def decay(self, done: float) -> float:
        return min(done / WARM_UP, 0.55 + 0.45 * math.cos(math.pi * done))

    def recolour(self, pixels: Tensor) -> Tensor:
        """Vary the amount and the hue of each dye, as laboratories and scanners do."""
        count = len(pixels)
        unmix, dyes = (torch.tensor(m, dtype=torch.float32) for m in (hed_from_rgb, rgb_from_hed))
        gains = torch.exp(STAIN_GAIN * (2 * torch.rand(count, 3, 1) - 1))
        others = gains * dyes * torch.exp(STAIN_HUE * torch.randn(count, 3, 3))
        density = -torch.log((pixels + 1) / 256) @ (unmix @ others)[:, None].to(pixels.device)
        tint = (0.03 * torch.randn(count, 1, 1, 3)).to(pixels.device)
        return (256 * torch.exp(tint - density) - 1).clamp(0, 255)

    def save(self, folder: Path, **card: Any) -> None:
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            weights = Path(scratch, "encoder.safetensors")
            save_weights(self.module.features.backbone.state_dict(), weights)
            encoder = Encoder(weights, self._encoder.settings, self.options.device)
            DenseNetwork(encoder, self.module.head()).save(folder, **card)
