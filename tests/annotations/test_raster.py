import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import MultiPolygon, box

from napari_lacpattern.annotations.raster import to_mask, to_region


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    seed=st.integers(0, 2**32),
    shape=st.tuples(st.integers(1, 24), st.integers(1, 24)),
    density=st.sampled_from([0, 0.2, 0.5, 0.65, 0.85, 1]),
    cell_px=st.sampled_from([1, 16, 0.3, 31.746031746]),
)
def test_a_mask_survives_as_valid_outlines(seed, shape, density, cell_px):
    mask = np.random.default_rng(seed).random(shape) < density
    region = to_region(mask, cell_px)
    assert isinstance(region, MultiPolygon)
    assert region.is_valid, shapely.is_valid_reason(region)
    assert region.area == pytest.approx(mask.sum() * cell_px**2, rel=1e-12)
    np.testing.assert_array_equal(to_mask(region, shape, cell_px), mask)
    for ring in shapely.get_rings(shapely.get_parts(region)):
        horizontal = np.diff(shapely.get_coordinates(ring)[:, 1]) == 0
        assert (horizontal != np.roll(horizontal, 1)).all(), "a vertex that is no corner"


def test_x_is_the_column():
    mask = np.zeros((4, 6), dtype=bool)
    mask[1, 3:5] = True
    assert to_region(mask, 10).equals(box(30, 10, 50, 20))


@pytest.mark.parametrize("seed", range(5))
def test_cells_are_those_whose_centre_is_inside_also_where_the_region_overhangs(seed):
    centres = np.random.default_rng(seed).uniform(-30, 180, (40, 2))
    region = shapely.multipoints(centres).buffer(17)
    y, x = (np.indices((40, 55)) + 0.5) * 2.7
    np.testing.assert_array_equal(to_mask(region, (40, 55), 2.7), shapely.contains_xy(region, x, y))


def test_neighbours_share_no_cell_and_leave_none():
    above = shapely.Polygon([(0, 0), (8, 0), (8, 8)])
    below = shapely.Polygon([(0, 0), (8, 8), (0, 8)])
    assert (to_mask(above, (8, 8), 1) ^ to_mask(below, (8, 8), 1)).all()


@pytest.mark.parametrize("region", [MultiPolygon(), box(-9, -9, -1, 99), box(50, 0, 60, 9)])
def test_a_region_elsewhere_gives_an_empty_mask(region):
    np.testing.assert_array_equal(to_mask(region, (3, 4), 2), np.zeros((3, 4), dtype=bool))
