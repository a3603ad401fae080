"""The case learns from each stroke, and galleries correct it."""

import numpy as np
import pytest
from samples import rectangle

from napari_lacpattern.app.commands import cases, editing, gallery, learning, models
from napari_lacpattern.classes import Label
from napari_lacpattern.models.kinds.encoder import DEFAULT_ENCODER
from napari_lacpattern.progress import silent
from napari_lacpattern.review.learning import fit_lesson

LEFT, RIGHT = rectangle(20, 10, 40, 25), rectangle(20, 55, 40, 70)


def paint(desk, patch, label):
    desk.send(editing.pick, label)
    desk.do(editing.paint, desk.state.review, patch)


def solid_shares(desk):
    return [s.areas_mm2[Label.SOLID] / s.tissue_mm2 for s in desk.state.report.slides]


@pytest.fixture
def taught(desk, slides):
    """Acinar was painted on the first slide, and solid on the second."""
    desk.app.loader.allow(DEFAULT_ENCODER)
    desk.do(cases.open_slides, slides[:2])
    paint(desk, LEFT, Label.ACINAR)
    desk.do(cases.step, 1)
    paint(desk, RIGHT, Label.SOLID)
    return desk


def test_strokes_on_two_slides_map_both_and_one_that_is_added_later(taught, slides):
    assert taught.state.report.coverage == 1
    taught.do(cases.add, slides[2:])
    assert solid_shares(taught) == pytest.approx([0.5] * 3, abs=0.1)


def test_undoing_the_stroke_takes_its_map_too_and_redoing_brings_both_back(taught):
    before = taught.state.report.areas_mm2
    taught.do(editing.undo)
    assert [slide.model for slide in taught.state.report.slides] == [None, None]
    taught.do(editing.redo)
    assert taught.state.report.areas_mm2 == before and len(taught.state.edits) == 2


def test_what_was_taught_is_offered_for_the_next_case(taught, slides):
    taught.do(cases.open_slides, slides[2:])
    assert taught.state.model is None and taught.state.taught[0].case == "A"
    taught.do(learning.use_taught, taught.state.taught[0])
    taught.do(models.analyse_all)
    assert solid_shares(taught) == pytest.approx([0.5], abs=0.1)


def test_with_a_base_the_numbers_wait_until_similar_areas_are_accepted(desk, mapped):
    desk.do(cases.open_slides, [mapped.slide.path])
    review = desk.state.review
    solid = np.argwhere(review.labels() == Label.SOLID)
    top, left = np.median(solid, axis=0).astype(int)
    paint(desk, rectangle(top - 14, left - 14, top + 14, left + 14), Label.MUCINOUS)
    found, own = desk.state.similar, 28**2 * 64e-6
    assert desk.state.report.areas_mm2[Label.MUCINOUS] == pytest.approx(own)
    desk.do(learning.accept_similar)
    assert desk.state.report.areas_mm2[Label.MUCINOUS] == pytest.approx(own + found.mm2)
    desk.do(editing.undo)
    assert desk.state.report.areas_mm2[Label.MUCINOUS] == pytest.approx(own)


@pytest.mark.parametrize("has_changed", [False, True])
def test_learn_takes_up_the_fit_of_the_search_unless_that_is_outdated(desk, mapped, has_changed):
    desk.do(cases.open_slides, [mapped.slide.path])
    paint(desk, rectangle(100, 100, 130, 130), Label.MUCINOUS)
    review = desk.state.review
    searched = desk.app.fit.lesson([review], silent)
    if has_changed:  # As another window would, so that no new search starts.
        review.paint(rectangle(100, 200, 130, 230), Label.CRIBRIFORM)
    desk.do(learning.learn)
    assert (review.mapper.lesson.id != searched.id) == has_changed
    assert review.mapper.lesson.lattice == fit_lesson([review]).lattice


def test_foci_from_all_slides_are_relabelled_together_and_taken_back(taught):
    before = solid_shares(taught)
    taught.do(gallery.of_pattern, Label.SOLID)
    exhibits = taught.state.gallery.exhibits
    sizes = [exhibit.patch.mask.sum() for exhibit in exhibits]
    assert len({e.member for e in exhibits[:2]}) == 2 and sizes == sorted(sizes, reverse=True)
    taught.do(gallery.tick, frozenset(range(len(exhibits))))
    taught.do(gallery.pick, Label.LEPIDIC)
    assert all(s.areas_mm2[Label.LEPIDIC] > 0.4 * s.tissue_mm2 for s in taught.state.report.slides)
    taught.answer("Undo")
    assert solid_shares(taught) == before


def test_the_most_similar_fields_are_of_the_selections_kind_and_can_be_visited(taught, slides):
    taught.do(editing.select, RIGHT)
    taught.do(gallery.like_selection)
    best = taught.state.gallery.exhibits[:2]
    assert all(exhibit.patch.box.rect(8).centre[0] > 320 for exhibit in best)
    other = next(e for e in taught.state.gallery.exhibits if e.member.path == slides[0])
    taught.do(gallery.go_to, other)
    assert taught.state.slide.path == slides[0] and taught.state.selection.patch is other.patch
