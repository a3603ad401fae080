from pathlib import Path

import numpy as np
import openslide
import pytest
import tiffslide
from scipy import ndimage

from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.synthetic import DrawnSlide, draw_slide

SMALL = (2048, 1536)


@pytest.fixture(scope="module")
def drawn() -> DrawnSlide:
    return draw_slide(0, size_um=SMALL)


@pytest.mark.parametrize(("seed", "size"), [(1, SMALL), (2, SMALL), (3, (1025, 1403))])
def test_one_piece_of_tissue_holds_every_pattern_and_one_predominates(
    seed: int, size: tuple[int, int]
) -> None:
    slide = draw_slide(seed, size_um=size)
    assert slide.pixels.shape == (*slide.truth.shape, 3) == (size[1], size[0], 3)
    assert ndimage.label(slide.truth)[1] == 1
    areas = slide.areas_mm2
    assert set(areas) == {*PATTERNS, Label.NON_TUMOUR}
    assert sum(areas.values()) == pytest.approx(np.count_nonzero(slide.truth) / 1e6)
    assert all(
        ndimage.label(slide.truth == pattern, np.ones((3, 3)))[1] <= 3 for pattern in PATTERNS
    )
    ranked = sorted(areas[pattern] for pattern in PATTERNS)
    assert ranked[0] > 0.05 * sum(ranked)
    assert ranked[-1] > 2 * ranked[-2]


def test_glass_has_a_caption_but_no_colour(drawn: DrawnSlide) -> None:
    glass = drawn.pixels[~ndimage.maximum_filter(drawn.truth > 0, 17)]
    assert not np.ptp(glass, axis=1).any()
    assert glass.min() < 200 < np.median(glass)


def test_air_spaces_belong_to_their_territory(drawn: DrawnSlide) -> None:
    white = drawn.pixels.min(axis=2) > 235
    assert white[drawn.truth == Label.NON_TUMOUR].mean() > 0.5
    assert white[drawn.truth == Label.LEPIDIC].mean() > 0.3
    assert white[drawn.truth == Label.SOLID].mean() < 0.01


def test_stain_shift_changes_only_the_colour_of_tissue(drawn: DrawnSlide) -> None:
    shifted = draw_slide(0, size_um=SMALL, stain_shift=1)
    assert np.array_equal(shifted.truth, drawn.truth)
    change = np.abs(shifted.pixels.astype(int) - drawn.pixels).max(axis=2)
    assert not change[~ndimage.maximum_filter(drawn.truth > 0, 17)].any()
    assert change[drawn.pixels.min(axis=2) < 200].mean() > 20
    red, green, blue = shifted.pixels[drawn.truth == Label.ACINAR].mean(axis=0)
    assert green < min(red, blue)


@pytest.mark.parametrize("reader", [openslide.OpenSlide, tiffslide.TiffSlide])
def test_both_readers_open_the_saved_slide(drawn: DrawnSlide, reader: type, tmp_path: Path) -> None:
    drawn.save(tmp_path / "drawn.svs")
    prefix = reader.__name__.lower()
    with reader(tmp_path / "drawn.svs") as slide:
        assert slide.dimensions == SMALL
        assert tuple(slide.level_downsamples) == (1, 4, 16)
        assert float(slide.properties[f"{prefix}.mpp-x"]) == 1.0
        assert "|Synthetic = napari-lacpattern" in slide.properties[f"{prefix}.comment"]
        read = np.asarray(slide.read_region((700, 600), 0, (400, 300)).convert("RGB"), int)
    assert np.abs(read - drawn.pixels[600:900, 700:1100]).mean() < 8


def test_the_same_seed_gives_the_same_file(drawn: DrawnSlide, tmp_path: Path) -> None:
    drawn.save(tmp_path / "a.svs")
    draw_slide(0, size_um=SMALL).save(tmp_path / "b.svs")
    assert (tmp_path / "a.svs").read_bytes() == (tmp_path / "b.svs").read_bytes()


def test_impossible_arguments_are_refused() -> None:
    with pytest.raises(ValueError, match="size_um"):
        draw_slide(0, size_um=(2048, 100))
    with pytest.raises(ValueError, match="stain_shift"):
        draw_slide(0, stain_shift=1.5)
