"""ANORAK's network and pipeline, beside what TensorFlow and its authors' code gave."""

import os
import re
import shutil

import cv2
import h5py
import numpy as np
import pytest
import torch
from PIL import Image

from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Box, Rect
from napari_lacpattern.inference.analysis import Analysis
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.models.fetching.anorak_file import OUTPUTS
from napari_lacpattern.models.kinds import anorak
from napari_lacpattern.models.model import load_model
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace


@pytest.fixture(scope="module")
def data(shared_data):
    return shared_data / "anorak"


@pytest.fixture(scope="module")
def stand_in(data):
    return load_model(data / "stand-in.h5")


@pytest.fixture(scope="module")
def region(stand_in, shared_data, tmp_path_factory):
    """The review of region a, which the command line has mapped with the stand-in."""
    from napari_lacpattern.cli import main

    path, folder = shared_data / "luad-regions/region-a.jpg", tmp_path_factory.mktemp("anorak")
    options = ["--model", shared_data / "anorak/stand-in.h5", "--mpp", 0.44, "--workspace", folder]
    assert main(list(map(str, ["predict", path, *options]))) == 0
    with Workspace(folder) as workspace, Review.open(workspace, path) as review:
        yield review


def enlarged(logits):
    """The published network's last two steps, which the map's own interpolation replaces."""
    maps = torch.nn.functional.interpolate(torch.as_tensor(logits), 384, mode="bilinear")
    return maps.softmax(1).numpy()


@pytest.mark.parametrize("shift", [0, 93])
def test_its_probabilities_are_tensorflows(data, tmp_path, shift):
    with h5py.File(path := shutil.copyfile(data / "stand-in.h5", tmp_path / "a.h5"), "r+") as file:
        layers = file["model_weights"]
        automatic = re.compile(r"(conv2d|batch_normalization|dense)_?(\d*)")
        for match in filter(None, map(automatic.fullmatch, list(layers) if shift else [])):
            layers.move(match[0], f"{match[1]}_{int(match[2] or 0) + shift}")
    network = load_model(path).networks[0].runner.blueprint.build()[0]
    with torch.no_grad():
        ours = enlarged(network(torch.tensor(np.array(Image.open(data / "window.png")))[None]))
    expected = np.load(data / "window-probabilities.npy")
    assert np.abs(ours[0, :, ::4, ::4].transpose(1, 2, 0) - expected).max() < 1e-4


def test_its_authors_windows_give_their_labels(stand_in, data, shared_data):
    image = anorak.prepared(np.array(Image.open(shared_data / "luad-regions/region-a.jpg")))
    starts = [*range(0, 616, 96), 616]
    windows = [np.s_[y : y + 384, x : x + 384] for y in starts for x in starts]
    runner, total = stand_in.networks[0].runner, np.zeros((7, 1000, 1000), np.float32)
    answers = runner.fetch(runner(np.stack([image[window] for window in windows])))
    for window, answer in zip(windows, answers, strict=True):
        total[:, *window] += enlarged(np.log(answer[None]))[0]
    ours = total.argmax(0).repeat(2, axis=0).repeat(2, axis=1)
    assert np.mean(ours == np.asarray(Image.open(data / "stand-in-region-a.png"))) >= 0.95


def test_predict_finds_their_share_of_micropapillary(region, data):
    theirs = np.take(OUTPUTS, np.asarray(Image.open(data / "stand-in-region-a.png")))
    ours = region.totals.areas_mm2[Label.MICROPAPILLARY] / region.totals.tissue_mm2
    assert ours == pytest.approx(np.mean(theirs == Label.MICROPAPILLARY), abs=0.05)


def test_panning_in_steps_gives_the_same_map(region, stand_in):
    prediction = Prediction(stand_in.info, region.grid, region.tissue, SlideCache())
    analysis, views = Analysis(region.slide, stand_in, prediction), [900, 0, 400]
    while not analysis.is_done:
        views.append(at := views.pop(0))
        ((_, job),) = analysis.most_urgent(Rect(at, 900 - at, at + 50, 950 - at), 1)
        analysis.run(job, in_steps=True)
    assert np.array_equal(prediction.cells * region.tissue, region.cells)


def test_neither_windows_nor_blocks_leave_seams(region):
    """On the network's own cells, of which 16 lie between windows and 96 between blocks."""
    votes = region.mapper.prediction.tallies[0]._votes(Box(0, 0, 125, 125))
    for axis in (1, 2):
        steps = np.abs(np.diff(votes / votes.sum(axis=0), axis=axis)).mean(axis=(0, 3 - axis))
        assert steps[15::16].mean() < 1.07 * np.median(steps)


def test_flat_colour_is_not_normalised():
    glass = np.random.default_rng(0).integers(240, 244, (64, 64, 3), dtype=np.uint8)
    assert np.array_equal(anorak.normalised(glass, glass), glass)
    glass[:16] = 200, 120, 190
    lab = cv2.cvtColor(anorak.normalised(glass, glass) / np.float32(255), cv2.COLOR_RGB2Lab)
    assert lab.mean((0, 1)) == pytest.approx([71.18, 12.05, -9.46], abs=0.3)
    assert lab.std((0, 1)) == pytest.approx([11.86, 5.57, 6.75], abs=0.3)


@pytest.mark.parametrize(("name", "pattern"), [("a", Label.ACINAR), ("b", Label.PAPILLARY)])
def test_the_real_checkpoint_gives_the_published_masks(workspace, data, name, pattern):
    """The bounds are loose, as the masks may predate the checkpoint."""
    if not (checkpoint := os.environ.get("LACPATTERN_TEST_ANORAK")):
        pytest.skip("LACPATTERN_TEST_ANORAK does not name the real checkpoint")
    mask = np.asarray(Image.open(data / f"published-region-{name}.png"))
    with Review.open(workspace, data.parent / f"luad-regions/region-{name}.jpg", 0.44) as review:
        review.mapper.use(load_model(checkpoint))
        assert not review.mapper.finish()
        ours = cv2.resize(review.labels(), mask.shape, interpolation=cv2.INTER_NEAREST) == pattern
    theirs = mask == OUTPUTS.index(pattern)
    assert 2 * np.sum(ours & theirs) / (ours.sum() + theirs.sum()) >= 0.7
