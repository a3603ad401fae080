"""Slides and models that tests and benchmarks make for themselves."""

import json
import tempfile
import warnings
from pathlib import Path

import cv2
import numpy as np
import tifffile

from napari_lacpattern.geometry import Box, Patch

GLASS = 243
PUBLISHED_CONFIG = {
    "spec_version": "1.0",
    "architecture": "resnet34",
    "num_classes": 6,
    "class_names": ["Lepidic", "Benign", "Acinar", "Micropapillary", "Mucinous", "Solid"],
    "patch_size_pixels": 350,
    "spacing_um_px": 0.5,
    "transform": [
        {"name": "Resize", "arguments": {"size": 224}},
        {"name": "ToTensor"},
        {
            "name": "Normalize",
            "arguments": {"mean": [0.8301, 0.66, 0.8054], "std": [0.0864, 0.1602, 0.0647]},
        },
    ],
}


def write_slide(path, pixels, mpp=1.0, downsamples=(1, 4), compression="zlib", extra=""):
    """An Aperio-style file. `mpp` is written as given; `extra` may be bytes."""
    head = "Aperio Image Library\n|AppMag = 20" + (f"|MPP = {mpp}" if mpp else "")
    description = head.encode() + (extra if isinstance(extra, bytes) else extra.encode())
    common = {"photometric": "rgb", "metadata": None, "compression": compression}
    with tifffile.TiffWriter(path) as tiff:
        for factor in downsamples:
            height, width = (side // factor for side in pixels.shape[:2])
            whole = pixels[: height * factor, : width * factor]
            level = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
            tiff.write(level, tile=(256, 256), description=description, **common)
            if factor == 1:
                tiff.write(pixels[::32, ::32], description=description, **common)
    return path


def stained(shape, seed=0):
    blotches = np.random.default_rng(seed).normal(size=(shape[0] // 20 + 1, shape[1] // 20 + 1))
    texture = cv2.resize(blotches, shape[::-1])[..., None]
    return np.clip((205, 125, 190) + texture * (14, 22, 10), 0, 255).astype(np.uint8)


def block_slide(path, seed=0, mpp=1.0, **options):
    pixels = np.full((800, 1200, 3), GLASS, np.uint8)
    pixels[:, :800] = stained((800, 800), seed)
    return write_slide(path, pixels, mpp, **options)


def rectangle(top, left, bottom, right):
    box = Box(top, left, bottom, right)
    return Patch(box, np.ones(box.shape, bool))


def largest_piece(mask):
    _, pieces = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    largest = np.bincount(pieces[mask], minlength=1).argmax()
    return Patch.trimmed(Box.of(mask.shape), mask & (pieces == largest))


def damage_tile(path, index, page=0):
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages[page].dataoffsets[index]
    with Path(path).open("r+b") as file:
        file.seek(offset)
        file.write(bytes(64))


def fit_quick_model(drawn, out):
    from napari_lacpattern.demo import drawn_field
    from napari_lacpattern.training.recipes import train

    with tempfile.TemporaryDirectory() as folder:
        train([drawn_field(drawn, Path(folder, "training.svs"))], out)
    return out


def tiny_classifier(classes=6):
    """Its answer depends on where in the tile things lie, as a real network's does."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = [
        nn.AvgPool2d(28),
        nn.Conv2d(3, 4, 3),
        nn.Tanh(),
        nn.Flatten(),
        nn.Linear(144, classes),
    ]
    layers[-1].weight.data *= 8
    return nn.Sequential(*layers)


def save_as_wsinfer(module, folder, **config):
    import torch

    folder.mkdir(parents=True)
    with warnings.catch_warnings(action="ignore"):
        torch.jit.save(torch.jit.script(module.eval()), folder / "torchscript_model.pt")
    (folder / "config.json").write_text(json.dumps(PUBLISHED_CONFIG | config))
    return folder


def anorak_checkpoint(path, first_number=0):
    """Made-up weights in Keras' layout. Those that Keras names count from `first_number`."""
    import h5py

    from napari_lacpattern.models.kinds.anorak_layers import BatchNorm, Convolution, layers

    random = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for name, layer in layers(7).items():
            if isinstance(layer, BatchNorm):
                ones, small = np.ones(layer.channels), random.normal(0, 0.1, layer.channels)
                gain = ones * (0.3 if name.endswith("2c") else 1)
                arrays = {"gamma": gain, "beta": small, "mean": small[::-1], "variance": ones}
            else:
                shape = (layer.side, *layer) if isinstance(layer, Convolution) else layer
                arrays = {"kernel": random.normal(0, np.prod(shape[:-1]) ** -0.5, shape)}
                arrays |= {} if isinstance(layer, Convolution) else {"bias": np.zeros(shape[-1])}
            kind, _, number = name.rpartition("_")
            if number.isdigit():
                name = f"{kind}_{int(number) + first_number}".removesuffix("_0")
            group = file.create_group(f"model_weights/{name}")
            group.attrs["weight_names"] = [f"{name}/{part}:0".encode() for part in arrays]
            for part, values in arrays.items():
                group[f"{name}/{part}:0"] = values.astype(np.float32)
    return path


def exports_of(network):
    from napari_lacpattern.files import machine_cache

    return list((machine_cache() / "onnx").glob(f"{network.runner.blueprint.digest}*"))


def heart_of(labels, label):
    """The point, in µm, deepest inside a class of a map of 8 µm cells."""
    depth = cv2.distanceTransform((labels == label).astype(np.uint8), cv2.DIST_L2, 5)
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    return 8.0 * column + 4, 8.0 * row + 4
