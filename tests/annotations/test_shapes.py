import numpy as np
import pytest
import shapely

from napari_lacpattern.annotations.shapes import enclosed_by

SQUARE = [(0, 0), (10, 0), (10, 10), (0, 10)]


@pytest.mark.parametrize(
    ("outline", "area"),
    [
        pytest.param(SQUARE, 100, id="open"),
        pytest.param(SQUARE * 2, 100, id="traced twice"),
        pytest.param([(0, 0), (10, 10), (10, 0), (0, 10)], 50, id="bow tie"),
        pytest.param([*SQUARE[:3], (2, 10), (2, 2), (8, 2), (8, 8), (0, 8)], 96, id="loop"),
        pytest.param([*SQUARE, (0, 0), (2, 2), (2, 8), (8, 8), (8, 2), (2, 2)], 64, id="keyhole"),
        pytest.param([*SQUARE, (-5, 15), (0, 10)], 100, id="spike"),
        pytest.param([(0, 0), (5, 5), (9, 9)], 0, id="straight"),
        pytest.param([(1, 1)] * 4, 0, id="one point"),
        pytest.param(SQUARE[:2], 0, id="two points"),
    ],
)
def test_outlines_are_repaired(outline, area):
    region = enclosed_by(np.array(outline, dtype=float))
    assert region.is_valid
    assert region.area == pytest.approx(area)
    assert region.is_empty == (area == 0)


def test_no_lobe_of_a_tangle_is_lost():
    random = np.random.default_rng(0)
    for _ in range(200):
        outline = random.integers(0, 20, (random.integers(4, 30), 2)).astype(float)
        probes = random.uniform(0, 20, (300, 2))
        sights = outline @ [1, 1j] - (probes @ [1, 1j])[:, None]
        turns = np.angle(np.roll(sights, -1, axis=1) / sights).sum(axis=1) / (2 * np.pi)
        region = enclosed_by(outline)
        assert region.is_valid
        np.testing.assert_array_equal(shapely.contains_xy(region, probes), turns.round() != 0)
