import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.measure import label as numbered

from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Box
from napari_lacpattern.inference.cells import State
from napari_lacpattern.inference.pieces import sift

SMALLEST = {Label.SOLID: 230, Label.LEPIDIC: 775}
SHAPE = (150, 190)


def blotches(random):
    planes = cv2.resize(random.normal(size=(12, 24, 3)), SHAPE[::-1], interpolation=cv2.INTER_CUBIC)
    return np.array([Label.SOLID, Label.LEPIDIC, Label.ACINAR], np.uint8)[planes.argmax(2)]


def on_the_whole(labels, tissue):
    kept = labels.copy()
    for label, least in SMALLEST.items():
        pieces = numbered((labels == label) & tissue)
        kept[(pieces > 0) & (np.bincount(pieces.ravel())[pieces] < least)] = Label.NON_TUMOUR
    return kept


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(13, 90))
def test_any_order_of_blocks_gives_what_the_whole_map_does(seed, side):
    random = np.random.default_rng(seed)
    first, final, tissue = blotches(random), blotches(random), blotches(random) != Label.ACINAR
    first[30], final[:, 77] = Label.LEPIDIC, Label.SOLID  # Thin pieces that leave every window.
    voted = np.full(SHAPE, State.WAITING)
    cells, boxes = voted.copy(), list(Box.of(SHAPE).tiles(side))
    for labels, state in ((first, State.PROVISIONAL), (final, State.FINAL)):
        for index in random.permutation(len(boxes)):
            voted[boxes[index].slices] = labels[boxes[index].slices] | state
            before = cells.copy()
            window = sift(voted, cells, tissue, tissue, boxes[index], SMALLEST)
            before[window.slices] = cells[window.slices]
            assert np.array_equal(before, cells)
        assert np.array_equal(cells, on_the_whole(labels, tissue) | state)


def test_a_piece_stays_while_it_may_go_on_in_tissue_that_is_not_analysed():
    tissue, voted = np.ones(SHAPE, bool), np.full(SHAPE, State.WAITING)
    voted[:, :50] = State.FINAL | Label.ACINAR
    voted[10:15, 10:15] = voted[10:15, 45:50] = State.FINAL | Label.SOLID
    sift(voted, cells := voted.copy(), tissue, tissue, Box.of(SHAPE), SMALLEST)
    assert (cells[12, 12] & 15, cells[12, 47] & 15) == (Label.NON_TUMOUR, Label.SOLID)
