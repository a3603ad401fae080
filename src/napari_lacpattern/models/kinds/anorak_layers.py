"""The layers of ANORAK's network (Pan et al., Nature Cancer 2024), said without importing torch.

The checkpoint is checked against this table, and the network is built from it. Layers have the
checkpoint's names, and those that Keras named are numbered from zero.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

WINDOW_PX = 384
CELL_PX = 8
"""The network answers once for each square of this side."""
STAGES = {"a": (2, 3), "b": (2, 3, 4), "c": (2, 3, 4, 5)}
"""Of each stream."""
BLOCKS = {2: "abc", 3: "abcd", 4: "abcdef", 5: "abc"}
"""Of each stage."""


class Convolution(NamedTuple):
    side: int
    inputs: int
    outputs: int


class BatchNorm(NamedTuple):
    channels: int


class Linear(NamedTuple):
    inputs: int
    outputs: int


Layer = Convolution | BatchNorm | Linear


def layers(classes: int) -> dict[str, Layer]:
    table: dict[str, Layer] = {}
    for convolution, norm, shape in _normalised():
        table |= {convolution: shape, norm: BatchNorm(shape.outputs)}
    for gate, width in enumerate((128, 256)):
        table[f"conv2d_{gate}"] = Convolution(7, 1, width)
        table[f"dense_{2 * gate}"] = Linear(width, width // 2)
        table[f"dense_{2 * gate + 1}"] = Linear(width // 2, width)
    return table | {"conv2d_18": Convolution(1, 32, classes)}


def unit_names(number: int) -> tuple[str, str]:
    """The convolution and the batch norm of a unit after the streams."""
    return f"conv2d_{number}", f"batch_normalization_{number - 2}"


def _normalised() -> Iterator[tuple[str, str, Convolution]]:
    """Each convolution that a batch norm follows, with the names of both."""
    for stream, stages in STAGES.items():
        yield f"conv1{stream}", f"bn_conv1{stream}", Convolution(7, 3, width := 16)
        for stage in stages:
            inner = 2 ** (stage + 2)
            for block in BLOCKS[stage]:
                branches = {
                    "2a": Convolution(1, width, inner),
                    "2b": Convolution(3, inner, inner),
                    "2c": Convolution(1, inner, 4 * inner),
                }
                if block == "a":
                    branches["1"] = Convolution(1, width, 4 * inner)
                for branch, shape in branches.items():
                    name = f"{stage}{stream}{block}_branch{branch}"
                    yield f"res{name}", f"bn{name}", shape
                width = 4 * inner
    units = [(1, 128, 512), (1, 256, 512), *[(1, 512, 128)] * 12, (1, 3072, 256), (3, 256, 32)]
    for number, unit in enumerate(units, 2):
        yield *unit_names(number), Convolution(*unit)
