"""A timm network, run once over a block to give features for each cell."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from napari_lacpattern.models.nets.common import Normalise

_STAGES = 4


class CellFeatures(nn.Module):
    """The deepest stages that are no coarser than a cell, pooled to cells and stacked."""

    def __init__(
        self, weights: Path, architecture: str, mean: list[float], std: list[float], cell_px: int
    ) -> None:
        super().__init__()
        self.normalise = Normalise(mean, std)
        self.cell_px = cell_px
        if not timm.is_model(architecture):  # timm would fetch a name such as "hf-hub:...".
            raise ValueError(f"timm has no architecture {architecture!r}")
        backbone: Any = timm.create_model(architecture, num_classes=0)
        self.backbone = backbone
        missing = self.backbone.load_state_dict(load_file(weights), strict=False).missing_keys
        if missing:
            raise ValueError(f"the weights lack {missing[0]}")
        reductions = [stage["reduction"] for stage in backbone.feature_info]
        self.stages = [i for i, step in enumerate(reductions) if step <= cell_px][-_STAGES:]

    def forward(self, pixels: Tensor) -> Tensor:
        """Features of shape (batch, features, rows, columns)."""
        stages = self.backbone.forward_intermediates(
            self.normalise(pixels), indices=self.stages, stop_early=True, intermediates_only=True
        )
        rows = int(pixels.shape[1]) // self.cell_px
        return torch.cat([functional.avg_pool2d(s, int(s.shape[2]) // rows) for s in stages], 1)


class _Pack(nn.Module):
    """To the layout of `dense.Features`, before the features leave the device."""

    def __init__(self, trim: int) -> None:
        super().__init__()
        self.trim = trim

    def forward(self, features: Tensor) -> Tensor:
        inner = slice(self.trim, -self.trim or None)
        cells = features[:, :, inner, inner].float().flatten(2).transpose(1, 2)
        peak = cells.abs().amax(dim=1, keepdim=True)
        exponent = torch.ceil(4 * torch.log2(peak / 127)).clamp(-127, 127)
        values = torch.round(cells / 2 ** (exponent / 4))
        exponent = torch.where(peak < torch.inf, exponent, -128.0)
        return torch.cat([exponent, values], dim=1).to(torch.int8)


def packed_features(weights: Path, trim: int, **encoder: Any) -> nn.Module:
    return nn.Sequential(CellFeatures(weights, **encoder), _Pack(trim))
