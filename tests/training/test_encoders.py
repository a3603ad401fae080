import json
from pathlib import Path

import numpy as np
import pytest
import samples
import torch
from timm.layers import SwiGLUPacked
from timm.models import VisionTransformer

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.kinds.encoder import Encoder, unpack
from napari_lacpattern.models.model import load_model
from napari_lacpattern.models.nets.dense import DenseClassifier
from napari_lacpattern.models.nets.encoder import CellFeatures
from napari_lacpattern.models.running.runners import TorchRunner
from napari_lacpattern.review.learning import learn, save_model
from napari_lacpattern.training.recipes import Options, train

VIT = {"embed_dim": 24, "depth": 2, "num_heads": 2}
SWIN = {"embed_dim": 8, "depths": [1, 1, 1, 1], "num_heads": [1, 1, 1, 1]}

SMALL = {"embed_dim": 48, "depth": 2, "num_heads": 3, "init_values": 0.5}
GATED = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU, "mlp_ratio": 5.33334}
REGISTERS = {"patch_size": 14, "reg_tokens": 4}
VIRCHOW = SMALL | REGISTERS | {"mlp_ratio": 5.3375, "global_pool": "", "dynamic_img_size": True}
STATISTICS = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
# The name in the config, what else it states, and what the makers' loader builds; all shrunken.
LAYOUTS = {
    "UNI": ("vit_large_patch16_224", SMALL, SMALL),
    "UNI2-h": (
        "vit_giant_patch14_224",
        {},
        SMALL
        | GATED
        | {"embed_dim": 128, "num_heads": 2, "patch_size": 14}
        | {"reg_tokens": 8, "no_embed_class": True},
    ),
    "Virchow2": ("vit_huge_patch14_224", VIRCHOW, GATED | VIRCHOW),
    "H-optimus": (
        "vit_giant_patch14_reg4_dinov2",
        SMALL,
        SMALL | GATED | REGISTERS | {"no_embed_class": True},
    ),
    "Prov-GigaPath": ("vit_giant_patch14_dinov2", SMALL | {"patch_size": 16}, SMALL | GATED),
    "GigaPath-Flash": (
        "gigapath_tile_enc_dinov2s",
        {},
        SMALL | GATED | {"embed_dim": 384, "depth": 1, "num_heads": 6},
    ),
}


def published(folder, architecture, stated, built):
    torch.manual_seed(0)
    network = VisionTransformer(num_classes=0, **built).eval()
    for block in network.blocks:  # Sharp attention, so that the number of heads matters.
        block.attn.qkv.weight.data *= 10
    folder.mkdir()
    torch.save(network.state_dict(), folder / "pytorch_model.bin")
    preprocessing = STATISTICS | {"input_size": [3, 224, 224], "fixed_input_size": False}
    config = {"architecture": architecture, "model_args": stated, "pretrained_cfg": preprocessing}
    (folder / "config.json").write_text(json.dumps(config))
    return network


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


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_pathology_encoder_gives_the_tokens_that_its_makers_loader_would(name, tmp_path):
    network = published(tmp_path / name, *LAYOUTS[name])
    encoder = Encoder.pretrained(str(tmp_path / name))
    values, scale = unpack(encoder.encode(pixels := samples.stained((224, 224))))
    standard = (pixels / 255 - STATISTICS["mean"]) / STATISTICS["std"]
    with torch.no_grad():
        tokens = network.forward_features(torch.tensor(standard).float().permute(2, 0, 1)[None])
    expected = tokens[0, network.num_prefix_tokens :].reshape(*network.patch_embed.grid_size, -1)
    assert encoder.settings.input_px == 224
    assert (np.abs(values * scale - expected.numpy()) <= 0.6 * scale).all()


@pytest.mark.parametrize("way", ["learn", "quick", "finetune"])
def test_a_model_made_from_a_pickle_holds_none_and_stands_alone(way, blank, three_slides, tmp_path):
    published(source := tmp_path / "encoder", *LAYOUTS["UNI2-h"])
    out = tmp_path / "model"
    if way == "learn":
        blank.paint(samples.rectangle(5, 5, 20, 20), Label.SOLID)
        blank.paint(samples.rectangle(25, 5, 40, 20), Label.ACINAR)
        learn(blank, encoder=str(source))
        save_model(blank, out)
    else:
        train(three_slides, out, Options(way, 1, encoder=str(source), batch_size=2))
    (source / "pytorch_model.bin").unlink()
    assert {path.suffix for path in out.iterdir()} == {".json", ".safetensors"}
    (network,) = load_model(out).networks
    assert network.predict(samples.stained((224, 224)), None).std(axis=(0, 1)).any()


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_of_more_than_weights_is_refused_unrun(tmp_path):
    published(source := tmp_path / "encoder", *LAYOUTS["UNI"])
    whole = (weights := source / "pytorch_model.bin").read_bytes()
    for content, cause in ((Touching(tmp_path / "ran"), "weights alone"), ([1], "named weights")):
        torch.save(content, weights)
        with pytest.raises(UserError, match=f"pytorch_model.bin: .*{cause}"):
            Encoder.pretrained(str(source))
    weights.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UserError, match="pytorch_model.bin: cannot be loaded"):
        Encoder.pretrained(str(source))
    assert not (tmp_path / "ran").exists()


def test_the_number_of_heads_is_never_guessed_outside_a_known_family(tmp_path):
    published(tmp_path / "encoder", "vit_tiny_patch16_224", {}, SMALL)
    with pytest.raises(UserError, match="give num_heads"):
        Encoder.pretrained(str(tmp_path / "encoder")).runner.warm_up()


def test_features_over_four_turns_turn_with_the_tissue(tiny_encoder):
    plain, turning = (Encoder.pretrained(tiny_encoder, "cpu", turns=n) for n in (1, 4))
    side = plain.settings.input_px
    pixels = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)

    def features(encoder, turn):
        turned = np.ascontiguousarray(np.rot90(pixels, turn))
        in_torch = TorchRunner(encoder.runner.blueprint, "cpu")
        values, scale = unpack(in_torch.fetch(in_torch(turned[None]))[0])
        return np.rot90(values * scale, -turn)

    each = [features(plain, turn) for turn in range(4)]
    step = np.abs(each).max() / 64  # Packing rounds them.
    assert np.abs(each[0] - each[1]).max() > 4 * step
    assert np.abs(features(turning, 1) - np.mean(each, axis=0)).max() < step
    assert turning.key != plain.key
