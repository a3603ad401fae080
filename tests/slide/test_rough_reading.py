import numpy as np
import pytest
import samples
import tifffile

from napari_lacpattern.geometry import Box
from napari_lacpattern.slide.slide import Slide, UnreadError

SCALE = 3.125


def differences(slide):
    box = Box.of(slide.shape_at(SCALE)).grown(3)
    exact, rough = (slide.read_scaled(box, SCALE, roughly=how) for how in (False, True))
    return np.abs(exact - rough.astype(int))


@pytest.mark.parametrize("stored", ["ycbcr", "rgb"])
def test_jpeg_tiles_at_half_scale_give_nearly_the_same_pixels(drawn, tmp_path, stored):
    options = {"compression": "jpeg", "compressionargs": {"outcolorspace": stored}}
    tifffile.imwrite(
        tmp_path / "a.tif", drawn.pixels[500:1301, 700:1700], tile=(240, 240), **options
    )
    with Slide(tmp_path / "a.tif", 0.25) as slide:
        assert 0 < differences(slide).mean() < 1.5


def test_a_scanners_tiles_at_half_scale_give_nearly_the_same_pixels(shared_data):
    with Slide(shared_data / "slides" / "CMU-1-Small-Region.svs") as slide:
        assert 0 < differences(slide).mean() < 1


def test_other_tiles_are_read_exactly(drawn, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", drawn.pixels[:600, :600], tile=(256, 256), compression=8)
    with Slide(tmp_path / "a.tif", 0.25) as slide:
        assert not differences(slide).any()


def test_a_damaged_tile_is_unread_at_half_scale_too(drawn, tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, drawn.pixels[:1024, :1024], tile=(256, 256), compression="jpeg")
    with Slide(path, 0.25) as slide:
        assert slide.reader.can_halve(0)
        samples.damage_tile(path, 5)
        with pytest.raises(UnreadError):
            slide.read_scaled(Box(0, 0, 300, 300), SCALE, roughly=True)
