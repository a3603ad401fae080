import numpy as np
import pytest
import samples
from scipy.spatial import KDTree

from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.inference.cells import LABEL_BITS, State
from napari_lacpattern.inference.queue import Queue
from napari_lacpattern.inference.sampling import SAMPLE_BLOCKS, even_order, hilbert_path
from napari_lacpattern.models.model import load_model
from napari_lacpattern.report.estimate import estimate, outlook
from napari_lacpattern.report.measures import SlideMeasures, measure
from napari_lacpattern.report.report import make_report
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.totals import Totals, count

BLOCK, BLOCKS = 10, 24
CELL_MM2 = 0.07**2


def territories(seed, pieces=12):
    """The final map of a disc of 200 mm², in blocks of 0.7 mm."""
    side, random = BLOCK * BLOCKS, np.random.default_rng(seed)
    points = np.indices((side, side)).reshape(2, -1).T
    owner = KDTree(random.uniform(0, side, (pieces, 2))).query(points)[1]
    labels = np.resize(np.array([*PATTERNS, Label.NON_TUMOUR], np.uint8), pieces)[owner]
    inside = np.hypot(*(points - side / 2).T) < 0.475 * side
    return ((labels | State.FINAL) * inside).reshape(side, side)


def turns_of(final):
    tissue = (final > 0).reshape(BLOCKS, BLOCK, BLOCKS, BLOCK).sum(axis=(1, 3))
    return even_order(tissue).repeat(BLOCK, axis=0).repeat(BLOCK, axis=1)


def measures(final, known, name="a", drawn=0):
    said = np.where(known | (final == 0), final, State.WAITING)
    cells = np.maximum(said, drawn)
    totals = Totals(count(cells), CELL_MM2)
    waiting = totals.mm2(State.WAITING)
    return SlideMeasures(
        name=name,
        state="provisional",
        tissue_mm2=totals.tissue_mm2,
        areas_mm2=totals.areas_mm2,
        not_analysed_mm2=waiting,
        outlook=outlook(cells, said, BLOCK, waiting),
    )


def compared(slides, *finals):
    """The error of each share, whether its range holds the truth, and that range's width."""
    areas = np.array([sum(np.sum(f & LABEL_BITS == p.value) for f in finals) for p in PATTERNS])
    truth = 100 * areas / areas.sum()
    percent, low, high = np.transpose(list(estimate(slides).shares.values()))
    return np.abs(percent - truth), (low <= truth) & (truth <= high), high - low


def test_the_curve_goes_from_neighbour_to_neighbour():
    places = np.column_stack(np.unravel_index(hilbert_path((16, 16)), (16, 16)))
    assert (np.abs(np.diff(places, axis=0)).sum(axis=1) == 1).all()


def test_the_first_blocks_lie_evenly_and_glass_comes_last():
    first = even_order(np.ones((16, 16), int)) < 16
    assert (first.reshape(4, 4, 4, 4).sum(axis=(1, 3)) == 1).all()
    tissue = np.random.default_rng(0).integers(3, size=(7, 19)) ** 7
    turns = even_order(tissue)
    assert sorted(turns.ravel()) == list(range(tissue.size))
    assert turns[tissue > 0].max() < turns[tissue == 0].min()


@pytest.mark.parametrize("pieces", [12, 400])
def test_the_range_holds_the_final_share_and_narrows(pieces):
    finals = [territories(seed, pieces) for seed in range(12)]
    widths = []
    for blocks in (16, SAMPLE_BLOCKS, 128, 320):
        found = [compared([measures(f, turns_of(f) < blocks)], f) for f in finals]
        errors, holds, width = np.moveaxis(found, 1, 0)
        assert holds.mean() >= 0.95
        assert blocks < 128 or errors.max() < 5
        widths.append(width.mean())
    assert widths == sorted(widths, reverse=True) and widths[-1] < 5


def test_a_long_look_at_one_place_does_not_tilt_it():
    final = territories(0)
    known = turns_of(final) < SAMPLE_BLOCKS
    known[samples.largest_piece(final & LABEL_BITS == Label.SOLID.value).box.slices] = True
    slide = measures(final, known)
    solid = estimate([slide]).shares[Label.SOLID]
    assert make_report([slide]).measured_percent[Label.SOLID] > solid.high
    assert compared([slide], final)[0].max() < 5


def test_a_correction_counts_for_its_own_area_alone():
    final, drawn = territories(0), np.zeros((BLOCK * BLOCKS,) * 2, np.uint8)
    final[final > 0] = State.FINAL | Label.ACINAR.value
    drawn[80:160, 80:160] = State.DRAWN | Label.SOLID.value
    slide = measures(final, turns_of(final) < 16, drawn=drawn)
    assert compared([slide], np.maximum(final, drawn))[0].max() < 0.01


def test_slides_weigh_by_their_tissue_and_not_by_how_far_they_are():
    one, other = territories(0), territories(1)
    other[other > 0] = State.FINAL | Label.SOLID.value
    done = measures(one, True)
    errors, holds, _ = compared([done, measures(other, turns_of(other) < 16, "b")], one, other)
    assert errors.max() < 0.01 and holds.all()
    unseen = measures(other, False, "b")
    assert compared([done, unseen], one, other)[1].all()
    assert estimate([done, unseen.model_copy(update={"included": False})]) is None
    assert estimate([unseen]) is None


def test_a_slide_has_an_estimate_from_its_sample_until_it_is_final(
    workspace, drawn_path, tile_model
):
    review, queue = Review.open(workspace, drawn_path), Queue()
    review.mapper.use(tile_model)
    queue.analyse_whole(analysis := review.mapper.analysis(), only_sample=5)
    assert queue.wait_for(analysis, 60) and queue.is_idle
    queue.close()
    (tally,), (turns,) = analysis.prediction.tallies, analysis.prediction.turns
    assert np.array_equal(tally.blocks_with(tally.ran), turns < 5) and tally.ran.sum() <= 5 * 16

    slide = measure(review, with_outlook=True)
    early = estimate([slide])
    assert sum(slide.outlook.areas_mm2) > 0 and 0.2 < early.coverage < 0.7
    assert make_report([slide]).model_dump() == make_report([measure(review)]).model_dump()
    review.mapper.use(load_model(tile_model.folder, votes=1))
    review.mapper.finish()
    slide = measure(review, with_outlook=True)
    assert slide.outlook is None and estimate([slide]) is None
    for pattern, percent in make_report([slide]).measured_percent.items():
        assert early.shares[pattern].low <= percent <= early.shares[pattern].high
