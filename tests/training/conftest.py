import json

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from napari_lacpattern.classes import Label
from napari_lacpattern.models.running import runners
from napari_lacpattern.training.fields import dataset_fields


@pytest.fixture(autouse=True)
def in_torch(monkeypatch):
    """Each ONNX export costs many seconds, so networks run as they would on a GPU."""
    monkeypatch.setattr(runners, "OnnxRunner", runners.TorchRunner)


@pytest.fixture
def make_dataset(tmp_path):
    """Write {stem: (pixels, labels)} as a data set, and return its fields."""

    def make(images, name="data", **description):
        folder = tmp_path / name
        for index, part in enumerate(["images", "masks"]):
            (folder / part).mkdir(parents=True)
            for stem, arrays in images.items():
                Image.fromarray(arrays[index]).save(folder / part / f"{stem}.png", compress_level=0)
        classes = {label.value: label.text for label in Label if label}
        text = json.dumps({"mpp": 1.0, "classes": classes} | description)
        (folder / "dataset.json").write_text(text)
        return dataset_fields(folder)

    return make


@pytest.fixture(scope="session")
def cut(drawn):
    """The pixels and labels of the nth square of the drawn slide that is all of one class."""

    def cut(label, side, nth=0):
        pure = [
            np.s_[y : y + side, x : x + side]
            for y in range(0, drawn.truth.shape[0] - side, 48)
            for x in range(0, drawn.truth.shape[1] - side, 48)
            if (drawn.truth[y : y + side : 8, x : x + side : 8] == label.value).all()
        ]
        return drawn.pixels[pure[nth]], np.full((side, side), label, np.uint8)

    return cut


@pytest.fixture
def three_slides(make_dataset, cut):
    """Each is solid on the left and acinar on the right."""
    pairs = [zip(cut(Label.SOLID, 96, n), cut(Label.ACINAR, 96, n), strict=True) for n in range(3)]
    return make_dataset({f"patient{n}": list(map(np.hstack, p)) for n, p in enumerate(pairs)})


@pytest.fixture(scope="session")
def make_encoder(tmp_path_factory):
    """Save a random timm network as timm's hub does, and return its folder."""

    def make(architecture, stated=None, **arguments):
        torch.manual_seed(0)
        network = timm.create_model(architecture, **arguments)
        folder = tmp_path_factory.mktemp("encoder")
        save_file(network.state_dict(), folder / "model.safetensors")
        config = {
            "architecture": architecture,
            "pretrained_cfg": network.pretrained_cfg,
            "model_args": arguments if stated is None else stated,
        }
        (folder / "config.json").write_text(json.dumps(config))
        return str(folder)

    return make


@pytest.fixture(scope="session")
def tiny_encoder(make_encoder):
    return make_encoder("test_resnet", channels=[8, 8, 16, 16], stem_width=8)
