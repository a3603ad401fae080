"""A dense network's encoder and head as one module, so that both can be trained."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_lacpattern.classes import Label
from napari_lacpattern.models.encoder import CONTEXT
from napari_lacpattern.models.head import Head
from napari_lacpattern.models.nets.encoder import CellFeatures


class DenseClassifier(nn.Module):
    """Logits of shape (batch, classes, rows, columns).

    The head acts on standardised features, so that one learning rate suits any encoder.
    """

    def __init__(self, features: CellFeatures, classes: tuple[Label, ...], side_px: int) -> None:
        super().__init__()
        self.features, self.classes = features, classes
        with torch.no_grad():
            count = 2 * features.eval()(torch.zeros(1, side_px, side_px, 3)).shape[1]
        self.standardise = nn.BatchNorm2d(count, affine=False)
        self.weight = nn.Parameter(torch.zeros(count, len(classes)))
        self.bias = nn.Parameter(torch.zeros(len(classes)))

    def forward(self, pixels: Tensor) -> Tensor:
        if (batches := self.standardise.num_batches_tracked) is not None:
            # Start at the first batch's statistics, or a short run ends before they settle.
            self.standardise.momentum = max(0.1, 1 / (1 + int(batches)))
        own = self.features(pixels)
        context = functional.avg_pool2d(own, 2 * CONTEXT + 1, 1, CONTEXT, count_include_pad=False)
        seen: Tensor = self.standardise(torch.cat([own, context], dim=1)).permute(0, 2, 3, 1)
        return (seen @ self.weight + self.bias).permute(0, 3, 1, 2)

    @torch.no_grad()
    def head(self) -> Head:
        mean, variance = self.standardise.running_mean, self.standardise.running_var
        assert mean is not None and variance is not None
        weight = self.weight / (variance[:, None] + self.standardise.eps).sqrt()
        bias = self.bias - mean @ weight
        return Head(self.classes, weight.view(2, -1, len(self.classes)).numpy(), bias.numpy())
