"""All that a file or a folder holds is read, or said to be unread."""

import os

import cv2
import numpy as np
import pytest
import samples
import slide_files as files
import tifffile
from slide_files import TILED, padded, shrunk

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Grid
from napari_lacpattern.slide.formats import file_of, find_slides, is_whole_slide, scenes_of
from napari_lacpattern.slide.slide import Slide, UnreadError
from napari_lacpattern.slide.tissue import find_tissue

PIXELS = np.full((800, 1120, 3), samples.GLASS, np.uint8)
PIXELS[80:720, 160:800] = samples.stained((640, 640))
OTHER = samples.stained((400, 640), 1)


def error_of(slide, pixels=PIXELS, downsample=1):
    expected = shrunk(pixels, downsample)
    return np.abs(
        slide.read_scaled(Box.of(expected.shape), downsample) - expected.astype(int)
    ).mean()


def test_each_scene_is_a_slide(tmp_path):
    path = files.write_ome(tmp_path / "a.ome.tif", ("one", OTHER, 0.5), ("two", PIXELS, 0.25))
    second = tmp_path / "a.ome.tif#2"
    assert find_slides([tmp_path]) == find_slides([path]) == scenes_of(second) == [path, second]
    assert find_slides([second]) == [second] and file_of(second) == path
    assert (Slide(path).mpp, Slide(second).mpp) == (0.5, 0.25)
    assert error_of(Slide(path), OTHER) == error_of(Slide(second)) == 0
    with pytest.raises(UserError, match="#3: no such scene"):
        Slide(f"{path}#3")
    tifffile.imwrite(second, OTHER)
    assert file_of(second) == second and error_of(Slide(second), OTHER) == 0


@pytest.mark.parametrize("second", [OTHER, PIXELS[::-1]], ids=["smaller", "same size"])
def test_pages_of_a_plain_tiff_are_scenes(tmp_path, second):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as tiff:
        for pixels in [PIXELS, second]:
            tiff.write(pixels, metadata=None, **TILED)
    first, other = map(Slide, scenes_of(path))
    assert error_of(first) == error_of(other, second) == 0


@pytest.mark.parametrize(
    ("first", "is_said"),
    [
        (("Macro image", np.tile(OTHER, (3, 3, 1)), None), False),
        (("Image0", shrunk(PIXELS, 2), 1), False),
        (("Image0", np.tile(OTHER, (3, 3, 1)), 25), True),
    ],
    ids=["named", "reduced copy", "coarse"],
)
def test_the_scan_is_chosen_over_a_picture_before_it(tmp_path, first, is_said):
    path = files.write_ome(tmp_path / "a.ome.tif", first, ("Image1", PIXELS, 0.5))
    slide = Slide(path)
    assert scenes_of(path) == [path] and is_whole_slide(path)
    assert slide.mpp == 0.5 and error_of(slide) == 0 and bool(slide.left_out) == is_said


def test_one_focal_plane_is_read_and_the_others_are_named(tmp_path):
    stack = np.stack([PIXELS // 2, PIXELS, PIXELS // 3])
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, metadata={"axes": "ZYXS"}, **TILED)
    slide = Slide(tmp_path / "a.ome.tif")
    assert error_of(slide) == 0 and slide.left_out == ("2 of 3 focal planes",)


def test_folders_are_searched_to_the_bottom(tmp_path):
    (deep := tmp_path / "b/c").mkdir(parents=True)
    (deep / "back").symlink_to(tmp_path)
    (other_format := tmp_path / "b/scan.czi").touch()
    latin = samples.write_slide(deep / os.fsdecode(b"M\xfcller.svs"), OTHER)
    files.write_dicom(tmp_path / "d", OTHER)
    for number, file in enumerate(sorted((tmp_path / "d").iterdir())):
        file.rename(file.with_name(f"1.2.{number}"))
    assert find_slides([tmp_path]) == [other_format, latin, tmp_path / "d/1.2.0"]
    assert Slide(latin).width == Slide(tmp_path / "d/1.2.0").width == 640


@pytest.mark.parametrize(
    "options",
    [
        {"rowsperstrip": 800},
        {"rowsperstrip": 48, "compression": "lzw", "predictor": True},
        {"tile": (64, 256)},
        {"tile": (128, 128), "planarconfig": "separate", "compression": "zlib"},
        {"rowsperstrip": 33, "planarconfig": "separate"},
        {"tile": (128, 128), "photometric": "minisblack", "metadata": {"axes": "CYX"}},
    ],
    ids=str,
)
def test_any_arrangement_of_the_samples_gives_the_same_pixels(tmp_path, options):
    is_apart = "planarconfig" in options or "metadata" in options
    data = np.moveaxis(PIXELS, 2, 0) if is_apart else PIXELS
    tifffile.imwrite(tmp_path / "a.ome.tif", data, **{"photometric": "rgb"} | options)
    slide, box = Slide(tmp_path / "a.ome.tif"), Box(131, 207, 700, 1033)
    assert np.array_equal(slide.read_scaled(box, 1), PIXELS[box.slices]) and error_of(slide) == 0


def test_padded_dicom_levels_take_their_scale_from_their_spacing(tmp_path):
    slide = Slide(files.write_dicom(tmp_path, PIXELS))
    assert slide.downsamples == [1, 2, 4] and error_of(slide, downsample=4) < 2


@pytest.mark.parametrize("maker", ["generic", "aperio", "philips"])
def test_padded_tiff_levels_are_not_stretched(tmp_path, maker):
    spacing = '<Attribute Name="DICOM_PIXEL_SPACING">"{0}" "{0}"</Attribute>'
    levels = [f'<DataObject ObjectType="PixelDataRepresentation">{spacing}</DataObject>'] * 2
    philips = (
        '<DataObject ObjectType="DPUfsImport"><Attribute>'
        f"{levels[0].format(0.001)}{levels[1].format(0.004)}</Attribute></DataObject>"
    )
    said = {
        "generic": {},
        "aperio": {"description": "Aperio Image Library\n|MPP = 1"},
        "philips": {"description": philips, "software": "Philips DP v1.0"},
    }[maker] | {"metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for factor in (1, 4):
            if maker == "generic":
                said |= {"resolution": (1e4 / factor,) * 2, "resolutionunit": "centimeter"}
                said |= {"subfiletype": int(factor > 1)}
            tiff.write(padded(shrunk(PIXELS, factor)), **said, **TILED)
            if maker == "aperio" and factor == 1:
                tiff.write(shrunk(PIXELS, 16), **said)
    slide = Slide(tmp_path / "a.tif")
    assert (slide.mpp, slide.downsamples) == (1, [1, 4]) and error_of(slide, downsample=4) == 0
    files.empty_tile(slide.path, -1, 3)
    assert error_of(Slide(slide.path), downsample=4) < 0.5


def test_leica_regions_lie_where_they_were_scanned(tmp_path):
    slide = Slide(files.write_leica(tmp_path / "a.scn", OTHER))
    assert slide.mpp == 1 and slide.reader.scan_origin_px == (100, 50)
    assert np.array_equal(slide.read(Box.of(OTHER.shape, 50, 100), 1), OTHER)


def test_an_empty_tile_of_a_coarse_level_is_drawn_from_a_finer_one(tmp_path):
    path = samples.write_slide(tmp_path / "a.svs", PIXELS, downsamples=(1, 2, 4))
    for page in (2, 3):
        files.empty_tile(path, page, 0)
    assert error_of(Slide(path), downsample=4) < 0.5


def test_an_empty_tile_is_unread_where_a_coarser_level_shows_tissue(tmp_path):
    path = samples.write_slide(tmp_path / "a.svs", PIXELS)
    for index in (4, 6):
        files.empty_tile(path, 0, index)
    slide = Slide(path)
    assert (slide.read(Box(0, 1030, 9, 1039), 1) == 255).all()
    with pytest.raises(UnreadError, match="a tile with tissue is missing"):
        slide.read(Box(300, 300, 309, 309), 1)


@pytest.mark.parametrize(
    "options",
    [{}, {"rowsperstrip": 16}, {"tile": (128, 128)}, {"tile": (128, 128), "compression": "jpeg"}],
    ids=str,
)
def test_the_rest_of_a_half_copied_file_is_unread(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", PIXELS, **options)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    slide = Slide(path, 4)
    mask, read_whole = find_tissue(slide, Grid.for_map(slide.extent))
    assert not read_whole and mask[40:360, 80:400].all() and not mask[:30].any()


def test_a_half_copied_dicom_file_is_refused(tmp_path):
    path = files.write_dicom(tmp_path, PIXELS, [1])
    with path.open("ab") as file:
        file.truncate(path.stat().st_size // 2)
        file.truncate(PIXELS.size)
    with pytest.raises(UserError, match="copied only in part"):
        Slide(path)


@pytest.mark.parametrize("options", [{}, {"tile": (128, 128)}], ids=str)
def test_a_black_margin_is_no_sign_of_a_half_copied_file(tmp_path, options):
    pixels = PIXELS.copy()
    pixels[:, 850:] = 0
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    assert (Slide(tmp_path / "a.tif").read_scaled(Box(700, 900, 800, 1120), 1) == 255).all()


@pytest.mark.parametrize("compression", ["jpeg2000", "zlib"])
def test_ycbcr_that_is_tagged_as_rgb_is_converted(tmp_path, compression):
    ycbcr = cv2.cvtColor(PIXELS, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]
    tifffile.imwrite(tmp_path / "a.tif", ycbcr, **TILED | {"compression": compression})
    assert error_of(Slide(tmp_path / "a.tif")) < 1


@pytest.mark.parametrize(
    "name",
    [
        "control.tif",
        "two-scenes.ome.tif",
        "macro-first.ome.tif",
        "overview-first.ome.tif",
        "nested",
        "dicom-padded",
        "empty-tile.svs",
        "vips-jpeg2000.tif",
        "ycbcr-tagged-rgb.tif",
        "ventana.tif",
        "motic.svs",
        "planar-rgb.ome.tif",
        "z-stack.svs",
        "faded-15.tif",
        "tinted-glass.tif",
    ],
)
def test_one_biopsy_in_many_awkward_files(shared_data, name):
    mm2 = 0
    for slide in map(Slide, find_slides([shared_data / "awkward" / name])):
        grid = Grid.for_map(slide.extent)
        mm2 += find_tissue(slide, grid).mask.sum() * grid.cell_mm2
        assert slide.mpp == pytest.approx(2.104)
    assert mm2 == pytest.approx(4.3, rel=0.05)


def test_overlapping_tiles_are_stitched(shared_data):
    slide = Slide(shared_data / "awkward/ventana-overlap.tif")
    assert (slide.width, slide.height, slide.mpp) == (1880, 1880, pytest.approx(0.465))
