"""ANORAK's network: three ResNet streams at three scales, their pyramids, and how far they agree.

It gives the published network's answers with less arithmetic, as nothing is computed
that a stride then skips, and the pyramids' few cells are enlarged only after they are multiplied.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from napari_lacpattern.models.kinds import anorak_layers as table
from napari_lacpattern.models.nets.common import Normalise, Probabilities

_CELLS = table.WINDOW_PX // table.CELL_PX
_PYRAMID = (1, 2, 3, 6)  # Cells along the side of each branch.
_HALVINGS = {"a": 1, "b": 2, "c": 3}  # Stages with a stride. The next one is dilated instead.


class _Pyramid(NamedTuple):
    maps: Tensor
    """(batch, channels, rows, columns)."""
    branches: Tensor
    """(batch, channels, the cells of all branches), not enlarged."""


class Anorak(nn.Module):
    """Logits of shape (batch, classes, 48, 48), for windows whose colours are normalised."""

    enlarge: Tensor
    branch_of: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.normalise = Normalise([0.0] * 3, [1.0] * 3)
        self.layers = nn.ModuleDict({k: _module(v) for k, v in table.layers(classes).items()})
        cells = [torch.eye(side**2).view(1, -1, side, side) for side in _PYRAMID]
        enlarged = [functional.interpolate(x, _CELLS, mode="bilinear") for x in cells]
        self.register_buffer("enlarge", torch.cat(enlarged, 1)[0].flatten(1), persistent=False)
        ones = [torch.ones(1, side**2) for side in _PYRAMID]
        self.register_buffer("branch_of", torch.block_diag(*ones), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        image = self.normalise(pixels)
        a = self._stream("a", functional.avg_pool2d(image, 4))
        b = self._stream("b", functional.avg_pool2d(image, 2), a)
        c = self._stream("c", image, b)
        first = self._pyramid(self._unit(2, a), 4)
        second = self._pyramid(self._unit(3, b), 8)
        third = self._pyramid(c, 12)
        weights = [
            2 - self._agreement(first, second),
            1 + self._agreement(first, third),
            1 + self._agreement(second, third),
        ]
        logits: Tensor = self.layers["conv2d_18"](self._unit(17, self._join(third, weights)))
        return logits

    def _stream(self, stream: str, image: Tensor, gate: Tensor | None = None) -> Tensor:
        """A stage's stride is on 1 × 1 kernels, so the layer before it takes that stride here."""
        x = self._normalised(f"conv1{stream}", f"bn_conv1{stream}", image, stride=2).relu()
        halvings = _HALVINGS[stream]
        for index, stage in enumerate(table.STAGES[stream]):
            if index == halvings and gate is not None:
                x = self._gated(x, gate, halvings - 2)
            blocks = table.BLOCKS[stage]
            for block in blocks:
                stride = 1 + (block == blocks[-1] and index + 1 < halvings)
                dilation = 1 + (block == blocks[0] and index == halvings)
                x = self._bottleneck(f"{stage}{stream}{block}", x, stride, dilation)
        return x

    def _bottleneck(self, name: str, x: Tensor, stride: int, dilation: int) -> Tensor:
        def branch(part: str, x: Tensor, stride: int = 1, dilation: int = 1) -> Tensor:
            layer = f"{name}_branch{part}"
            return self._normalised(f"res{layer}", f"bn{layer}", x, stride, dilation)

        inner = branch("2b", branch("2a", x).relu(), stride, dilation).relu()
        if name.endswith("a"):
            x = branch("1", x)
        elif stride > 1:
            x = functional.max_pool2d(x, 1, stride)  # A slice would cost ONNX Runtime its layout.
        return (branch("2c", inner) + x).relu()

    def _gated(self, x: Tensor, by: Tensor, gate: int) -> Tensor:
        squeezed = self.layers[f"dense_{2 * gate}"](by.mean((2, 3))).relu()
        channel: Tensor = self.layers[f"dense_{2 * gate + 1}"](squeezed).sigmoid()
        place: Tensor = self.layers[f"conv2d_{gate}"](_over_channels(by) / by.shape[1]).sigmoid()
        return x + x * channel[..., None, None] * place

    def _pyramid(self, maps: Tensor, first_unit: int) -> _Pyramid:
        finest = functional.avg_pool2d(maps, _CELLS // _PYRAMID[-1])
        branches = [
            self._unit(unit, functional.avg_pool2d(finest, _PYRAMID[-1] // side)).flatten(2)
            for unit, side in enumerate(_PYRAMID, first_unit)
        ]
        return _Pyramid(maps, torch.cat(branches, 2))

    def _agreement(self, one: _Pyramid, other: _Pyramid) -> Tensor:
        """The sigmoid of the product of two pyramids, summed over all their channels."""
        pairs = (one.branches.transpose(1, 2) @ other.branches) * (
            self.branch_of.T @ self.branch_of
        )
        coarse = ((pairs @ self.enlarge) * self.enlarge).sum(1).view(-1, 1, _CELLS, _CELLS)
        return (_over_channels(one.maps * other.maps) + coarse).sigmoid()

    def _join(self, pyramid: _Pyramid, weights: list[Tensor]) -> Tensor:
        """Unit 16 on three weighted copies of a pyramid. It is linear, so the weights come last."""
        convolution, norm = table.unit_names(16)
        kernels = self.layers[convolution].get_parameter("weight").chunk(len(weights), 1)
        by_branch = (pyramid.branches[:, None] * self.branch_of[:, None]).flatten(1, 2)
        total = []
        for kernel, weight in zip(kernels, weights, strict=True):
            of_maps, of_branches = kernel.chunk(2, 1)
            coarse = of_branches.flatten(1) @ by_branch @ self.enlarge
            coarse = coarse.view(-1, kernel.shape[0], _CELLS, _CELLS)
            total.append((functional.conv2d(pyramid.maps, of_maps) + coarse) * weight)
        joined: Tensor = self.layers[norm](sum(total[1:], total[0]))
        return joined.relu()

    def _unit(self, number: int, x: Tensor) -> Tensor:
        return self._normalised(*table.unit_names(number), x).relu()

    def _normalised(
        self, convolution: str, norm: str, x: Tensor, stride: int = 1, dilation: int = 1
    ) -> Tensor:
        layer = self.layers[convolution]
        assert isinstance(layer, nn.Conv2d)
        padding = dilation * (layer.kernel_size[0] // 2)
        y: Tensor = self.layers[norm](
            functional.conv2d(x, layer.weight, None, stride, padding, dilation)
        )
        return y


def _over_channels(x: Tensor) -> Tensor:
    """Their sum. ONNX Runtime convolves several times faster than it adds up."""
    return functional.conv2d(x, x.new_ones((1, int(x.shape[1]), 1, 1)))


def _module(layer: table.Layer) -> nn.Module:
    match layer:
        case table.Convolution(side, inputs, outputs):
            return nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
        case table.BatchNorm(channels):
            return nn.BatchNorm2d(channels, eps=0.001)
        case table.Linear(inputs, outputs):
            return nn.Linear(inputs, outputs)


def cell_probabilities(weights: Path, classes: int) -> nn.Module:
    network = Anorak(classes)
    network.layers.load_state_dict(load_file(weights))
    return nn.Sequential(network, Probabilities())
