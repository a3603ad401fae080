"""A dense network's encoder and head as one module, so that both can be trained."""

from __future__ import annotations

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_lacpattern.geometry import Floats
from napari_lacpattern.models.encoder import CONTEXT
from napari_lacpattern.models.head import Head
from napari_lacpattern.models.nets.encoder import CellFeatures


class DenseClassifier(nn.Module):
    """Logits of shape (batch, classes, rows, columns), at first those of `head`.

    Its weights act on features that are standardised over `seen`, so one learning rate suits all.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, features: CellFeatures, head: Head, seen: Floats) -> None:
        super().__init__()
        self.features, self.classes = features, head.classes
        spread = torch.tensor(seen.std(axis=0))
        self.register_buffer("mean", torch.tensor(seen.mean(axis=0)))
        self.register_buffer("spread", spread + 0.05 * spread.mean() + 1e-6)
        weight = torch.tensor(head.weight)
        self.weight = nn.Parameter(weight * self.spread[..., None])
        self.bias = nn.Parameter(torch.tensor(head.bias) + self._at_mean(weight))

    def train(self, mode: bool = True) -> Self:
        """Batch norm keeps its statistics: a few crops are too small a batch to measure them."""
        return super().train(False)

    def forward(self, pixels: Tensor) -> Tensor:
        own = self.features(pixels)
        context = functional.avg_pool2d(own, 2 * CONTEXT + 1, 1, CONTEXT, count_include_pad=False)
        seen = torch.stack([own, context], dim=1).permute(0, 3, 4, 1, 2)
        logits = ((seen - self.mean) / self.spread).flatten(3) @ self.weight.flatten(0, 1)
        return (logits + self.bias).permute(0, 3, 1, 2)

    @torch.no_grad()
    def head(self) -> Head:
        weight = self.weight / self.spread[..., None]
        return Head(self.classes, weight.numpy(), (self.bias - self._at_mean(weight)).numpy())

    def _at_mean(self, weight: Tensor) -> Tensor:
        return self.mean.flatten() @ weight.flatten(0, 1)
