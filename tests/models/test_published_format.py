import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import samples
import timm
import torch
from PIL import Image
from torch import nn
from torchvision import transforms

from napari_lacpattern.classes import Label, find_class
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box
from napari_lacpattern.models.fetching.hub import DEFAULT_MODEL, NotServedError
from napari_lacpattern.models.kinds import wsinfer
from napari_lacpattern.models.model import load_model
from napari_lacpattern.models.network import ONE_VOTE
from napari_lacpattern.models.running.devices import choose_device
from napari_lacpattern.models.running.runners import TorchRunner
from napari_lacpattern.review.review import Review
from napari_lacpattern.slide.slide import Slide

NAMES = samples.PUBLISHED_CONFIG["class_names"]
ONE_TILE = np.zeros((12, 12), bool)
ONE_TILE[4, 7] = True


def answer(network, pixels):
    votes = network.predict(pixels, ONE_TILE)[5, 8] / ONE_VOTE
    return dict(zip(network.lattice.classes, votes, strict=True))


def in_torch(folder, **options):
    """Spares an ONNX export, and runs the code that a GPU would."""
    (network,) = load_model(folder, **options).networks
    network.runner = TorchRunner(network.runner.blueprint, "cpu")
    return network


def test_a_resnet34_answers_as_it_does_behind_torchvisions_transforms(tmp_path, drawn):
    torch.manual_seed(0)
    resnet = timm.create_model("resnet34", num_classes=6).eval()
    resnet.fc.weight.data *= 20
    (network,) = load_model(samples.save_as_wsinfer(resnet, tmp_path / "m"), votes=1).networks
    slide = Slide(samples.write_slide(tmp_path / "a.svs", drawn.pixels[500:1900, 800:2200], 0.5))
    ours = answer(network, slide.read(network.pixel_box((0, 0)), network.mpp))

    steps = samples.PUBLISHED_CONFIG["transform"]
    prepare = transforms.Compose(
        [getattr(transforms, s["name"])(**s.get("arguments", {})) for s in steps]
    )
    patch = Image.fromarray(slide.read(Box.of((350, 350), 350, 700), 0.5))
    expected = resnet(prepare(patch)[None]).softmax(1)[0].tolist()
    assert max(expected) < 0.95
    assert [ours[find_class(name)] for name in NAMES] == pytest.approx(expected, abs=0.005)
    assert samples.exports_of(network), "it fell back to torch"


def test_the_published_model_gives_its_reference_value():
    try:
        (network,) = load_model(DEFAULT_MODEL, votes=1).networks
    except NotServedError as error:
        assert "model folder" in str(error) and "teach" in str(error)
        pytest.skip("the hub does not serve the published model here")
    ours = answer(network, np.full((896, 896, 3), (160, 32, 240), np.uint8))
    expected = [0.012793, 0.979295, 0.005089, 0.000384, 0.000656, 0.001783]
    assert [ours[find_class(name)] for name in NAMES] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["Other", "Tumor"], (Label.NON_TUMOUR, Label.TUMOUR)),
        (["Tumor"], (Label.NON_TUMOUR, Label.TUMOUR)),
        (["stroma", "Normal", "solid"], (Label.SOLID, Label.NON_TUMOUR)),
    ],
)
def test_other_sets_of_classes(tmp_path, names, classes):
    module = samples.tiny_classifier(len(names))
    samples.save_as_wsinfer(module, tmp_path / "m", class_names=names, num_classes=len(names))
    shares = answer(in_torch(tmp_path / "m", votes=1), samples.stained((896, 896)))
    assert tuple(shares) == classes
    assert sum(shares.values()) == pytest.approx(1, abs=1e-3)


class Exponential(nn.Module):
    def forward(self, logits):
        return torch.exp(logits.log_softmax(1))


class Faint(nn.Module):
    """Logits that stay between 0 and 1, with a sigmoid on the way."""

    def forward(self, logits):
        return 0.5 * logits.sigmoid() + 0.1


def same(x):
    return x


@pytest.mark.parametrize(
    ("count", "ending", "squash"),
    [
        (6, nn.Softmax(1), same),
        (6, Exponential(), same),
        (6, nn.Sigmoid(), lambda x: x / x.sum()),
        (1, nn.Sequential(nn.Sigmoid(), nn.Flatten(0)), same),
        (6, nn.LogSoftmax(1), torch.exp),
        (6, Faint(), lambda x: x.softmax(0)),
        (1, Faint(), torch.sigmoid),
    ],
)
def test_probabilities_are_made_once_and_only_a_change_changes_the_key(
    tmp_path, count, ending, squash
):
    module, names = nn.Sequential(samples.tiny_classifier(count), ending), NAMES[:count]
    config = {"class_names": names, "num_classes": count, "transform": [], "patch_size_pixels": 224}
    network = in_torch(folder := samples.save_as_wsinfer(module, tmp_path / "m", **config), votes=1)
    ours = answer(network, pixels := samples.stained((896, 896)))
    tile = torch.from_numpy(pixels[224:448, 448:672]).permute(2, 0, 1)[None] / 255
    expected = squash(module(tile).flatten()).tolist()
    assert [ours[find_class(name)] for name in names] == pytest.approx(expected, abs=1e-3)
    as_before = wsinfer.load(folder, 1, "cpu", as_logits=True)
    as_before.runner = TorchRunner(as_before.runner.blueprint, "cpu")
    assert (as_before.lattice == network.lattice) == (answer(as_before, pixels) == ours)


def test_a_map_with_two_softmaxes_stays_and_gets_no_new_votes(blank, tmp_path):
    module = nn.Sequential(samples.tiny_classifier(), nn.Softmax(1))
    model = load_model(folder := samples.save_as_wsinfer(module, tmp_path / "m"))
    before = wsinfer.load(folder, 9, "cpu", as_logits=True)
    before.runner = TorchRunner(before.runner.blueprint, "cpu")
    blank.mapper.use(replace(model, networks=(before,)))
    blank.mapper.finish()
    with Review.open(blank.workspace, blank.slide.path) as later:
        assert later.totals.coverage == 1 and np.array_equal(later.cells, blank.cells)
        with pytest.raises(UserError, match="changed"):
            later.mapper.base()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"class_names": [*NAMES[:5], "Gleason 4"]}, "'Gleason 4' is not a class"),
        ({"num_classes": 5}, "num_classes"),
        ({"transform": [{"name": "CenterCrop"}]}, "transform"),
        (
            {"transform": [{"name": "Resize", "arguments": {"size": 224, "interpolation": 0}}]},
            "interpolation",
        ),
        ({"spacing_um_px": 0}, "spacing_um_px"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(tile_model, tmp_path, change, cause):
    folder = shutil.copytree(tile_model.folder, tmp_path / "m")
    (folder / "config.json").write_text(json.dumps(samples.PUBLISHED_CONFIG | change))
    with pytest.raises(UserError, match=f"config.json: .*{cause}"):
        load_model(folder)


def test_a_wrong_path_is_never_sent_to_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    with pytest.raises(UserError, match="no such model folder"):
        load_model("models/patient-123")
    with pytest.raises(UserError, match="not a model; expected card.json"):
        load_model("models")


def test_a_card_from_a_newer_version_is_refused(quick_model, tmp_path):
    card = json.loads((quick_model.folder / "card.json").read_text())
    (tmp_path / "card.json").write_text(json.dumps(card | {"format": 99}))
    with pytest.raises(UserError, match="newer"):
        load_model(tmp_path)


def test_a_device_that_is_not_there_is_named():
    with pytest.raises(UserError, match="cuda:99: not available"):
        choose_device("CUDA:99")


def test_running_out_of_memory_makes_batches_smaller(tile_model):
    runner = TorchRunner(tile_model.networks[0].runner.blueprint, "cpu")
    tiles = np.stack([samples.stained((224, 224), seed) for seed in range(10)])
    expected, module, room = runner(tiles), runner._module, 3

    def small_gpu(batch):
        if len(batch) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return module(batch)

    runner._module = small_gpu
    assert torch.allclose(runner(tiles), expected, atol=1e-5)
    room = 0
    with pytest.raises(UserError, match="out of memory"):
        runner(tiles)
