"""The tile classifiers of Gertych et al. (2019)."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision import models

from napari_lacpattern.models.nets import imagenet
from napari_lacpattern.models.nets.colour import Reinhard
from napari_lacpattern.models.nets.common import Normalise, Probabilities

DROPOUT = 0.5


class TileClassifier(nn.Module):
    """Logits of shape (batch, classes). Training colours its own tiles, and skips Reinhard's."""

    target: Tensor

    def __init__(
        self, architecture: str, classes: int, reinhard: Sequence[Sequence[float]]
    ) -> None:
        super().__init__()
        self.reinhard = Reinhard()
        self.register_buffer("target", torch.tensor([reinhard]), persistent=False)
        self.normalise = Normalise(imagenet.MEAN, imagenet.STD)
        self.network = _network(architecture, classes)

    def forward(self, pixels: Tensor) -> Tensor:
        if not self.training:
            pixels = self.reinhard(pixels, self.target.float())
        logits: Tensor = self.network(self.normalise(pixels))
        return logits


def _network(architecture: str, classes: int) -> nn.Module:
    network: nn.Module
    if architecture == "googlenet":
        network = models.GoogLeNet(classes, aux_logits=False, init_weights=False, dropout=DROPOUT)
    elif architecture == "resnet50":
        network = models.resnet50(num_classes=classes, zero_init_residual=True)
        network.avgpool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Dropout(DROPOUT))
    else:
        network = _alexnet(classes, batch_norm=architecture == "alexnet")
    return network


def _alexnet(classes: int, *, batch_norm: bool) -> nn.Module:
    network = models.alexnet(num_classes=classes, dropout=DROPOUT)
    # A 256-pixel tile ends in 7 × 7. This is torchvision's pooling to 6 × 6, in a form ONNX has.
    network.avgpool = nn.AvgPool2d(2, stride=1)
    if batch_norm:
        for index, layer in enumerate(network.features):
            if isinstance(layer, nn.Conv2d):
                network.features[index] = nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels))
    module: nn.Module = network
    return module


def tile_probabilities(
    weights: Path, architecture: str, classes: int, reinhard: Sequence[Sequence[float]]
) -> nn.Module:
    classifier = TileClassifier(architecture, classes, reinhard)
    classifier.load_state_dict(load_file(weights))
    return nn.Sequential(classifier, Probabilities())


class _FromToTensor(nn.Module):
    def forward(self, batch: Tensor) -> Tensor:
        return 255 * batch.permute(0, 2, 3, 1)


def save_torchscript(classifier: TileClassifier, input_px: int, path: Path) -> None:
    """For WSInfer, which has no step for Reinhard's normalisation: the network does that itself."""
    module = nn.Sequential(_FromToTensor(), classifier).eval()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # TorchScript is deprecated.
        example = torch.zeros(1, 3, input_px, input_px)
        torch.jit.save(torch.jit.trace(module, example, check_trace=False), path)
