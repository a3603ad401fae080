import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
from torch import nn

from napari_lacpattern.models.running import winograd


def exported(module, shape, tmp_path):
    path = tmp_path / "network.onnx"
    options = {"dynamo": False, "input_names": ["maps"], "dynamic_axes": {"maps": {0: "batch"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), (torch.zeros(1, *shape),), path, **options)
    return onnx.load(path)


def convolutions(model):
    return sum(node.op_type == "Conv" for node in model.graph.node)


@torch.no_grad()
def error_of(model, module, shape, batch):
    """The largest, in standard deviations of the right answer."""
    onnx.checker.check_model(model)
    maps = torch.randn(batch, *shape)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (answer,), expected = session.run(None, {"maps": maps.numpy()}), module(maps).numpy()
    assert answer.shape == expected.shape
    return np.abs(answer - expected).max() / expected.std()


@pytest.mark.parametrize("side", [4, 5, 6, 7, 9, 13, 14, 25, 28])
def test_a_convolution_keeps_its_answer_whether_or_not_the_patches_fit(side, tmp_path):
    torch.manual_seed(side)
    module, shape = nn.Conv2d(64, 72, 3, padding=1, bias=side % 2 == 0), (64, side, side)
    assert winograd.rewrite(model := exported(module, shape, tmp_path))
    assert convolutions(model) == 0
    assert error_of(model, module, shape, batch=1 + side % 3) < 1e-4


@pytest.mark.parametrize(
    ("changes", "shape"),
    [
        ({"stride": 2}, (64, 8, 8)),
        ({"dilation": 2}, (64, 8, 8)),
        ({"groups": 2, "in_channels": 128}, (128, 8, 8)),
        ({"padding": 0}, (64, 8, 8)),
        ({"padding_mode": "reflect"}, (64, 8, 8)),
        ({"kernel_size": 5}, (64, 8, 8)),
        ({"in_channels": 3}, (3, 8, 8)),
        ({}, (64, 8, 12)),
    ],
)
def test_other_convolutions_are_left_alone(changes, shape, tmp_path):
    plain = {"in_channels": 64, "out_channels": 64, "kernel_size": 3, "padding": 1}
    module = nn.Conv2d(**plain | changes)
    assert not winograd.rewrite(model := exported(module, shape, tmp_path))
    assert error_of(model, module, shape, batch=2) < 1e-4


def test_errors_do_not_build_up_through_a_residual_network(tmp_path):
    torch.manual_seed(0)
    resnet = timm.create_model("resnet18", num_classes=0, zero_init_last=False)
    model = exported(resnet, (3, 128, 128), tmp_path)
    assert convolutions(model) == 20
    assert winograd.rewrite(model)
    assert convolutions(model) == 7
    assert error_of(model, resnet, (3, 128, 128), batch=3) < 1e-4
