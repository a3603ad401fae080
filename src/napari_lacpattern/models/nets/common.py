"""Parts that every network uses."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Normalise(nn.Module):
    """uint8 (batch, height, width, RGB) to standardised floats (batch, RGB, height, width)."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        for name, values in (("mean", mean), ("std", std)):
            # Whole numbers would make buffers that a change of precision leaves behind.
            floats = torch.tensor(values, dtype=torch.float32)
            self.register_buffer(name, 255 * floats.view(-1, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) / self.std


class Probabilities(nn.Module):
    """Softmax over the second axis, in full precision whatever the network's."""

    def forward(self, logits: Tensor) -> Tensor:
        return logits.float().softmax(dim=1)
