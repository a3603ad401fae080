"""Check a GPU's votes against the CPU's, and time its networks.

PYTHONPATH=src python -m benchmarks.gpu [DEVICE]

It needs only torch, timm, numpy, opencv, pydantic, safetensors and platformdirs. The networks have
random weights and see noise, so nothing is downloaded, and reading slides is not timed.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import timm
import torch

from napari_lacpattern.classes import PATTERNS
from napari_lacpattern.models import wsinfer
from napari_lacpattern.models.built_in import BUILT_IN_ENCODER
from napari_lacpattern.models.dense import DenseNetwork
from napari_lacpattern.models.encoder import Encoder, unpack
from napari_lacpattern.models.head import Head
from napari_lacpattern.models.network import Network

SLIDE_MM2 = 200
LEAST_AGREEMENT = 0.99


def pixels_for(network: Network) -> np.ndarray:
    shape = network.pixel_box((0, 0)).shape
    blotches = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    return cv2.resize(blotches, shape)


def tile_network(folder: Path, device: str) -> Network:
    if not (folder / wsinfer.WEIGHTS).exists():
        torch.manual_seed(0)
        network = timm.create_model("resnet34", num_classes=6, zero_init_last=False)
        torch.optim.swa_utils.update_bn([torch.rand(8, 3, 224, 224)], network)
        torch.jit.save(torch.jit.script(network.eval()), folder / wsinfer.WEIGHTS)
        wsinfer.write_config(folder, "resnet34", PATTERNS, tile_um=175, input_px=224)
    return wsinfer.load(folder, 9, device)


def dense_network(folder: Path, device: str) -> Network:
    encoder = Encoder.pretrained(BUILT_IN_ENCODER, device)
    blank = np.zeros((encoder.settings.input_px,) * 2 + (3,), np.uint8)
    shape = (2, unpack(encoder.encode(blank))[0].shape[-1], len(PATTERNS))
    weight = np.random.default_rng(0).normal(0, 0.01, shape).astype(np.float32)
    return DenseNetwork(encoder, Head(PATTERNS, weight, np.zeros(len(PATTERNS), np.float32)))


def check(on_cpu: Network, on_device: Network) -> dict[str, float]:
    pixels, lattice = pixels_for(on_cpu), on_cpu.lattice
    sites = np.ones((lattice.block,) * 2, bool)
    expected, actual = (network.predict(pixels, sites) for network in (on_cpu, on_device))
    start, blocks = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 3:
        on_device.predict(pixels, sites)
        blocks += 1
    block_mm2 = (lattice.block * lattice.cell_um / 1000) ** 2
    return {
        "labels_agree": float(np.mean(expected.argmax(2) == actual.argmax(2))),
        "largest_difference": float(np.abs(expected - actual.astype(int)).max() / expected.max()),
        f"seconds_for_{SLIDE_MM2}_mm2": round(elapsed / blocks * SLIDE_MM2 / block_mm2, 1),
    }


def main(device: str = "cuda") -> bool:
    agree = True
    with tempfile.TemporaryDirectory() as scratch:
        for make in (tile_network, dense_network):
            result = check(make(Path(scratch), "cpu"), make(Path(scratch), device))
            print(json.dumps({"network": make.__name__, "device": device, **result}), flush=True)
            agree &= result["labels_agree"] >= LEAST_AGREEMENT
    return agree


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
