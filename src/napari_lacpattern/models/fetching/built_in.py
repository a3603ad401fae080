"""An encoder that needs no download: ResNet-18 with random filters, always the same ones.

Such filters respond to colour and texture, which is enough to teach coarse classes on one slide.
"""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
import safetensors.numpy

from napari_lacpattern.files import machine_cache, replacing

BUILT_IN_ENCODER = "built-in"


def built_in_folder() -> Path:
    """A folder in timm's layout, made on first use."""
    folder = machine_cache() / "built-in-encoder"
    if not folder.exists():
        import timm

        random = np.random.RandomState(0)  # Unlike a Generator's, its stream is promised to stay.
        network = timm.create_model("resnet18", num_classes=0, zero_init_last=False)
        weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
        for _, kernel in sorted(weights.items()):
            if kernel.ndim == 4:
                kernel[:] = random.standard_normal(kernel.shape) * (2 / kernel[0].size) ** 0.5
        stain = {"mean": [0.75, 0.6, 0.75], "std": [0.2, 0.2, 0.2]}
        with replacing(folder) as scratch:
            scratch.mkdir()
            safetensors.numpy.save_file(weights, scratch / "model.safetensors")
            config = {"architecture": "resnet18", "pretrained_cfg": stain}
            (scratch / "config.json").write_text(json.dumps(config), encoding="utf-8")
    return folder
