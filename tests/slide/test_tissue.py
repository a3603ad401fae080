import cv2
import numpy as np
import pytest
import samples

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Grid
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.slide.tissue import find_tissue, territory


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


def test_any_file_of_a_dicom_set_is_the_same_slide(shared_data):
    assert len({Slide(file).fingerprint for file in (shared_data / "slides/dicom").iterdir()}) == 1
