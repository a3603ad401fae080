import shutil

import numpy as np
import pytest
import samples
import slide_files as files
import tifffile
from PIL import Image

from napari_lacpattern.errors import UserError
from napari_lacpattern.slide.reader import file_fingerprint
from napari_lacpattern.slide.slide import Slide

PIXELS, OTHER = samples.stained((512, 640), 1), samples.stained((512, 640), 2)


def aperio(path, pixels, name):
    samples.write_slide(path, pixels, extra=f"|Patient = {name}")
    label = samples.stained((60, 10 * len(name)))
    tifffile.imwrite(path, label, append="force", description="label", metadata=None)
    return path


def jpeg(path, pixels, name):
    Image.fromarray(pixels).save(path, comment=name)
    return path


WRITERS = {
    "svs": aperio,
    "ome.tif": lambda path, pixels, name: files.write_ome(
        path, *[("label", OTHER, None)] * (name != "X"), (name, pixels, 1)
    ),
    "dcm": lambda path, pixels, name: files.write_dicom(
        path, pixels, patient=name, offsets=name == "X"
    ),
    "mrxs": files.write_mirax,
    "scn": files.write_leica,
    "jpg": jpeg,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_identity_follows_the_pixels_and_nothing_else(tmp_path, suffix):
    named, anonymous, other = (
        Slide(WRITERS[suffix](tmp_path / f"{number}.{suffix}", pixels, name))
        for number, (pixels, name) in enumerate([(PIXELS, "Smith"), (PIXELS, "X"), (OTHER, "X")])
    )
    assert named.identity == anonymous.identity != other.identity
    assert len(bytes.fromhex(named.identity)) == 16


@pytest.mark.parametrize("compression", [None, "jpeg"])
def test_large_slides_that_are_nearly_all_the_same_glass_differ(tmp_path, compression):
    pixels, found = np.full((5000, 5000, 3), samples.GLASS, np.uint8), set()
    for seed in range(2):
        pixels[3100:3150, 1700:1750] = samples.stained((50, 50), seed)
        tifffile.imwrite(tmp_path / "a.tif", pixels, tile=(256, 256), compression=compression)
        with Slide(tmp_path / "a.tif") as slide:
            found.add(slide.identity)
    assert len(found) == 2


def test_identity_never_changes(tmp_path):
    pixels = (np.arange(300 * 400 * 3) % 251).astype(np.uint8).reshape(300, 400, 3)
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    assert Slide(tmp_path / "a.tif").identity == "bde7829c23a05edbc0ea8bb2e60f38c3"


def test_a_dicom_set_is_one_slide_but_its_small_level_alone_is_another(tmp_path):
    small = files.write_dicom(tmp_path / "whole", PIXELS)
    (whole,) = {Slide(file).identity for file in small.parent.iterdir()}
    assert Slide(shutil.copy(small, tmp_path)).identity != whole


@pytest.mark.parametrize("other", [OTHER, OTHER[:256, :384]], ids=["same size", "smaller"])
def test_two_scans_with_one_series_uid_in_one_folder_are_never_mixed(tmp_path, other):
    files.write_dicom(tmp_path, PIXELS, [1])
    with pytest.raises(UserError, match="share one series UID"):
        Slide(files.write_dicom(tmp_path, other, [1], prefix="other"))


def test_only_the_image_that_was_read_before_has_a_released_fingerprint(tmp_path):
    two = files.write_ome(tmp_path / "two.ome.tif", ("a", PIXELS, 1), ("b", OTHER, 1))
    late = files.write_ome(tmp_path / "late.ome.tif", ("macro", OTHER, 30), ("scan", PIXELS, 1))
    assert Slide(two).released_fingerprint == file_fingerprint(two)
    assert Slide(f"{two}#2").released_fingerprint is Slide(late).released_fingerprint is None


@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [
        ("dicom-padded/level-4.dcm", "e6c7fc2808d614e29798f4bdd0ea6d4e"),
        ("planar-rgb.ome.tif", "2fb4ec7a326723dfb00c095c7439fa92"),
        ("ventana.tif", "cd431c67aeb7edddc8882a096a9d48f8"),
        ("ventana-overlap.tif", None),
    ],
)
def test_released_fingerprints_of_public_files(shared_data, name, fingerprint):
    assert Slide(shared_data / "awkward" / name).released_fingerprint == fingerprint
