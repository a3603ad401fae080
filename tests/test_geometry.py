import numpy as np
import pytest
import shapely
from hypothesis import assume, given
from hypothesis import strategies as st

from napari_lacpattern.geometry import MAX_CELLS_A_SIDE, Box, Grid, Patch, Rect

GRID = Grid(8.0, (40, 50))
points = st.tuples(st.floats(-80, 480), st.floats(-80, 400))
boxes = st.builds(
    Box.of,
    st.tuples(st.integers(0, 30), st.integers(0, 30)),
    st.integers(-9, 30),
    st.integers(-9, 30),
)
CENTRES = shapely.points(*(np.indices(GRID.shape)[::-1] + 0.5) * 8)


def on_grid(patch):
    mask = np.zeros(GRID.shape, bool)
    mask[patch.box.slices] = patch.mask
    return mask


def cells_of(box):
    return {(r, c) for r in range(box.top, box.bottom) for c in range(box.left, box.right)}


@given(boxes, boxes)
def test_clipping_is_intersection(one, other):
    assert cells_of(one.clipped(other)) == cells_of(one) & cells_of(other)


@given(boxes, st.integers(1, 12))
def test_tiles_cover_a_box_once(box, side):
    assert sorted(cell for tile in box.tiles(side) for cell in cells_of(tile)) == sorted(
        cells_of(box)
    )


@given(st.lists(points, min_size=3, max_size=7))
def test_a_polygon_takes_the_cells_whose_centres_are_inside(outline):
    polygon = shapely.Polygon(outline)
    assume(polygon.is_valid)
    clear_of_the_edge = shapely.distance(CENTRES, polygon.exterior) > 1e-6
    wrong = on_grid(GRID.polygon(outline)) != shapely.contains(polygon, CENTRES)
    assert not (wrong & clear_of_the_edge).any()


def test_a_lasso_that_goes_round_twice_has_no_hole():
    square = [(80, 80), (160, 80), (160, 160), (80, 160)]
    assert GRID.polygon(square * 2).mask.sum() == 100


@given(st.lists(points, min_size=1, max_size=4), st.floats(4, 60))
def test_a_stroke_is_as_wide_as_the_brush_to_within_a_cell(path, radius):
    distance = shapely.distance(CENTRES, shapely.LineString([path[0], *path]))
    painted = on_grid(GRID.stroke(path, radius))
    assert painted[distance < radius - 12].all()
    assert not painted[distance > radius + 12].any()


def test_gestures_off_the_slide_are_empty():
    assert not GRID.stroke([(-500, -500)], 20)
    assert not GRID.polygon([(900, 0), (990, 0), (990, 90)])
    assert GRID.box_at((-1, 5)).is_empty
    assert not Patch.trimmed(Box(0, 0, 2, 2), np.zeros((2, 2), bool))


@pytest.mark.parametrize(("width_mm", "cell_um"), [(25, 8), (65, 8), (131.072, 16)])
def test_the_map_is_coarser_only_to_stay_within_the_limit(width_mm, cell_um):
    grid = Grid.for_map(Rect(0, 0, width_mm * 1000, 9000))
    assert grid.cell_um == cell_um
    assert max(grid.shape) <= MAX_CELLS_A_SIDE
