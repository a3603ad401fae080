"""One lesson for several slides, and the search for tissue that is like a selection."""

import numpy as np
import pytest
import skimage.measure
from samples import heart_of, rectangle

from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.model import load_model
from napari_lacpattern.review.learning import fit_lesson, learn, prepare, save_model
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.similar import LEAST_CHANGE_MM2, changes, similar_fields
from napari_lacpattern.synthetic import draw_slide


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    drawn = draw_slide(3, size_um=(3072, 2048))
    drawn.save(path := tmp_path_factory.mktemp("slides") / "second.svs")
    return path, drawn.truth[4::8, 4::8]


@pytest.fixture
def case(mapped, drawn, second, quick_model):
    """Two reviews with one model, each with its true labels."""
    with Review.open(mapped.workspace, second[0]) as other:
        other.mapper.use(quick_model)
        other.mapper.finish()
        yield {mapped: drawn.truth[4::8, 4::8], other: second[1]}


def dab(review, truth, there, label=None, radius_um=110):
    review.paint(patch := review.grid.stroke([heart_of(truth, there)], radius_um), label or there)
    return patch


def test_classes_that_are_taught_on_different_slides_are_found_on_both(case, tmp_path):
    reviews = list(case)
    for review in reviews:
        review.mapper.use(None)
    for turn, label in enumerate((*PATTERNS, Label.NON_TUMOUR)):
        dab(reviews[turn % 2], case[reviews[turn % 2]], label)
    learn(reviews)
    for review, truth in case.items():
        review.mapper.finish()
        for label in PATTERNS:
            assert (review.labels()[truth == label] == label).mean() > 0.5
    assert len({review.mapper.lesson.id for review in reviews}) == 1
    assert len({review.mapper.info.digest for review in reviews}) == 1

    save_model(reviews[0], tmp_path / "saved")
    assert load_model(tmp_path / "saved").trained_on == {r.slide.fingerprint for r in reviews}


def test_a_slide_that_is_added_later_follows_a_large_correction(case):
    (first, truth), (later, later_truth) = case.items()
    first.paint(rectangle(*first.grid.box).where(truth == Label.SOLID), Label.MUCINOUS)
    lesson, before = fit_lesson([first]), later.cells.copy()
    prepare(later, lesson)
    assert np.array_equal(later.cells, before)
    proposed, areas = changes(later, lesson, Label.MUCINOUS)

    later.history.add(lesson.edit("reader"))
    assert later.totals.coverage == 1 and later.mapper.lesson.id == lesson.id
    assert (later.labels()[later_truth == Label.SOLID] == Label.MUCINOUS).mean() > 0.7
    changed = (later.cells != before) & (later.labels() == Label.MUCINOUS)
    assert changed[proposed.box.slices][proposed.mask].all()
    assert proposed.mask.sum() > 0.7 * (later.cells != before).sum()
    sizes = np.bincount(skimage.measure.label(proposed.mask).ravel())[1:]
    assert len(sizes) == areas and sizes.min() * later.grid.cell_mm2 >= LEAST_CHANGE_MM2
    later.history.undo()
    assert np.array_equal(later.cells, before)


def test_a_dab_holds_around_itself_and_not_at_that_place_on_another_slide(case):
    (first, truth), (other, _) = case.items()
    patch = dab(first, truth, Label.SOLID, Label.ACINAR, radius_um=40)
    before = {review: review.labels() for review in case}
    learn([other, first])
    moved = {review: review.labels() != before[review] for review in case}
    near = moved[first][patch.box.grown(40).clipped(first.grid.box).slices].sum()
    assert near > patch.mask.sum() and near > 0.9 * moved[first].sum()
    assert moved[other].sum() < patch.mask.sum()


def test_slides_with_different_models_are_refused(case):
    (first, truth), (other, _) = case.items()
    dab(first, truth, Label.SOLID, Label.ACINAR)
    other.mapper.use(None)
    with pytest.raises(UserError, match=r"second\.svs: its model is not that of the other"):
        learn([first, other])
    assert first.mapper.lesson is None
    with pytest.raises(UserError, match="learned for another model"):
        prepare(other, fit_lesson([first]))


@pytest.mark.parametrize("radius_um", [5, 100])
def test_similar_fields_are_of_the_selections_pattern_on_every_slide(case, radius_um):
    first = next(iter(case))
    patch = first.grid.stroke([heart_of(case[first], Label.SOLID)], radius_um)
    found = similar_fields(first, patch, list(case), count=6)
    assert len(found) == 6 and {field.review for field in found} == set(case)
    assert [field.score for field in found] == sorted((f.score for f in found), reverse=True)
    solid = [(case[review][box.slices] == Label.SOLID).mean() for review, box, _ in found]
    assert np.mean(solid) > 0.7
    taken = {review: np.zeros(review.grid.shape, bool) for review in case}
    taken[first][patch.box.slices] = patch.mask
    for review, box, _ in found:
        assert not taken[review][box.slices].any()
        taken[review][box.slices] = True
    assert similar_fields(first, patch, list(case), count=6) == found


def test_a_selection_of_glass_is_refused(blank):
    with pytest.raises(UserError, match="Select some tissue"):
        similar_fields(blank, rectangle(10, 130, 20, 140), [])
