import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file, save_file

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.kinds.segmenter import SegmenterSettings
from napari_lacpattern.models.model import load_model
from napari_lacpattern.training.evaluation import evaluate
from napari_lacpattern.training.loop import zhao
from napari_lacpattern.training.loop.zhao import Zhao
from napari_lacpattern.training.recipes import RECIPES, Options, train

CLASSES = (Label.ACINAR, Label.SOLID)


class CancelledError(Exception):
    pass


def cancel_at(wanted_task, step):
    def progress(task, done, total):
        if (task, done) == (wanted_task, step):
            raise CancelledError

    return progress


def weights_of(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.safetensors")}


def saved(network, path):
    save_file(network.state_dict(), path)
    return str(path)


@pytest.fixture
def two_specks(make_dataset, cut):
    """So small that mapping one takes four tiles."""
    return make_dataset({label.text: cut(label, 96) for label in CLASSES}, mpp=0.8)


@pytest.fixture
def finetune(tiny_encoder):
    return Options("finetune", epochs=6, encoder=tiny_encoder, batch_size=2)


def test_listing_the_recipes_imports_no_heavy_library():
    code = (
        "import sys, napari_lacpattern.training.comparison;"
        "assert not {'torch', 'timm', 'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("recipe", ["googlenet", "resnet50"])
def test_a_tile_recipe_trains_loads_and_maps(recipe, two_specks, tmp_path):
    train(two_specks, tmp_path / "model", Options(recipe, epochs=1, batch_size=2))
    model = load_model(tmp_path / "model")
    (card,) = model.cards
    assert (card.kind, card.recipe, card.classes) == ("tile", recipe, CLASSES)
    assert model.info.lattices[0].cell_um == pytest.approx(100)
    assert np.sum(card.scores["confusion_mm2"]) == pytest.approx(2 * (0.096 * 0.8) ** 2)


def test_alexnet_gives_the_same_answers_in_wsinfers_format(two_specks, cut, tmp_path):
    train(two_specks, out := tmp_path / "m", Options("alexnet", 2, batch_size=2, wsinfer=True))
    config = json.loads((out / "wsinfer" / "config.json").read_text())
    assert config["class_names"] == ["acinar", "solid"]
    assert config["patch_size_pixels"] * config["spacing_um_px"] == 300
    resize, to_tensor = config["transform"]
    assert (resize, to_tensor) == (
        {"name": "Resize", "arguments": {"size": 256}},
        {"name": "ToTensor"},
    )
    tiles = np.stack([np.tile(cut(label, 128)[0], (2, 2, 1)) for label in CLASSES])
    ours, theirs = (
        load_model(folder).networks[0].runner(tiles) for folder in (out, out / "wsinfer")
    )
    assert not torch.allclose(ours[0], ours[1], atol=1e-5)
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=1e-5)


def test_pretrained_alexnet_starts_from_the_named_weights(two_specks, tmp_path):
    start = torchvision.models.alexnet()
    source = saved(start, tmp_path / "alexnet.safetensors")
    options = Options("alexnet-pretrained", epochs=1, batch_size=2, encoder=source)
    train(two_specks, tmp_path / "model", options)
    learned = load_file(tmp_path / "model" / "classifier.safetensors")["network.features.0.weight"]
    torch.testing.assert_close(learned, start.features[0].weight.detach(), atol=1e-3, rtol=0)
    assert load_model(tmp_path / "model").info.classes == CLASSES


def test_deeplab_trains_and_maps_with_a_tenth_more_context(
    make_dataset, cut, tmp_path, monkeypatch
):
    monkeypatch.setattr(Zhao, "settings", SegmenterSettings(block_px=320))
    monkeypatch.setattr(zhao, "CROPPING", replace(zhao.CROPPING, side_px=64))
    fields = make_dataset({label.text: cut(label, 24) for label in CLASSES})
    source = saved(torchvision.models.resnet50(), tmp_path / "resnet.safetensors")
    train(fields, tmp_path / "model", Options("deeplab", epochs=1, batch_size=2, encoder=source))
    model = load_model(tmp_path / "model")
    (network,) = model.networks
    assert (network.mpp, network.pixel_box((0, 0)).shape) == (0.3, (352, 352))
    assert np.sum(model.cards[0].scores["confusion_mm2"]) == pytest.approx(2 * 0.024**2)


def test_finetuning_lowers_the_loss_and_says_what_its_scores_are_of(
    three_slides, finetune, tmp_path
):
    train(three_slides, out := tmp_path / "model", replace(finetune, epochs=40, validation=0.3))
    model = load_model(out)
    scores = model.cards[0].scores
    loss = scores["training"]["loss"]
    assert np.mean(loss[-5:]) < 0.7 * np.mean(loss[:5])
    (held_out,) = [field for field in three_slides if field.slide not in model.trained_on]
    assert scores["held_out"]
    assert scores["accuracy"] == evaluate(model, [held_out]).accuracy > 0.8
    assert "patient" not in (out / "card.json").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"data", "model"}


def test_a_resumed_run_gives_the_model_of_an_unbroken_one(three_slides, finetune, tmp_path):
    fields = three_slides[:1]
    train(fields, tmp_path / "whole", finetune)
    with pytest.raises(CancelledError):
        train(fields, tmp_path / "broken", finetune, cancel_at("Training", 5))
    assert not (tmp_path / "broken").exists()
    assert [path.suffix for path in (tmp_path / ".broken.unfinished").iterdir()] == [".safetensors"]
    train(fields, tmp_path / "broken", finetune, cancel_at("Training", 4))
    assert weights_of(tmp_path / "broken") == weights_of(tmp_path / "whole")
    assert not (tmp_path / ".broken.unfinished").exists()
    assert load_model(tmp_path / "whole").cards[0].scores["of"] == "the training data"
    train(fields, tmp_path / "reseeded", replace(finetune, seed=1))
    assert weights_of(tmp_path / "reseeded") != weights_of(tmp_path / "whole")


@pytest.mark.parametrize("change", ["data", "damage"])
def test_a_checkpoint_that_does_not_fit_is_not_resumed(change, three_slides, finetune, tmp_path):
    with pytest.raises(CancelledError):
        train(three_slides[:1], tmp_path / "model", finetune, cancel_at("Training", 2))
    if change == "damage":
        next((tmp_path / ".model.unfinished").iterdir()).write_bytes(b"cut short")
    else:
        mask = tmp_path / "data" / "masks" / "patient0.png"
        Image.open(mask).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(mask)
    with pytest.raises(CancelledError):
        train(three_slides[:1], tmp_path / "model", finetune, cancel_at("Training", 0))


def test_quick_learns_from_everything_and_is_scored_by_a_trial(
    three_slides, tiny_encoder, tmp_path
):
    train(three_slides, tmp_path / "model", Options(encoder=tiny_encoder))
    model = load_model(tmp_path / "model")
    assert model.trained_on == {field.slide for field in three_slides}
    assert model.cards[0].scores["held_out"]
    assert np.sum(model.cards[0].scores["confusion_mm2"]) == pytest.approx(2 * 0.096**2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "vgg"}, ", ".join(RECIPES)),
        ({"recipe": "alexnet-pretrained"}, "--encoder"),
        ({"recipe": "alexnet", "encoder": "weights"}, "from scratch"),
        ({"recipe": "deeplab", "wsinfer": True}, "only tile models"),
        ({"recipe": "deeplab", "encoder": "nowhere"}, "nowhere: no such model folder"),
        ({"epochs": 0}, "at least 1"),
        ({"validation": 1}, "share"),
    ],
)
def test_impossible_options_are_refused(options, message, two_specks, tmp_path):
    with pytest.raises(UserError, match=message):
        train(two_specks, tmp_path / "model", Options(**options))


def test_the_weights_of_another_network_are_refused(two_specks, tiny_encoder, tmp_path):
    with pytest.raises(UserError, match=r"model\.safetensors: the weights of another network"):
        train(two_specks, tmp_path / "model", Options("googlenet", encoder=tiny_encoder))


@pytest.mark.parametrize("recipe", ["quick", "finetune"])
def test_one_class_is_not_enough(recipe, two_specks, tiny_encoder, tmp_path):
    with pytest.raises(UserError, match="only acinar"):
        train(two_specks[:1], tmp_path / "model", Options(recipe, encoder=tiny_encoder))
