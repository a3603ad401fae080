"""A dense network's encoder and head as one module, so that both can be trained."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_lacpattern.classes import Label
from napari_lacpattern.models.kinds.encoder import CONTEXT
from napari_lacpattern.models.kinds.head import Head
from napari_lacpattern.models.kinds.likeness import Landmarks, Likeness, Looks
from napari_lacpattern.models.nets.encoder import CellFeatures


class _Alike(nn.Module):
    """A taught head's likeness to its examples. It stays as it is, while the features learn."""

    def __init__(self, looks: Looks, landmarks: Landmarks) -> None:
        super().__init__()
        self.likeness = Likeness(looks, landmarks)
        projection = np.concatenate([share * looks.projection for share in looks.shares])
        centres = landmarks.points - looks.offset
        arrays = (projection * landmarks.scale, centres * landmarks.scale, landmarks.weight)
        self.projection, self.centres, self.weight = (
            nn.Buffer(torch.tensor(array), persistent=False) for array in arrays
        )

    def forward(self, seen: Tensor) -> Tensor:
        with torch.autocast(seen.device.type, enabled=False):
            gaps = (seen.float() @ self.projection).unsqueeze(-2) - self.centres
            return torch.exp(-gaps.square().sum(dim=-1)) @ self.weight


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
        self.alike: _Alike | None = None

    def forward(self, pixels: Tensor) -> Tensor:
        if (batches := self.standardise.num_batches_tracked) is not None:
            # Start at the first batch's statistics, or a short run ends before they settle.
            self.standardise.momentum = max(0.1, 1 / (1 + int(batches)))
        seen = self._seen(pixels)
        logits: Tensor = self.standardise(seen).permute(0, 2, 3, 1) @ self.weight + self.bias
        if self.alike:
            logits = logits + self.alike(seen.permute(0, 2, 3, 1))
        return logits.permute(0, 3, 1, 2)

    def _seen(self, pixels: Tensor) -> Tensor:
        own = self.features(pixels)
        context = functional.avg_pool2d(own, 2 * CONTEXT + 1, 1, CONTEXT, count_include_pad=False)
        return torch.cat([own, context], dim=1)

    @torch.no_grad()
    def take_over(self, head: Head, pixels: Tensor) -> None:
        """Answer as `head` does, on features that are standardised for these crops."""
        head = head.for_classes(self.classes)
        variance, mean = torch.var_mean(self.eval()._seen(pixels), dim=(0, 2, 3))
        variance += 0.01 * variance.mean()  # A feature that barely varies here is not blown up.
        self.standardise.running_mean, self.standardise.running_var = mean, variance
        weight = torch.tensor(head.weight).flatten(0, 1)
        self.weight[:] = weight * (variance[:, None] + self.standardise.eps).sqrt()
        self.bias[:] = torch.tensor(head.bias) + mean @ weight
        if head.likeness and head.likeness.anywhere:
            self.alike = _Alike(head.likeness.looks, head.likeness.anywhere)

    @torch.no_grad()
    def head(self) -> Head:
        mean, variance = self.standardise.running_mean, self.standardise.running_var
        assert mean is not None and variance is not None
        weight = self.weight / (variance[:, None] + self.standardise.eps).sqrt()
        bias = self.bias - mean @ weight
        weight = weight.view(2, -1, len(self.classes))
        likeness = self.alike.likeness if self.alike else None
        return Head(self.classes, weight.numpy(), bias.numpy(), likeness)
