"""The int8 form of an ONNX network. `export` runs this in a process of its own."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

from napari_lacpattern.files import replacing
from napari_lacpattern.geometry import Bytes

_DYES = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]], np.float32)  # Haematoxylin and eosin.


def quantise(source: Path, path: Path, side_px: int) -> None:
    convolutions = [node.name for node in onnx.load(source).graph.node if node.op_type == "Conv"]
    batches = ({"pixels": tile[None]} for tile in _stained_noise(side_px))
    with replacing(path) as scratch:
        quantize_static(
            source,
            scratch,
            SimpleNamespace(get_next=lambda: next(batches, None)),
            quant_format=QuantFormat.QOperator,
            per_channel=True,
            activation_type=QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
            nodes_to_exclude=convolutions[:1],  # With three channels, it is faster in floats.
        )


def _stained_noise(side: int) -> Iterator[Bytes]:
    """Tiles to set the ranges by. They are the same everywhere, so every machine gets the same
    network; whether it suits real tissue is then checked on each slide."""
    random = np.random.RandomState(0)

    def blobs(radius: float, share: float) -> np.ndarray:
        noise = cv2.GaussianBlur(random.standard_normal((side, side)), (0, 0), radius)
        return np.asarray(noise > np.quantile(noise, 1 - share))

    for _ in range(16):
        nuclei = blobs(random.uniform(1.5, 4), random.uniform(0.05, 0.4))
        tissue = blobs(random.uniform(4, 20), random.uniform(0.3, 1))
        amounts = np.dstack([nuclei + 0.15, 1 + blobs(1, 0.5)]) * tissue[..., None]
        density = (amounts * random.uniform((0.7, 0.1), (2, 0.5))) @ _DYES
        yield (245 * np.exp(-cv2.GaussianBlur(density, (0, 0), 0.7))).astype(np.uint8)


if __name__ == "__main__":
    quantise(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
