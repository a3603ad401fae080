import hashlib

import cv2
import numpy as np
import pytest
import samples
from PIL import Image

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Grid
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.slide.tissue import find_tissue, territory
from napari_lacpattern.synthetic.staining import GLASS


def tissue_of(path, mpp=None):
    slide = Slide(path, mpp)
    grid = Grid.for_map(slide.extent)
    return find_tissue(slide, grid), grid


def test_air_spaces_between_thin_walls_are_tissue(drawn, drawn_path):
    (mask, _), _ = tissue_of(drawn_path)
    truth = drawn.truth[4::8, 4::8] > 0
    assert mask[truth].mean() > 0.995
    assert mask.sum() < 1.03 * truth.sum()


@pytest.mark.parametrize("glass", [(243, 243, 243), (205, 205, 205), (238, 228, 240)])
def test_glass_and_pen_are_not(glass):
    overview = np.full((300, 400, 3), glass, np.uint8)
    overview[100:200, 100:200] = samples.stained((100, 100))
    for radius, ink in [(90, (20, 20, 25)), (110, (30, 80, 190)), (130, (30, 150, 90))]:
        cv2.circle(overview, (150, 150), radius, ink, 10)
    assert territory(overview, 8).sum() == pytest.approx(100 * 100, rel=0.02)


def test_a_crop_with_no_glass_is_all_tissue():
    assert territory(samples.stained((60, 60)), 8).all()


def test_what_cannot_be_read_is_not_taken_for_glass(tmp_path):
    path = samples.block_slide(tmp_path / "a.svs", mpp=4.0, downsamples=(1,))
    samples.damage_tile(path, 4)
    (mask, read_whole), _ = tissue_of(path)
    assert not read_whole
    assert mask[:100, 520:].all() and not mask[300:, 520:].any()


def test_real_aerated_lung_is_kept(shared_data):
    (mask, _), _ = tissue_of(shared_data / "wsss4luad/test/images/test-68.jpg", 1)
    assert mask.mean() > 0.97


@pytest.mark.parametrize(
    ("name", "mpp", "mm2"),
    [
        ("lung-biopsy.svs", None, 4.0),
        ("CMU-1-Small-Region.svs", None, 0.69),
        ("CMU-1-Small-Region.jpeg.tiff", "0,499", 0.69),
        ("dicom/*.dcm", None, 0.69),
        ("tcga-cr-7395-01a-01-ts1.svs", 4, 164),
    ],
)
def test_real_slides(shared_data, name, mpp, mm2):
    (mask, _), grid = tissue_of(next((shared_data / "slides").glob(name)), mpp)
    assert mask.sum() * grid.cell_mm2 == pytest.approx(mm2, rel=0.1)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("fluorescence.ndpi", "not a brightfield slide"),
        ("mrxs-damaged/Mirax2-Fluorescence-1.mrxs", "OpenSlide"),
        ("CMU-1-Small-Region.jpeg.tiff", "implausible pixel size"),
        ("boxes.tiff", "implausible pixel size"),
        ("bfconvert-jpeg.ome.tiff", "no pixel size"),
        ("tcga-cr-7395-01a-01-ts1.svs", "no pixel size"),
    ],
)
def test_real_slides_that_are_refused(shared_data, name, cause):
    with pytest.raises(UserError, match=cause):
        tissue_of(shared_data / "slides" / name)


@pytest.fixture(scope="module")
def overview(drawn):
    return cv2.resize(drawn.pixels, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)


def restained(pixels, dye, glass):
    return np.round((pixels / GLASS).clip(0, 1.02) ** dye * glass).clip(0, 255).astype(np.uint8)


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.mark.parametrize(
    ("dye", "glass"),
    [
        (0.15, (244, 244, 244)),
        (0.15, (255, 255, 255)),
        (1, (196, 182, 188)),
        (1, (240, 225, 180)),
        (0.3, (200, 215, 235)),
    ],
)
def test_fading_and_tint_leave_the_mask_as_it_was(overview, dye, glass):
    assert overlap(territory(restained(overview, dye, glass), 8), territory(overview, 8)) > 0.97


def test_tinted_glass_is_found_among_white_where_nothing_was_scanned(overview):
    margin = [(0, 400), (0, 0), (0, 0)]
    padded = np.pad(restained(overview, 1, (196, 182, 188)), margin, constant_values=255)
    assert overlap(territory(padded, 8), np.pad(territory(overview, 8), margin[:2])) > 0.97


def test_a_tint_that_deepens_across_the_slide_is_no_tissue(overview):
    wide = np.pad(overview, [(0, 0), (0, 400), (0, 0)], constant_values=GLASS)
    tinted = (wide * np.linspace((1, 1, 1), (0.8, 0.72, 0.76), wide.shape[1])).astype(np.uint8)
    assert overlap(territory(tinted, 8), territory(wide, 8)) > 0.97


def grainy(colour, shape):
    grain = np.random.default_rng(0).normal(size=(*shape, 1)) * (8, 14, 12)
    return np.clip(colour + grain, 0, 255).astype(np.uint8)


@pytest.mark.parametrize("ink", [(200, 30, 40), (230, 60, 90), (130, 40, 160), (60, 60, 160)])
def test_pen_of_a_stains_colour_is_no_tissue_but_blood_is(ink):
    picture = np.full((400, 500, 3), GLASS, np.uint8)
    picture[100:250, 100:250] = samples.stained((150, 150))
    picture[150:170, 100:240] = grainy((200, 50, 70), (20, 140))
    picture[300:360, 400:460] = grainy((200, 50, 70), (60, 60))
    tissue = (picture != GLASS).any(axis=2)
    cv2.circle(picture, (175, 175), 150, ink, 14)
    cv2.circle(picture, (440, 60), 16, ink, -1)
    assert overlap(territory(picture, 8), tissue) > 0.98


@pytest.mark.parametrize(
    ("eosin", "nuclei"), [((225, 140, 160), (170, 110, 135)), ((225, 105, 210), (150, 70, 180))]
)
def test_a_core_biopsy_of_an_unusual_hue_is_no_stroke_of_pen(eosin, nuclei):
    picture = np.full((200, 600, 3), GLASS, np.uint8)
    picture[70:130, 50:550] = grainy(eosin, (60, 500))
    picture[70:130, 50:100] = grainy(nuclei, (60, 50))
    assert territory(picture, 8)[70:130, 50:550].mean() > 0.99


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rgb: rgb[..., [1, 1, 1]], "pink or purple"),
        (lambda rgb: rgb[..., [1, 0, 2]], "pink or purple"),
        (lambda rgb: restained(rgb, 1, (250, 130, 200)), "its background"),
    ],
    ids=["grey", "green", "pink glass"],
)
def test_what_is_not_h_and_e_on_glass_is_refused(tmp_path, overview, spoil, cause):
    path = samples.write_slide(tmp_path / "a.svs", np.ascontiguousarray(spoil(overview)), 8)
    with pytest.raises(UserError, match=f"a.svs: .*H&E.*{cause}"):
        tissue_of(path)


def test_bare_glass_has_no_tissue(tmp_path):
    path = samples.write_slide(tmp_path / "a.svs", np.full((300, 300, 3), (196, 182, 188), "u1"), 8)
    assert not tissue_of(path)[0].mask.any()


@pytest.mark.parametrize(
    ("name", "mpp", "digest"),
    [
        ("faded-15.tif", None, "5f08d0b1f1b5"),
        ("pale.png", 8, "966916f704a1"),
        ("red-pen.png", 8, "bb642208b076"),
    ],
)
def test_the_first_mask_never_changes(shared_data, name, mpp, digest):
    """The digests are of the masks that version 0.1 gave."""
    slide = Slide(shared_data / "awkward" / name, mpp)
    mask = find_tissue(slide, Grid.for_map(slide.extent), version=1).mask
    assert hashlib.sha256(mask.tobytes()).hexdigest()[:12] == digest


def test_real_thumbnails(shared_data):
    pale, band, pen = (
        tissue_of(shared_data / f"awkward/{name}.png", 8)[0].mask
        for name in ["pale", "grey-band", "red-pen"]
    )
    assert pale[250:380, 100:520].mean() > 0.97 and not pale[490:].any()
    assert band[:60, :500].mean() < 0.02 and band[200:350, 400:700].all()
    inked = cv2.imread(str(shared_data / "awkward/red-pen-mask.png"))[..., 0] > 0
    assert pen[:620, :130][inked[:620, :130]].mean() < 0.02 and pen[250:650, 300:700].all()


def test_real_crops_with_no_glass_stay_tissue_when_they_fade(shared_data):
    for path in sorted((shared_data / "luad-regions").glob("*g")):
        slide = Slide(path, 0.45)
        overview = slide.read(Box.of(slide.shape_at(8 / 0.45)), 8)
        assert territory(overview, 8).mean() > 0.99
        assert territory(restained(overview, 0.2, GLASS), 8).mean() > 0.95


def test_grey_stroma_beside_vivid_tumour_is_tissue(shared_data):
    overview = np.full((300, 420, 3), samples.GLASS, np.uint8)
    for left, name in ((20, "a"), (148, "c"), (276, "b")):
        region = Image.open(shared_data / f"luad-regions/region-{name}.jpg")
        overview[80:208, left : left + 128] = region.resize((128, 128))
    assert territory(overview, 8)[82:206, 150:274].mean() > 0.97
