import shutil

import cv2
import dask
import numpy as np
import openslide
import pytest
import samples
import tifffile
from PIL import Image, ImageCms

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box
from napari_lacpattern.slide.formats import find_slides, is_whole_slide
from napari_lacpattern.slide.pixel_size import PixelSizeError, parse_mpp
from napari_lacpattern.slide.pyramid import pyramid
from napari_lacpattern.slide.slide import Slide, UnreadError
from napari_lacpattern.slide.vendor import OpenSlideReader

PIXELS = samples.stained((1303, 2051))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Its sides are no multiples of 4, so their ratios are such as 4.007."""
    return samples.write_slide(tmp_path_factory.mktemp("s") / "odd.svs", PIXELS, 0.5, (1, 4, 16))


def test_a_read_that_is_not_aligned_with_the_tiles_is_exact(path):
    box = Box(131, 207, 700, 1033)
    assert np.array_equal(Slide(path).read(box, 0.5), PIXELS[box.slices])


def test_lower_levels_are_not_shifted_at_the_far_corner(path):
    slide = Slide(path)
    assert slide.downsamples == [1, 4, 16]
    level = tifffile.imread(path, level=1)
    assert np.array_equal(slide.read(Box(300, 480, 325, 512), 2.0), level[300:, 480:])


@pytest.mark.parametrize("mpp", [0.3, 0.78125, 4 / 3, 2.0, 5.5])
def test_reading_in_pieces_matches_reading_at_once(path, mpp):
    slide, whole = Slide(path), Box(3, 5, 110, 160)
    pieces = np.zeros((*whole.shape, 3), int)
    for part in whole.tiles(47):
        pieces[part.within(whole)] = slide.read(part, mpp)
    difference = np.abs(pieces - slide.read(whole, mpp))
    assert difference.max() <= 2 and difference.mean() < 0.2  # Two passes, each rounded.


def test_one_tissue_at_20x_and_40x_gives_one_picture(path, tmp_path):
    doubled = cv2.resize(PIXELS, None, fx=2, fy=2)
    finer = Slide(samples.write_slide(tmp_path / "40x.svs", doubled, 0.25))
    box = Box(20, 20, 400, 600)
    assert np.abs(finer.read(box, 4 / 3).astype(int) - Slide(path).read(box, 4 / 3)).mean() < 1


def test_outside_the_image_and_unscanned_tiles_are_glass(tmp_path):
    def tiles():
        yield samples.stained((256, 256))
        yield None

    options = {"shape": (256, 512, 3), "dtype": "uint8", "tile": (256, 256), "photometric": "rgb"}
    tifffile.imwrite(tmp_path / "sparse.tif", tiles(), compression="zlib", **options)
    pixels = Slide(tmp_path / "sparse.tif", 1).read(Box(-10, 0, 256, 512), 1)
    assert (pixels[:10] == 255).all() and (pixels[:, 256:] == 255).all()
    assert (pixels[10:, :256, 1] < 250).all()


@pytest.mark.parametrize("stated", [None, 0.00499, 264.58, 352.78, 1000, "nan"])
def test_an_implausible_pixel_size_is_never_used(tmp_path, stated):
    slide = Slide(samples.block_slide(tmp_path / "a.svs", mpp=stated))
    assert slide.mpp is None
    assert pyramid(slide)[0][:5, :5].compute().shape == (5, 5, 3)
    with pytest.raises(PixelSizeError, match="a.svs"):
        slide.require_mpp()


@pytest.mark.parametrize(
    "odd",
    [{"mpp": "0,4990"}, {"mpp": 0.499, "extra": b"|User = M\xfcller \x81\x8d"}],
    ids=["comma", "bytes"],
)
def test_odd_descriptions_give_the_same_as_a_clean_one(tmp_path, odd):
    clean = Slide(samples.block_slide(tmp_path / "clean.svs", mpp=0.499))
    slide = Slide(samples.block_slide(tmp_path / "odd.svs", **odd))
    assert slide.mpp == clean.mpp == 0.499
    assert np.array_equal(slide.read(Box(9, 9, 99, 99), 1), clean.read(Box(9, 9, 99, 99), 1))


@pytest.mark.parametrize("typed", ["0.25", "0,25", " .25 ", "0,25 µm", "0.25um/px", "0.25 MPP"])
def test_pixel_sizes_as_people_type_them(typed):
    assert parse_mpp(typed) == 0.25


@pytest.mark.parametrize("typed", ["", "40x", "40", "0", "-1", "inf", "1,000.5"])
def test_what_is_no_pixel_size_is_refused(typed):
    with pytest.raises(UserError, match="pixel size"):
        parse_mpp(typed)


def test_ome_tiff_has_its_pixel_size_in_its_xml(tmp_path):
    sizes = {f"PhysicalSize{a}": 500 for a in "XY"} | {f"PhysicalSize{a}Unit": "nm" for a in "XY"}
    tifffile.imwrite(tmp_path / "a.ome.tif", PIXELS, tile=(256, 256), metadata=sizes)
    assert Slide(tmp_path / "a.ome.tif").mpp == 0.5


def test_icc_profiles_are_not_applied(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, tile=(256, 256), iccprofile=profile)
    assert np.array_equal(Slide(tmp_path / "a.tif", 1).read(Box(0, 0, 9, 9), 1), PIXELS[:9, :9])


def test_a_bad_tile_costs_only_its_own_area(tmp_path):
    samples.damage_tile(path := samples.block_slide(tmp_path / "a.svs"), 0)
    slide, reader = Slide(path), OpenSlideReader(path)
    with pytest.raises(UnreadError, match="a.svs.*tifffile"):
        slide.read(Box(0, 0, 9, 9), 1)
    with pytest.raises(openslide.OpenSlideError):
        reader.read(0, Box(0, 0, 9, 9))
    intact = Box(600, 600, 609, 609)
    assert np.array_equal(slide.read(intact, 1), reader.read(0, intact))
    assert pyramid(slide)[0].compute().shape == (800, 1200, 3)


def test_a_long_slide_with_no_pyramid_gets_lazy_square_chunked_levels(tmp_path, monkeypatch):
    tifffile.imwrite(
        tmp_path / "long.tif", np.tile(PIXELS[:300, :2000], (1, 20, 1)), rowsperstrip=8
    )
    slide, reads = Slide(tmp_path / "long.tif"), []
    real = slide.reader.read
    monkeypatch.setattr(slide.reader, "read", lambda *at: reads.append(at) or real(*at))
    levels = pyramid(slide)
    assert not reads
    assert [level.shape[1] for level in levels] == [40000, 10000, 2500, 625]
    assert abs(levels[-1].compute().mean() - PIXELS[:300].mean()) < 2
    assert max(max(box.shape) for _, box in reads) < 4300


def test_fingerprints_follow_content_and_not_names(tmp_path):
    one = samples.block_slide(tmp_path / "a.svs", seed=1, compression=None)
    other = samples.block_slide(tmp_path / "b.svs", seed=2, compression=None)
    assert one.stat().st_size == other.stat().st_size
    moved = shutil.copy(one, tmp_path / "Müller [1]*::李.SVS")
    assert Slide(one).fingerprint == Slide(moved).fingerprint != Slide(other).fingerprint


def test_ordinary_microscopy_files_are_left_to_napari(tmp_path, path):
    tifffile.imwrite(tmp_path / "stack.tif", np.zeros((5, 300, 300), np.uint16), tile=(128, 128))
    tifffile.imwrite(tmp_path / "photo.tif", PIXELS)
    tifffile.imwrite(tmp_path / "slide.tif", PIXELS, tile=(256, 256))
    Image.fromarray(PIXELS).save(tmp_path / "field.png")
    assert [file.name for file in tmp_path.iterdir() if is_whole_slide(file)] == ["slide.tif"]
    assert tmp_path / "field.png" not in find_slides([tmp_path])
    assert np.array_equal(Slide(tmp_path / "field.png", 1).read(Box(0, 0, 9, 9), 1), PIXELS[:9, :9])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.svs", b"", "tifffile"),
        ("a.mrxs", b"junk", "OpenSlide"),
        ("a.doc", b"", "not a slide format"),
    ],
)
def test_what_is_no_slide_is_refused_with_the_readers_name(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}: .*{cause}"):
        Slide(tmp_path / name)


@pytest.mark.parametrize(
    "key",
    [np.s_[3:700, 500:1190], np.s_[-5:, :, 1:], np.s_[::3, 7:900:2], np.s_[::-1, 5], np.s_[9:9, :]],
)
def test_a_level_is_sliced_like_an_array(tmp_path, key):
    pixels = samples.stained((800, 1200))
    level = pyramid(Slide(samples.write_slide(tmp_path / "a.svs", pixels)))[0]
    assert np.array_equal(level[key].compute(), pixels[key])
    assert np.array_equal((level[key] // 2).compute(), pixels[key] // 2)


def test_showing_a_slide_never_goes_to_the_users_scheduler(tmp_path):
    pixels = samples.stained((800, 1200))
    level = pyramid(Slide(samples.write_slide(tmp_path / "a.svs", pixels)))[0]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was scheduled")):
        assert np.array_equal(np.asarray(level), pixels)
        assert np.array_equal(np.asarray(level[5:700, 300:]), pixels[5:700, 300:])


def test_a_view_of_a_losslessly_compressed_slide_shows_unscanned_areas_as_glass(tmp_path):
    pixels = samples.stained((800, 1200))
    pixels[300:400, 300:400] = 0
    level = pyramid(Slide(samples.write_slide(tmp_path / "a.svs", pixels)))[0]
    assert (np.asarray(level[300:400, 300:400]) == 255).all()


def test_what_is_assigned_to_a_level_is_what_it_gives(tmp_path):
    level = pyramid(Slide(samples.block_slide(tmp_path / "a.svs")))[0]
    level[:5] = 7
    assert (level.compute()[:5] == 7).all() and (level[:5, :9].compute() == 7).all()
