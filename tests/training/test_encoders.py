import numpy as np
import pytest
import torch

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.encoder import Encoder, unpack
from napari_lacpattern.models.model import load_model
from napari_lacpattern.models.nets.dense import DenseClassifier
from napari_lacpattern.models.nets.encoder import CellFeatures
from napari_lacpattern.training.recipes import Options, train

VIT = {"embed_dim": 24, "depth": 2, "num_heads": 2}
SWIN = {"embed_dim": 8, "depths": [1, 1, 1, 1], "num_heads": [1, 1, 1, 1]}


def noise(encoder):
    side = encoder.settings.input_px
    return np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("architecture", "arguments", "cell_px", "features"),
    [
        ("vit_tiny_patch16_224", VIT, 16, 24),
        ("vit_small_patch14_reg4_dinov2", VIT | {"img_size": 224}, 14, 24),
        ("vit_small_patch32_224", VIT, 16, 24),
        ("vit_small_patch8_224", VIT, 16, 24),
        ("swin_tiny_patch4_window7_224", SWIN, 16, 8 + 16 + 32),
        ("convnext_atto", {"dims": [8, 8, 16, 16], "depths": [1, 1, 1, 1]}, 16, 8 + 8 + 16),
        ("test_efficientnet", {}, 16, 16 + 24 + 32 + 48),
    ],
)
def test_an_encoder_gives_features_for_each_cell(
    make_encoder, architecture, arguments, cell_px, features
):
    encoder = Encoder.pretrained(make_encoder(architecture, **arguments))
    values, _ = unpack(encoder.encode(noise(encoder)))
    side = encoder.settings.block_cells + 4
    assert (encoder.settings.cell_px, values.shape) == (cell_px, (side, side, features))
    assert values.std(axis=(0, 1)).any()


@pytest.mark.parametrize("recipe", ["quick", "finetune"])
def test_a_transformer_trains_loads_and_maps(recipe, make_encoder, three_slides, tmp_path):
    source = make_encoder("vit_small_patch14_dinov2", **VIT, img_size=112)
    train(three_slides, tmp_path / "model", Options(recipe, 2, encoder=source, validation=0.3))
    assert load_model(tmp_path / "model").cards[0].scores["accuracy"] > 0.7


def test_layer_scales_are_used_though_the_config_omits_them(make_encoder):
    told, untold = (
        Encoder.pretrained(make_encoder("vit_tiny_patch16_224", stated, **VIT, init_values=0.1))
        for stated in (None, VIT)
    )
    np.testing.assert_array_equal(told.encode(noise(told)), untold.encode(noise(told)))


@pytest.mark.parametrize(
    ("arguments", "stated", "message"),
    [
        ({"qk_norm": True}, {}, "no place for blocks"),
        ({}, {"depth": 3}, "lack blocks.2"),
        ({}, {"checkpoint_path": "weights.pth"}, "not allowed"),
        ({}, {"img_size": 200}, r"config\.json: its input of 200"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(make_encoder, arguments, stated, message):
    source = make_encoder("vit_tiny_patch16_224", VIT | stated, **VIT | arguments)
    with pytest.raises(UserError, match=message):
        Encoder.pretrained(source).runner.warm_up()


def test_the_trained_module_computes_what_the_saved_network_does(tiny_encoder):
    encoder = Encoder.pretrained(tiny_encoder)
    packed = encoder.encode(pixels := noise(encoder))
    features = CellFeatures(encoder.weights, **encoder.settings.network_options)
    module = DenseClassifier(features, (Label.ACINAR, Label.SOLID), side_px=64).eval()
    with torch.no_grad():
        for tensor in (*module.parameters(recurse=False), module.standardise.running_mean):
            tensor.normal_(std=0.3)
        module.standardise.running_var.uniform_(0.5, 2)
        logits = module(torch.from_numpy(pixels[None]))[0, :, 4:-4, 4:-4].permute(1, 2, 0)
    np.testing.assert_allclose(logits, module.head().logits(packed), atol=0.05)
