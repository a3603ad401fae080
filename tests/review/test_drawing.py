import numpy as np
import pytest

from napari_lacpattern.review import drawing


@pytest.mark.parametrize("times", [2, 4, 5, 32])
def test_every_cell_shows_its_own_class_at_its_centre(times):
    cells = np.random.default_rng(0).integers(0, 11, (30, 40), np.uint8)
    cells[5:20, 5:20] = 3
    cells[12, 12] = 5
    large = drawing.smoothed(cells, times)
    assert np.array_equal(large[times // 2 :: times, times // 2 :: times], cells)


def test_a_staircase_becomes_a_straight_line():
    cells = np.tri(40, dtype=np.uint8) * 2 + 1
    rows = slice(10 * 32, 30 * 32)

    def wobble(large):
        return np.ptp((large[rows] == 3).sum(axis=1) - np.arange(rows.start, rows.stop))

    assert wobble(drawing.enlarged(cells, 32)) == 31
    assert wobble(drawing.smoothed(cells, 32)) <= 3


def test_a_part_is_drawn_as_it_is_in_the_whole():
    cells = np.random.default_rng(1).integers(0, 4, (10, 10), np.uint8).repeat(3, 0).repeat(3, 1)
    margin = 8 * drawing.REACH
    part = drawing.smoothed(cells[7:23, 7:23], 8)[margin:-margin, margin:-margin]
    where = slice(56 + margin, 184 - margin)
    assert np.array_equal(part, drawing.smoothed(cells, 8)[where, where])
