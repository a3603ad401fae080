"""DeepLab v3 as Zhao et al. (2023) changed it: no image pooling, and six atrous branches."""

from __future__ import annotations

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models import resnet50
from torchvision.ops import Conv2dNormActivation

from napari_lacpattern.models.nets import imagenet
from napari_lacpattern.models.nets.common import Normalise, Probabilities

RATES = (2, 4, 6, 8, 10, 12)
_DEPTH = 2048
_WIDTH = 256


class DeepLab(nn.Module):
    """Logits of shape (batch, classes, height / 16, width / 16)."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.normalise = Normalise(imagenet.MEAN, imagenet.STD)
        resnet = resnet50(replace_stride_with_dilation=[False, False, True])
        self.backbone = nn.Sequential()
        for name, layer in list(resnet.named_children())[:-2]:
            self.backbone.add_module(name, layer)
        atrous = [Conv2dNormActivation(_DEPTH, _WIDTH, 3, dilation=rate) for rate in RATES]
        self.branches = nn.ModuleList([Conv2dNormActivation(_DEPTH, _WIDTH, 1), *atrous])
        self.classify = nn.Sequential(
            Conv2dNormActivation(len(self.branches) * _WIDTH, _WIDTH, 1),
            nn.Conv2d(_WIDTH, classes, 1),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.backbone(self.normalise(pixels))
        logits: Tensor = self.classify(torch.cat([part(features) for part in self.branches], 1))
        return logits


def cell_probabilities(weights: Path, classes: int) -> nn.Module:
    network = DeepLab(classes)
    network.load_state_dict(load_file(weights))
    return nn.Sequential(network, Probabilities())
