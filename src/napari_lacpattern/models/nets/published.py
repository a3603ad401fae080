"""A tile classifier that was published as TorchScript."""

from __future__ import annotations

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from napari_lacpattern.models.nets.common import Normalise, Probabilities


class _AgainstZero(nn.Module):
    """One logit becomes two, whose softmax is its sigmoid and the rest."""

    def forward(self, logit: Tensor) -> Tensor:
        logit = logit.reshape(-1, 1)
        return torch.cat([logit, torch.zeros_like(logit)], dim=1)


def torchscript(weights: Path, mean: list[float], std: list[float], single: bool) -> nn.Module:
    with warnings.catch_warnings(action="ignore"):  # Deprecated, but it is the published format.
        classifier = torch.jit.load(weights, map_location="cpu")
    logits = [classifier, _AgainstZero()] if single else [classifier]
    return nn.Sequential(Normalise(mean, std), *logits, Probabilities())
