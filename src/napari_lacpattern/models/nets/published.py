"""A tile classifier that was published as TorchScript."""

from __future__ import annotations

import re
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from napari_lacpattern.models.nets.common import Normalise, Probabilities

_SQUASHING = re.compile(r"aten::(sigmoid|softmax|special_expit|special_softmax)_?")
_RESHAPING = re.compile(
    r"aten::(view|reshape|flatten|(un)?squeeze|select|slice|contiguous|clone|detach|to|mean|clamp)_?"
)


class _AgainstZero(nn.Module):
    """One logit becomes two, whose softmax is its sigmoid and the rest."""

    def forward(self, logit: Tensor) -> Tensor:
        logit = logit.reshape(-1, 1)
        return torch.cat([logit, torch.zeros_like(logit)], dim=1)


class _AgainstTheRest(nn.Module):
    def forward(self, probability: Tensor) -> Tensor:
        probability = probability.float().reshape(-1, 1)
        return torch.cat([probability, 1 - probability], dim=1)


class _Shares(nn.Module):
    """A softmax is left as it is; a sigmoid for each class is scaled to a sum of 1."""

    def forward(self, probabilities: Tensor) -> Tensor:
        floored = probabilities.float().clamp(min=1e-12)
        return floored / floored.sum(dim=1, keepdim=True)


def torchscript(
    weights: Path, mean: list[float], std: list[float], single: bool, probabilities: bool = False
) -> nn.Module:
    """`probabilities` says that the published network gives those, and not logits."""
    ending: list[nn.Module]
    if probabilities:
        ending = [_AgainstTheRest() if single else _Shares()]
    else:
        ending = [_AgainstZero(), Probabilities()] if single else [Probabilities()]
    return nn.Sequential(Normalise(mean, std), load_torchscript(weights), *ending)


def load_torchscript(weights: Path) -> Any:
    with warnings.catch_warnings(action="ignore"):  # Deprecated, but it is the published format.
        return torch.jit.load(weights, map_location="cpu")


@torch.no_grad()
def gives_probabilities(module: nn.Module, side_px: int) -> bool:
    """Whether the published network in a module made by `torchscript` ends in its own squashing."""
    normalise, classifier, *_ = module.children()
    noise = torch.rand(4, side_px, side_px, 3, generator=torch.Generator().manual_seed(0))
    answers = classifier(normalise(255 * noise * torch.linspace(0.25, 1, 4).view(-1, 1, 1, 1)))
    answers = answers.reshape(len(noise), -1)
    if not ((answers >= 0) & (answers <= 1)).all():
        return False
    if answers.shape[1] > 1 and ((answers.sum(dim=1) - 1).abs() < 1e-4).all():
        return True
    # Small logits look like sigmoids, so only the graph can tell.
    with warnings.catch_warnings(action="ignore"):
        graph = torch.jit.freeze(classifier).graph
    last = next(graph.outputs()).node()
    while _RESHAPING.fullmatch(last.kind()):
        last = next(last.inputs()).node()
    return bool(_SQUASHING.fullmatch(last.kind()))
