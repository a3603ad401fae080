"""Workspaces keep maps and lessons under these digests. If one changes, they need a migration."""

import json

import numpy as np
import samples

from napari_lacpattern.classes import PATTERNS
from napari_lacpattern.models.kinds.dense import DenseNetwork
from napari_lacpattern.models.kinds.encoder import Encoder, EncoderSettings
from napari_lacpattern.models.kinds.head import Head
from napari_lacpattern.models.model import load_model


def test_a_published_model_keeps_its_digest(tmp_path):
    (tmp_path / "torchscript_model.pt").write_bytes(b"weights")
    (tmp_path / "config.json").write_text(json.dumps(samples.PUBLISHED_CONFIG))
    assert load_model(tmp_path).info.digest == "ffd5b10fbbc6a274544e1d675c00c39c"


def test_a_dense_network_keeps_its_key(tmp_path):
    (weights := tmp_path / "encoder.safetensors").write_bytes(b"weights")
    settings = EncoderSettings(architecture="resnet18", mean=(0.5,) * 3, std=(0.25,) * 3)
    head = Head(PATTERNS, np.ones((2, 4, 6), np.float32), np.zeros(6, np.float32))
    assert (
        DenseNetwork(Encoder(weights, settings), head).lattice.key
        == "17f9a842b2f44f53cb4a828dac38d5a2"
    )
