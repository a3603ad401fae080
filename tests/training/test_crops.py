import numpy as np
import pytest
import torch
from skimage.color import rgb2lab

from napari_lacpattern.classes import Label
from napari_lacpattern.models.nets.colour import Reinhard
from napari_lacpattern.progress import silent
from napari_lacpattern.training.crops import Cropping, Crops
from napari_lacpattern.training.loop.gertych import CROPPING, colour_targets

PINK, PURPLE = (230, 140, 200), (110, 60, 160)


def flat(colour, label, shape):
    return np.full((*shape, 3), colour, np.uint8), np.full(shape, label, np.uint8)


def draw(fields, cropping, folder, count):
    crops = Crops(fields, cropping, folder, silent)
    return crops.batch(count, np.random.default_rng(0))


@pytest.mark.parametrize("mpp", [0.5, 1, 2])
def test_labels_turn_with_their_pixels_and_unlabelled_ones_are_no_target(
    make_dataset, tmp_path, mpp
):
    kinds = np.random.default_rng(0).integers(3, size=(6, 8)).repeat(40, 0).repeat(40, 1)
    pixels = (255 * np.eye(3, dtype=np.uint8))[kinds]
    labels = np.uint8([Label.ACINAR, Label.SOLID, 0])[kinds]
    cropping = Cropping(mpp, 64, 16, any_angle=True, zoom=1.25)
    pixels, shares = draw(make_dataset({"a": (pixels, labels)}), cropping, tmp_path, 20)
    colours = pixels.reshape(20, 4, 16, 4, 16, 3).mean(axis=(2, 4)) / 255
    np.testing.assert_allclose(shares, np.moveaxis(colours[..., :2], 3, 1), atol=0.08)
    assert shares.sum(axis=1).min() == 0


def test_a_rare_class_is_drawn_as_often_as_a_common_one(make_dataset, tmp_path):
    images = {"a": flat(PINK, Label.ACINAR, (640, 640)), "b": flat(PURPLE, Label.SOLID, (32, 32))}
    _, shares = draw(make_dataset(images), Cropping(1, 32, 16), tmp_path, 10)
    assert shares.mean(axis=(0, 2, 3)).tolist() == [0.5, 0.5]


def test_a_tile_comes_whole_in_eight_orientations(make_dataset, tmp_path):
    tile = np.random.default_rng(0).integers(20, 255, size=(32, 32, 3), dtype=np.uint8)
    images = {c.text: (tile, np.full((32, 32), c, np.uint8)) for c in (Label.ACINAR, Label.SOLID)}
    pixels, _ = draw(make_dataset(images), Cropping(1, 32, 32), tmp_path, 80)
    expected = {np.rot90(side, turn).tobytes() for side in (tile, tile[::-1]) for turn in range(4)}
    assert {crop.tobytes() for crop in pixels} == expected


def test_tiles_with_under_a_fifth_of_tissue_are_dropped(make_dataset, tmp_path):
    pixels, labels = flat(PINK, Label.NON_TUMOUR, (320, 1600))
    pixels[:, 400:] = 245
    fields = make_dataset({"a": (pixels, labels), "b": flat(PURPLE, Label.SOLID, (320, 320))})
    tiles, _ = draw(fields, CROPPING, tmp_path, 60)
    assert 0.17 < (tiles[..., 1] < 200).mean(axis=(1, 2)).min() < 0.5


def test_colour_targets_are_the_stains_of_the_data(make_dataset, tmp_path):
    images = {"a": flat(PINK, Label.ACINAR, (300, 300)), "b": flat(PURPLE, Label.SOLID, (300, 300))}
    crops = Crops(make_dataset(images), CROPPING, tmp_path, silent)
    means = colour_targets(crops, 0, silent)[:, 0].numpy()
    distances = np.linalg.norm(means[:, None] - rgb2lab(np.uint8([PINK, PURPLE])), axis=2)
    assert len(means) == 4
    assert max(*distances.min(axis=0), *distances.min(axis=1)) < 0.5


def test_reinhard_gives_tissue_the_target_and_leaves_glass():
    pixels = np.random.default_rng(0).normal((190, 110, 180), 9, size=(64, 64, 3)).astype(np.uint8)
    pixels[:, 32:] = 245
    target = torch.tensor([[[50.0, 20, -20], [5, 3, 4]]])
    moved = Reinhard()(torch.from_numpy(pixels[None]), target)[0].numpy()
    lab = rgb2lab(moved[:, :32] / 255).reshape(-1, 3)
    np.testing.assert_allclose([lab.mean(axis=0), lab.std(axis=0)], target[0], atol=0.15)
    np.testing.assert_allclose(moved[:, 32:], 245, atol=0.01)
