"""Check a GPU's votes against the CPU's, and time its networks.

PYTHONPATH=src python -m benchmarks.gpu [DEVICE [SLIDE]]

It needs only torch, timm, numpy, opencv, pydantic, psygnal, safetensors and platformdirs. The
networks have random weights and see noise, so nothing is downloaded. It fails if a network has
stepped down to the CPU. With a slide, which needs the whole package, each network also maps that.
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
from napari_lacpattern.models.fetching.built_in import BUILT_IN_ENCODER
from napari_lacpattern.models.kinds import wsinfer
from napari_lacpattern.models.kinds.dense import DenseNetwork
from napari_lacpattern.models.kinds.encoder import Encoder, unpack
from napari_lacpattern.models.kinds.head import Head
from napari_lacpattern.models.network import Network

SLIDE_MM2 = 200
LEAST_AGREEMENT = 0.99
MOST_OF_ONE_LABEL = 0.6  # Or a device that always gave that label would nearly pass.


def pixels_for(shape: tuple[int, int]) -> np.ndarray:
    """Fine blotches on broad fields of colour, so that tiles differ as well as cells."""
    random = np.random.default_rng(0)
    layers = [random.integers(128, size=(side, side, 3), dtype=np.uint8) for side in (5, 64)]
    return np.sum([cv2.resize(layer, shape) for layer in layers], axis=0, dtype=np.uint8)


def tile_network(folder: Path, device: str) -> Network:
    """A random network gives one label everywhere, until its logits are centred on its input."""
    if not (folder / wsinfer.WEIGHTS).exists():
        torch.manual_seed(0)
        network = timm.create_model("resnet34", num_classes=len(PATTERNS))
        planes = torch.from_numpy(pixels_for((896, 896))).permute(2, 0, 1) / 255
        tiles = planes.unfold(1, 224, 224).unfold(2, 224, 224).flatten(1, 2).transpose(0, 1)
        with torch.no_grad():
            for name, weight in network.named_parameters():
                if name.endswith("bn2.weight"):  # timm starts each block as doing nothing.
                    weight.fill_(0.2)
            torch.optim.swa_utils.update_bn([tiles], network)
            logits = network.eval()(tiles)
            network.fc.weight /= logits.std(dim=0)[:, None]
            network.fc.bias -= network(tiles).mean(dim=0)
        torch.jit.save(torch.jit.script(network), folder / wsinfer.WEIGHTS)
        wsinfer.write_config(folder, "resnet34", PATTERNS, tile_um=175, input_px=224)
    return wsinfer.load(folder, 9, device)


def dense_network(folder: Path, device: str) -> Network:
    """Its head is centred on the CPU's features, so that both devices get the same one."""
    on_cpu = Encoder.pretrained(BUILT_IN_ENCODER, "cpu")
    features = on_cpu.encode(pixels_for((on_cpu.settings.input_px,) * 2))
    shape = (2, unpack(features)[0].shape[-1], len(PATTERNS))
    weight = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    logits = Head(PATTERNS, weight, np.zeros(len(PATTERNS), np.float32)).logits(features)
    mean, spread = logits.mean(axis=(0, 1)), logits.std(axis=(0, 1))
    head = Head(PATTERNS, weight / spread, -mean / spread)
    return DenseNetwork(Encoder.pretrained(BUILT_IN_ENCODER, device), head)


def compare(on_cpu: Network, on_device: Network) -> dict[str, float]:
    pixels = pixels_for(on_cpu.pixel_box((0, 0)).shape)
    sites = np.ones((on_cpu.lattice.block,) * 2, bool)
    expected, actual = (network.predict(pixels, sites) for network in (on_cpu, on_device))
    labels = expected.argmax(2)
    return {
        "commonest_label": float(np.bincount(labels.ravel()).max() / labels.size),
        "labels_agree": float(np.mean(labels == actual.argmax(2))),
        "largest_difference": float(np.abs(expected - actual.astype(int)).max() / expected.max()),
    }


def seconds_a_slide(network: Network) -> float:
    pixels, lattice = pixels_for(network.pixel_box((0, 0)).shape), network.lattice
    sites = np.ones((lattice.block,) * 2, bool)
    start, blocks = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 3:
        network.predict(pixels, sites)
        blocks += 1
    block_mm2 = (lattice.block * lattice.cell_um / 1000) ** 2
    return round(elapsed / blocks * SLIDE_MM2 / block_mm2, 1)


def seconds_to_map(path: str, network: Network) -> dict[str, float]:
    """From opening the slide to its finished map, with nothing cached."""
    from napari_lacpattern.models.model import Model
    from napari_lacpattern.review.review import Review
    from napari_lacpattern.review.workspace import Workspace

    with tempfile.TemporaryDirectory() as scratch, Workspace(scratch) as workspace:
        start = time.perf_counter()
        with Review.open(workspace, path) as review:
            review.mapper.use(Model("benchmark", "benchmark", (network,)))
            if errors := review.mapper.finish():
                raise RuntimeError(errors[0])
            elapsed = round(time.perf_counter() - start, 1)
            return {"slide_mm2": round(review.totals.tissue_mm2, 1), "slide_seconds": elapsed}


def main(device: str = "cuda", slide: str | None = None) -> bool:
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for make in (tile_network, dense_network):
            network = make(Path(scratch), device)
            result = compare(make(Path(scratch), "cpu"), network)
            result[f"seconds_for_{SLIDE_MM2}_mm2"] = seconds_a_slide(network)
            result |= seconds_to_map(slide, network) if slide else {}
            ran = {"device": network.runner.device, "half": getattr(network.runner, "half", False)}
            print(json.dumps({"network": make.__name__, **ran, **result}), flush=True)
            passed &= ran["device"] == device and result["labels_agree"] >= LEAST_AGREEMENT
            passed &= result["commonest_label"] <= MOST_OF_ONE_LABEL
    return passed


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
